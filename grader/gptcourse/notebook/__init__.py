"""Reading a chapter's notebook, for a learner's commands and for grading alike.

The *master* is a chapter as it was handed out. A *place* is the index of a cell in the master.
An *edition* is one version of a chapter: an earlier release's, today's, or an instructor's.
"""
