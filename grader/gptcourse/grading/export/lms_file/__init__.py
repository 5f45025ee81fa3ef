"""Filling in the gradebook that an instructor has exported from their LMS, for them to upload.

| module | does |
| --- | --- |
| `writing` | takes the steps below in turn, and writes lms-grades.csv and lms-remarks.csv |
| `columns` | finds which column of a gradebook belongs to which assignment |
| `worksheet` | finds which chapters a Moodle worksheet, with its single column, is for |
| `filling` | fills in one column, and says what it left out and why |
| `cells` | tells whether the number in a cell is one that we wrote, or the instructor's |

How each LMS lays out its file is in grading/lms/.
"""
