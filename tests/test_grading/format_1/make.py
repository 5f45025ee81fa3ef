"""How course.tar.xz was made: `python make.py OUT`, with commit 4eb9c47 and its tests/ on the path.

It holds a course that the commit graded and that was then marked, and the downloads that it graded.
"""

import json
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from nbgrader.api import Gradebook

from accidents import WRONG, edit, solved, zipped
from gptcourse.grading.command import grade
from gptcourse.release import release
from support import cell, chapter

TWO, THREE = "02_layernorm", "03_feed_forward"
ROSTER = """id,name,username
101,"Doe, Jane",jdoe
102,"Kim, Bo",bkim
103,"Roe, Al",aroe
104,"Fox, Finn",ffox
105,"Lee, Ana",a_lee
106,"Ito, Ken",kito
"""
EXPORT = "Student,ID,SIS Login ID,Section,02 Layer norm (7)\n Points Possible,,,,18\n"
EXPORT += '"Doe, Jane",101,jdoe,A,\n"Kim, Bo",102,bkim,A,\n'


def third(**answers):
    notebook = chapter(THREE, **answers)
    written = next(each for each in notebook.cells if each.id.startswith("written"))
    cell(notebook, written.id).source = "No: it sees only `is`, and j<i [never](a) matters."
    return json.dumps(notebook).encode()


def downloads():
    good, wrong = solved("print('mine')"), solved(LayerNorm=WRONG)
    yield "canvas", {
        f"doejane_101_900001_{TWO}.ipynb": good,
        f"doejane_101_900002_{THREE}.ipynb": third(),
        f"kimbo_LATE_102_900003_{TWO}.ipynb": wrong,
        f"kimbo_LATE_102_900004_{THREE}.ipynb": third(gelu="def gelu(x): return x"),
        "roeal_103_900005_homework.pdf": b"%PDF",
    }  # fmt: skip
    yield "moodle", {
        f"Li Wei_12_assignsubmission_file/{TWO}.ipynb": good,
        f"Li Wei_13_assignsubmission_file/{TWO}.ipynb": wrong,
        f"Zoë O'Neil_14_assignsubmission_file/{TWO}.ipynb": solved(
            change=edit("written-batch_norm", source="")
        ),
    }  # fmt: skip
    yield "blackboard", {
        f"HW2_a_lee_attempt_2026-03-01-09-30-00_{TWO}.ipynb": good,
        f"HW2_kito_attempt_2026-03-01-09-30-00_{TWO}.ipynb": good,
        f"HW2_kito_attempt_2026-03-02-09-30-00_{TWO}.ipynb": good[:99],
    }  # fmt: skip
    yield "late", {f"HW2_j_smith_attempt_2026-03-05-09-30-00_{TWO}.ipynb": good}
    yield "folders", {
        f"ann/{TWO}/{TWO}.ipynb": solved(change=edit("check-LayerNorm", source="pass")),
        f"ann/{TWO}/timestamp.txt": b"2026-03-03 12:00:00.000000 UTC",
        f"cy/{TWO}/{TWO}.ipynb": wrong,
    }  # fmt: skip


def mark(course):
    with Gradebook(f"sqlite:///{course / 'gradebook.db'}", "gptcourse") as book:
        book.update_or_create_assignment(TWO, duedate="2026-03-02 00:00:00 UTC")
        for student, name, where, score in [
            ("doejane_101", "written-batch_norm", TWO, 2),
            ("kimbo_102", "written-batch_norm", TWO, 0.5),
            ("kimbo_102", "check-gelu", THREE, 1),
            ("Li Wei (12)", "written-batch_norm", TWO, 1.5),
            ("smith", "written-batch_norm", TWO, 1),
            ("cy", "written-batch_norm", TWO, 1),
        ]:
            found = book.find_grade(name, where, where, student)
            found.manual_score, found.needs_manual_grade = score, False
        book.find_grade("written-batch_norm", TWO, TWO, "cy").extra_credit = 0.25
        book.find_comment("written-batch_norm", TWO, TWO, "doejane_101").manual_comment = "Clear."
        book.find_comment("answer-gelu", THREE, THREE, "kimbo_102").manual_comment = "Nearly."
        book.db.commit()


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        course, roster, export = (folder / name for name in ("course", "roster.csv", "export.csv"))
        roster.write_text(ROSTER)
        export.write_text(EXPORT)
        release(course, [TWO, THREE])
        for name, files in downloads():
            (folder / f"{name}.zip").write_bytes(zipped(**files))
            grade(folder / f"{name}.zip", course, roster)
        mark(course)
        grade(None, course, lms_file=export)
        with tarfile.open(sys.argv[1], "w:xz") as archive:
            for path in sorted(folder.iterdir()):
                archive.add(path, path.name)
