"""The commands that run and train models."""
