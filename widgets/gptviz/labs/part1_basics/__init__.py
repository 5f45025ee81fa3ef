"""Chapters 00 to 04: tensors, tokens, layer norm, activations and shortcuts."""
