"""How graded cells are named. Gradebooks and worked notebooks hold these, so they never change."""

SETUP = "setup"
# Each is followed by the name of the exercise or of the question.
ANSWER, CHECK, WRITTEN = "answer-", "check-", "written-"
