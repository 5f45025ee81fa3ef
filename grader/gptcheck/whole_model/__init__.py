"""`practice --whole-model`: one complete GPT with hidden bugs, and a count of those left."""

from gptcheck.whole_model.hunt import BugHunt

__all__ = ["BugHunt"]
