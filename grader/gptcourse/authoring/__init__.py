"""Making the notebooks from their sources."""
