"""The search for small patches that make an answer pass."""
