"""Patches for how the code is put together: its statements, loops, lists and definitions."""
