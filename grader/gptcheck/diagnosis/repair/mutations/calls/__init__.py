"""Patches for a call: its function, its brackets and its arguments."""
