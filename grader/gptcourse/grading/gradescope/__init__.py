"""Gradescope's autograder: the zip that `release` writes, and what runs inside it."""
