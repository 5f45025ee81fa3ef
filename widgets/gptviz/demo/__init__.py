"""The `%%demo` cell magic, and what a demonstration does with the learner's answers."""
