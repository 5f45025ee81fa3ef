"""The rules that ask a person to look at a grade.

A flag may also hold the grade, which keeps it out of the LMS's file until the flag is settled.
`compute._collect_notes` calls these rules in order. Flags about lateness, about the choice of
attempt and about stale marks are made beside those rules, in the folder above.

    submission.py        what is odd about the notebook that counts
    replacement.py       a resubmission that may be another week's work
    moodle_status.py     a draft or an extension, by Moodle's worksheet
    unreadable.py        what to do about a file that cannot be read
    similarity.py        written answers that are like another's, or like the model answer
    ledger_conflicts.py  marks or attempts on which the ledger and the gradebook disagree
    changed_points.py    a test that computes its own score, and has been given other points
    dismissal.py         which flags a person has taken off

A course stores the text of each flag that a marker has dismissed. So rewording a flag brings it
back in every such course, unless dismissal.py is taught the old wording.
"""
