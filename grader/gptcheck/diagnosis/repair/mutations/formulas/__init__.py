"""Patches for what an expression computes: its operators, numbers, indices and steps."""
