"""The `repair` command, and moving work into another edition of a chapter."""
