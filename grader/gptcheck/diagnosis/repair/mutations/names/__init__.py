"""Patches for which value a name stands for."""
