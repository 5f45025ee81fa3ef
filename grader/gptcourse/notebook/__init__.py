"""Reading a chapter's notebook, for a learner's commands and for grading alike."""
