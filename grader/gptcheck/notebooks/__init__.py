"""Reading a learner's answers out of notebooks, and the functions that a chapter's cells call.

A file is read (`reading`), its cells are cut into statements (`statements`), and the statements
that make up an answer are picked out (`definitions`). `assembling` tries each answer in a worker
process, and builds a full set of parts from those that pass. `cells` is what a notebook sees.
"""
