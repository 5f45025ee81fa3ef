"""The chapters' widgets, in a folder for each part of the course.

Each file's name begins with its chapter's number. Notebooks reach every lab as `viz.NAME`, through
`gptviz/__init__.py`, so these files can be moved freely.
"""
