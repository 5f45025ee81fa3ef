"""One course at two moments, from which the tests mix an older and a newer copy of its files.

To make the archive again, run this with the packages of commit 6faa12b first on PYTHONPATH.
"""

import lzma
import shutil
import tarfile
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from terms import TWO, Term, fill, worked

ARCHIVE = Path(__file__).parent / "test_grading" / "older_copies.tar.xz"
ROSTER = "username,group\nann,\nbo,\ncy,\ndee,Pair A\neve,Pair A\nfay,\ngus,\nida,\n"


def play(folder):
    """Leaves the course in `folder` as older/ and newer/, and its last download as late.zip."""
    term = Term(folder)
    term.release("02", "Week 2", "2026-03-01 23:59")
    senders = ["ann", "bo", "cy", "Pair A", "fay", "gus"]
    files = {f"{name}/{TWO}.ipynb": worked(written=f"By {name}.") for name in senders}
    term.grade(files, ROSTER, assignment="Week 2")
    term.mark("bo", 2)
    term.mark("fay", 1)
    term.grade()
    shutil.copytree(term.course, folder / "older")

    resubmitted = worked(wrong=["LayerNorm"], written="Second thoughts.")
    late = term.download({f"gus/{TWO}.ipynb": resubmitted, f"ida/{TWO}.ipynb": worked()})
    term.grade(late, assignment="Week 2")
    late.rename(folder / "late.zip")
    for student, score in {"ann": 1.5, "bo": None, "dee": 2, "fay": 2, "gus": 1, "ida": 2}.items():
        term.mark(student, score)
    term.comment("ann", "Good.")
    with term.nbgrader() as book:
        book.find_submission(TWO, "ann").extension = timedelta(days=2)
        book.db.commit()
    [sheet] = term.sheets()
    assert term.read(fill(sheet, **{"By cy": ("0.5", "From a sheet.")})) == []
    term.course.rename(folder / "newer")


def _to_be_archived(member):
    if member.name.endswith((".html", ".lock", "__pycache__")):
        return None
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        play(Path(scratch))
        with tarfile.open(ARCHIVE, "w:xz", preset=9 | lzma.PRESET_EXTREME) as archive:
            for name in ("older", "newer", "late.zip"):
                archive.add(Path(scratch) / name, name, filter=_to_be_archived)
