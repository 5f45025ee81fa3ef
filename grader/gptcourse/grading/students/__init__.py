"""Rosters, groups, and which of the names in them are one person."""
