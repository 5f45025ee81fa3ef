"""The `train` command: a small GPT, on any text."""
