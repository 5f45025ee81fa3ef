"""The `repair` command, and moving work into another edition of a chapter.

`restoration.repair_notebook` is the algorithm.
Only `command.py` and `rewriting.py` touch a file.
"""
