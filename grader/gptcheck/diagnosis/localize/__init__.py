"""Choosing the lines to show when no repair is found."""
