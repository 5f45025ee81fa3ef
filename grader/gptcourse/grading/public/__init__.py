"""The gate that everything passes on its way to students. Only what is known to be public goes out.

Nothing here looks for secrets in order to remove them. Each part starts from nothing, and copies
what it knows to be public. So a file, a flag or a field that is added later stays private until
somebody decides otherwise, here.

| module | decides |
| --- | --- |
| `notebooks` | what the students' edition of a notebook may hold |
| `files` | which of the files beside a chapter go out with it |
| `pages` | what a feedback page, the lesson page and Gradescope's results may say |
"""
