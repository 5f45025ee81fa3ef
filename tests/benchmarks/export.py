"""How an export grows with the class: `python tests/benchmarks/export.py [STUDENTS...]`.

Every student has handed in 16 chapters, and all is marked. The ledger is filled with canned
verdicts, since an export runs no code.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.append(str(Path(__file__).parents[1]))

from grading import measure  # noqa: E402

from support import CHAPTERS  # noqa: E402
from terms import Term, worked  # noqa: E402


def marked_term(folder, students):
    term = Term(folder)
    term.release()
    rows = "".join(f'"Doe{n}, Ann",{1000 + n},s{n},A\n' for n in range(students))
    export = term.file("export.csv", f"Student,ID,SIS Login ID,Section\nPoints Possible,,,\n{rows}")
    files = {
        f"doe{n}ann_{1000 + n}_{10**6 + 100 * n + index}_{chapter}.ipynb": notebook
        for index, (chapter, notebook) in enumerate((c, worked(c)) for c in CHAPTERS[:16])
        for n in range(students)
    }
    term.grade(files, export)
    term.sql("update grade set manual_score = 1, needs_manual_grade = 0 where auto_score is null")
    return term, export


def main(counts):
    print("students | s, with every mark new | s, again | ms a student, again | peak MB")
    for students in counts:
        with TemporaryDirectory() as scratch:
            term, export = marked_term(Path(scratch), students)
            command = "gptcourse", "grade", "--course", ".", "--lms-gradebook", export
            first, peak = measure(term.course, *command)
            again, _ = measure(term.course, *command)
            assert all(all(term.filled(chapter)) for chapter in CHAPTERS[:16])
            each = 1000 * again / students
            print(f"{students} | {first:.1f} | {again:.1f} | {each:.0f} | {peak:.0f}", flush=True)


if __name__ == "__main__":
    main([int(count) for count in sys.argv[1:]] or [150, 300, 600])
