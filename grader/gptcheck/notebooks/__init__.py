"""Reading answers out of notebooks, and what a chapter's cells call."""
