"""Chapters 07 to 09: the block, the whole GPT, and sampling."""
