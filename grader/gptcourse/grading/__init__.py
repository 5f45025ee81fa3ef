"""Grading a class: the commands `release`, `grade` and `mark`, and all of a course's data.

A course keeps facts, and never grades. The facts are each student's attempts with their test
results, and what markers have entered. They are in the ledger, and every run computes all the
grades from them afresh. nbgrader's gradebook is a view of those grades, in which markers type.

A run of `grade` (command.py) takes these steps:

    1. Check the roster, the LMS's file and course.toml    inputs.py, config/
    2. Open the course, and take in the latest marks       course.py, chapters.py, formgrader/
    3. Work out whose each file is, and which chapter      submissions/, lms/
    4. Run each notebook, and store the attempt            submissions/, ledger/
    5. Work out the groups, and who is who                 students/
    6. Compute the grades                                  grades.py, scoring/
    7. Show them in nbgrader's gradebook                   grades.py, formgrader/
    8. Write the CSV files, the feedback and the report    summary.py, export/

The rest:

    release.py, handouts.py    `release`, and the zips that it makes for students
    marking_sheets/            `mark --sheet` and `mark --read`
    gradescope/                an autograder for Gradescope
    public/                    what students may be given
    migrations/                reading the courses of earlier releases
    nbgrader_config.py         a course's settings for nbgrader, and its grading seed
    nbgrader_hooks.py          keeping the marks right around `nbgrader generate_assignment`
    common/, templates/        small helpers, and the HTML pages
"""
