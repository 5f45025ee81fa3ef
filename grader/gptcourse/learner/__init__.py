"""A learner's commands: start, progress, check, reset, export, download and doctor."""
