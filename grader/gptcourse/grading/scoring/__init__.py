"""Computing grades from the ledger's records: facts in, and grades out.

Everything here is a pure function. None reads or writes a file, or changes its arguments. Each rule
returns its part of a grade, and `compute.compute_grades` puts the parts together.

    compute.py          the steps, in order. Start here
    grade.py            what comes out: Grade, QuestionScore and Lateness
    layout.py           a chapter's questions, points and due date

    history.py          one person's attempts at a chapter, and what markers entered on them
    attempts.py         which attempt counts
    extensions.py       how much longer a person has
    lateness.py         when the work came, and how many days late that was
    moodle_times.py     the times of Moodle's submissions, from its worksheets
    late_penalty.py     what lateness costs
    question_scores.py  the score on each question
    credit.py           partial credit for a failing answer
    manual_marks.py     what a mark given by hand counts for
    flags/              what a person should look at, including similar answers

    totals.py           a person's total on an assignment
    missing.py          who has not handed in
"""
