"""Chapters 18 to 20: fine-tuning, preferences and serving."""
