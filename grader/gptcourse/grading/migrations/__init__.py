"""Opening a course that an earlier release has written."""
