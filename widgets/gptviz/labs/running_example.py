"""Chapter 05's example of attention on three tokens, to which later chapters' labs return."""

TOKENS = ("The", "cat", "sat")
FEATURES = ("animal", "furry", "calm", "specific")  # What the four numbers of a value stand for.
# A row for each token. A key's two numbers say how much the token is a noun, and a verb.
KEYS = ((-1.0, -1.0), (2.0, 0.0), (0.0, 2.0))
VALUES = ((0.0, 0.0, 0.0, 10.0), (10.0, 5.0, 4.0, 0.0), (0.0, 0.0, 10.0, 0.0))
