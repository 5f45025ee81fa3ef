"""Reading and writing nbgrader's gradebook, which is what formgrader shows to a marker.

The ledger is the authority, and the gradebook is a view of it that people can edit. So each run
first takes their edits into the ledger, then computes the grades, and then writes the view again.

- displayed.py describes what was last written, which is how an edit is noticed. Read it first.
- reading.py takes the edits into the ledger.
- writing.py makes the gradebook show the grades.
- autograded.py and submitted.py keep the two folders that formgrader reads beside the gradebook.
- graded_notebook.py builds the notebook that a marker sees, and rubrics.py finds its rubrics.
- ledger_copy.py keeps a copy of the ledger in the gradebook, and restores from it.
- gradebook.py runs all the SQL, with tables.py, rows.py and changes.py.
"""
