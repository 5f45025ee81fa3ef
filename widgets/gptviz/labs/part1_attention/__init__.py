"""Chapters 05 and 06: attention, and its heads."""
