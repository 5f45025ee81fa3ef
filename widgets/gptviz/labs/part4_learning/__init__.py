"""Chapters 16 and 17: backpropagation and optimizers."""
