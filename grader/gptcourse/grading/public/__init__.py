"""What students may receive. Everything that goes out to them passes through this package.

The rule is to copy what is known to be public, and never to filter out what is known to be private.
Each module starts from nothing, and adds only the parts that it lists. So a file, a flag or a field
that somebody adds later stays private until they also add it here. A filter would leak it.

Some functions do look for signs of a private part, such as `### BEGIN SOLUTION`. They are a second
line of defence: they refuse the whole release, and never cut the part out and carry on.

| module | decides |
| --- | --- |
| `notebooks` | what the students' edition of a notebook may hold |
| `files` | which of the files beside a chapter go out with it |
| `views` | which facts a feedback page or the lesson page can be given |
| `chapter_views` | what a student may see of their grade and their verdicts, also on Gradescope |
"""
