"""Marking written answers in a spreadsheet: `mark --sheet` and `mark --read`.

| module | does |
| --- | --- |
| `command` | opens the course for each of the two commands |
| `answers` | lists the answers to mark, and gives each the id by which its row finds its way back |
| `writing` | makes a row for each answer that waits, and shares the rows among the markers |
| `formats` | turns rows into a CSV or .xlsx file, and a saved file back into rows |
| `parsing` | finds the answer that a returned row is about, and checks its mark |
| `reading` | enters the marks and comments into the ledger |
"""
