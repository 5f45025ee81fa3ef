"""Gradescope's autograder: the zip that `release --gradescope` writes, and what runs inside it.

| file | runs on | does |
| --- | --- | --- |
| `packing` | the instructor's machine | decides which zips to write, and says what to upload |
| `archive` | the instructor's machine | lists what a zip holds |
| `plan` | both | carries the chapters and their points from the course into the zip |
| setup.sh | Gradescope, once | installs Python and the requirements |
| run_autograder | Gradescope | closes the private files to students' code, and starts `__main__` |
| `grading` | Gradescope | grades one submission, by the same steps as `grade` |
| `reporting` | Gradescope | makes results.json, for the student |
| `plain_text` | Gradescope | sets out a failure as text |

Reading the submissions that Gradescope exports is another matter, and is in lms/gradescope.py.
"""
