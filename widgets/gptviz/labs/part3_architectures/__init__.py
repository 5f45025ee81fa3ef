"""Chapters 13 to 15: BERT, the encoder-decoder, and the modern decoder."""
