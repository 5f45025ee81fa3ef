"""The `export` command: a learner's answers as one file that needs no course."""
