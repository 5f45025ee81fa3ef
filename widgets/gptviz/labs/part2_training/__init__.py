"""Chapters 10 to 12: training, the KV cache, and looking inside GPT-2."""
