"""Opening a course that an earlier release of gptcourse has written.

- Format 1 kept only each student's latest submission, and its marks only in the gradebook.
  format_1.py converts its records, and format_1_records.py reads one of them.
- Format 2 had today's records, but the gradebook had no copy of them. format_2.py compares the two,
  and format_2_differences.py finds where they differ.

The little that is needed while the ledger is loading is in ledger/older_formats.py.
"""
