"""The code that runs inside a kernel, in the same process as the student's code.

    __main__.py          the fork server, and the entry point of a cold kernel
    warm_up.py           what the fork server does once, for all students
    runner.py            a kernel's life from start to end: read this first
    session.py           runs the student's statements, and holds what they leave behind
    output.py            captures what they print
    syntax_errors.py     remembers code that does not parse, to explain a missing answer
    student_modules.py   the .py files that were submitted beside the notebook
    course_checks.py     judges the course's exercises
    instructor_tests.py  runs an instructor's own tests
    forgiveness.py       finds the helpers that such a test may be forgiven for
    last_value.py        reads such a test's score from its last line
    verdicts.py          builds verdicts, and sends them to the grader
    tampering.py         undoes patches to the checker
    reference_access.py  spots source that may reach the reference or the checker

A confined kernel may be unable to read this package, and importing costs time in every job. So all
of it is imported before the fork, and no function here imports anything.
"""
