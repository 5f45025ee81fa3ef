"""Sentences that the patches share, about the learner's values and about torch's functions."""
