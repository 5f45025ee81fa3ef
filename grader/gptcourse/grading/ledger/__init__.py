"""The ledger: every fact from which grades are computed, and the files that hold them.

- records.py has the facts, as dataclasses. Read it first: it is the file format.
- store.py has `Ledger`, which loads and saves the records of a course.
- paths.py says where each file is, and file_format.py what is in it.
- serialization.py turns a dataclass into JSON's plain data, and back.
- older_formats.py has the little about formats 1 and 2 that is needed while loading.
- summaries.py makes what a record keeps about a notebook.
- conflicts.py makes the entry for two values of which either may be the later.
"""
