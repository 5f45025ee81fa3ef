"""A learner's commands, which work on their own folder of chapters: their *workspace*."""
