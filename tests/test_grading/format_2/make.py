"""How course.tar.xz was made: `python make.py OUT`, with commit 6faa12b and its tests/ on the path.

It holds a course that the commit graded and that was then marked, and the downloads that it graded.
"""

import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from nbformat.v4 import new_code_cell

from terms import THREE, TWO, Term, fill, worked

ROSTER = """id,username,name,group
101,adoe,Ann Doe,Pair A
102,bkim,Bo Kim,Pair A
103,croe,Cy Roe,Pair B
104,dfox,Di Fox,Pair B
105,eito,Ed Ito,
"""
EXPORT = "Student,ID,Week 2,Week 3\n Points Possible,,100,100\n"
EXPORT += "Ann Doe,101,,\nBo Kim,102,,\nCy Roe,103,,\nDi Fox,104,,\nEd Ito,105,,\n"
UNBIASED = "def row_variances(x):\n    return x.var(-1, keepdim=True)"
PRYING = "def relu(x):\n    return x.clamp(min=eval('0'))"


def own_cell(name, source, points=None):
    fields = {"grade_id": name, "grade": bool(points), "solution": not points, "task": False}
    fields |= {"locked": bool(points), "schema_version": 3} | ({"points": points} if points else {})
    return new_code_cell(source, metadata={"nbgrader": fields})


OWN_CELLS = [
    own_cell("count", "### BEGIN SOLUTION\nn = 4722432\n### END SOLUTION"),
    own_cell(
        "hidden",
        "import numpy as np\n### BEGIN HIDDEN TESTS\nnp.testing.assert_equal(n, 4722432)\n"
        "### END HIDDEN TESTS",
        1,
    ),
    own_cell("summed", "import numpy as np\nnp.sum([n > 0, n % 2 == 0])", 2),
]


def answering(term, chapter, written, **sources):
    def change(cells):
        for cell in cells:
            name = cell["metadata"].get("nbgrader", {}).get("grade_id", "")
            cell["source"] = sources.get(name.removeprefix("answer-"), cell["source"])

    return worked(chapter, written=written, edition=term.handout(chapter), change=change)


def play(term):
    term.release("02", "Week 2", "2026-03-01 23:59")
    term.declare('time_zone = "America/New_York"', "late", "share_per_day = 0.1")
    term.declare(under="credit", line='"variance-n-minus-1" = { share = 0.5, comment = "By D." }')
    term.edit(lambda cells: cells.extend(OWN_CELLS))
    (term.course / "source" / TWO / "key.txt").write_text("n is 4722432")
    term.release("03", "Week 3", "2026-03-08 23:59")
    term.declare(under='assignments."Week 3"', line="groups = true")
    term.declare(under='assignments."Week 2"', line="extensions = { dfox = 1 }")

    def name(week, user, day, chapter):
        return f"Week {week}_{user}_attempt_2026-03-{day:02}-09-30-00_{chapter}.ipynb"

    right = "n = 4722432"
    week_2 = {
        name(2, "adoe", 1, TWO): answering(term, TWO, "Alpha.", count=right),
        name(2, "bkim", 1, TWO): answering(term, TWO, "Beta.", count="n = -1"),
        name(2, "croe", 3, TWO): answering(term, TWO, "Gamma.", count=right),
        name(2, "dfox", 2, TWO): answering(
            term, TWO, "Delta.", count=right, row_variances=UNBIASED
        ),
        name(2, "eito", 1, TWO): b"%PDF",
    }
    week_3 = {
        name(3, "adoe", 8, THREE): answering(term, THREE, "Epsilon."),
        name(3, "dfox", 8, THREE): answering(term, THREE, "Zeta.", relu=PRYING),
    }
    term.grade(week_2, ROSTER, assignment="Week 2")
    term.grade(week_3, assignment="Week 3")
    term.mark("adoe", 2)
    term.comment("adoe", "Clear.")
    term.mark("bkim", 1, extra=0.25)
    term.mark("adoe", 1.5, chapter=THREE)
    term.comment("adoe", "Well argued.", chapter=THREE)
    [sheet] = term.sheets()
    term.read(fill(sheet, Gamma=("1", "Half of it."), Delta="0.5", Zeta="2"))
    term.grade(lms=EXPORT)
    term.mark("croe", 2)  # This one is still only in gradebook.db.


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as executor:
        play(Term(Path(scratch), executor))
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            for path in sorted(Path(scratch).iterdir()):
                archive.add(path, path.name)
