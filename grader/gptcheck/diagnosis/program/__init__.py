"""The learner's source: reading, tracing and running it."""
