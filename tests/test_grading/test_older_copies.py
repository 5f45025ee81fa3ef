"""An older copy of a record, of records/ or of gradebook.db turns up, and no mark is lost."""

import shutil
import sqlite3
import tarfile

import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from gptcourse.grading.course import import_manual_entries
from gptcourse.grading.formgrader.gradebook import Gradebook
from gptcourse.grading.ledger.store import Ledger
from gptref import CourseError
from older_copies import ARCHIVE, play
from terms import TWO, WRITTEN, Term, worked

TOTALS = {"ann": "8.5", "bo": "", "cy": "7.5", "dee": "9", "eve": "9", "fay": "9", "gus": "5"}
TOTALS["ida"] = "9"
CANVAS = "Student,ID,SIS Login ID,Week 2\nPoints Possible,,,9\n{0},101,{0},\n"


@pytest.fixture(scope="module")
def by_this_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("now")
    play(folder)
    return folder


@pytest.fixture(scope="module")
def by_6faa12b(tmp_path_factory):
    folder = tmp_path_factory.mktemp("earlier")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    return folder


class Mixed(Term):
    """The newer course, into which files of the older can be put back."""

    def __init__(self, folder, copies):
        super().__init__(folder)
        self.copies, self.downloads = copies, 10
        shutil.copytree(copies / "newer", self.course)

    def put_back(self, *patterns, copy="older"):
        for pattern in patterns:
            [source] = (self.copies / copy).glob(pattern)
            path = self.course / source.relative_to(self.copies / copy)
            if source.is_dir():
                shutil.rmtree(path)
                shutil.copytree(source, path)
            else:
                shutil.copyfile(source, path)

    def flagged(self):
        return {name for name, status in self.column("status").items() if status == "flagged"}

    def is_held(self, student):
        self.grade(lms=CANVAS.format(student), assignment="Week 2")
        return self.filled("Week 2")[1] == ""

    def comments(self):
        return {text for (text,) in self.sql("select manual_comment from comment") if text}

    def check_that_nothing_is_lost(self):
        assert self.column() == TOTALS and not self.flagged()
        assert self.comments() == {"Good.", "From a sheet."}
        with self.nbgrader() as book:
            assert book.find_submission(TWO, "ann").extension.days == 2

    def warnings(self):
        """What the ledger has to say when the course is next opened."""
        ledger = Ledger(self.course)
        gradebook = Gradebook(f"sqlite:///{self.course / 'gradebook.db'}", "gptcourse")
        with gradebook.book:
            layouts = gradebook.layouts()
            import_manual_entries(self.course, gradebook.contents(layouts), ledger, layouts, {})
        return "\n".join(ledger.warnings)


@pytest.fixture
def now(tmp_path, by_this_release):
    return Mixed(tmp_path, by_this_release)


@pytest.fixture
def earlier(tmp_path, by_6faa12b):
    return Mixed(tmp_path, by_6faa12b)


@pytest.fixture(params=["now", "earlier"])
def either(request):
    return request.getfixturevalue(request.param)


def record(sender):
    return f"records/folder-{sender}*/{TWO}.json"


@pytest.mark.parametrize(
    "patterns",
    [[], [record(name) for name in ("ann", "bo", "cy", "?air", "fay")], ["gradebook.db"]],
    ids=["nothing", "records", "gradebook"],
)
def test_an_older_copy_loses_nothing_and_brings_back_no_cleared_mark(either, patterns):
    either.put_back(*patterns)
    either.grade()
    either.check_that_nothing_is_lost()
    # The group's other member still follows the one who was marked.
    either.mark("dee", 1)
    either.grade()
    assert either.column() == TOTALS | {"dee": "8", "eve": "8"} and not either.flagged()


def test_an_older_records_folder_gets_its_newer_attempts_back(now):
    now.put_back("records", "autograded")
    assert "Restored from the gradebook" in now.warnings() and not now.warnings()
    now.grade()
    now.check_that_nothing_is_lost()
    assert "Second thoughts." in str(now.page("gus"))


@pytest.mark.parametrize("harm", ["delete", "damage"])
def test_records_that_are_gone_come_back_with_no_download(now, harm):
    if harm == "delete":
        shutil.rmtree(now.course / "records")
    else:
        next(now.course.glob(record("cy"))).write_text("{")
    assert "left out" not in now.grade()
    now.check_that_nothing_is_lost()


def test_an_attempt_that_nothing_has_a_copy_of_holds_the_grade_until_it_is_graded_again(earlier):
    earlier.put_back("records")
    assert f"lost {TWO} of ida" in earlier.warnings()
    assert earlier.is_held("gus") and earlier.flagged() == {"gus"}
    assert f"the download that has the newest {TWO} of gus" in earlier.report()
    earlier.mark("gus", 1)  # To resolve the mark is not to accept the older attempt.
    assert earlier.is_held("gus")
    earlier.grade(earlier.copies / "late.zip", assignment="Week 2")
    earlier.check_that_nothing_is_lost()


def test_an_earlier_releases_copies_that_nothing_orders_hold_the_grade(earlier):
    earlier.put_back(record("bo"))
    (earlier.course / "exercises.csv").unlink()
    assert earlier.is_held("bo") and "either 2 of 2 or none" in earlier.row("bo", "notes")[0]
    earlier.mark("bo", None)
    earlier.grade()
    earlier.check_that_nothing_is_lost()


@pytest.mark.parametrize("pattern", ["records", "gradebook.db"])
def test_a_backup_from_before_an_update_can_be_restored_after_it(earlier, pattern):
    earlier.grade()
    earlier.put_back(pattern)
    earlier.grade()
    earlier.check_that_nothing_is_lost()


def test_marks_given_in_an_older_gradebook_are_kept_or_held(either):
    either.put_back("gradebook.db")
    either.mark("fay", 0.5, "check-LayerNorm")
    either.mark("ann", 0.5)
    either.comment("ann", "Weak.")
    assert either.is_held("ann") and either.flagged() == {"ann"}
    assert either.row("fay", "total") == ("6.5",)
    [notes] = either.row("ann", "notes")
    assert "either 1.5 of 2 or 0.5 of 2" in notes and 'either "Good." or "Weak."' in notes
    either.mark("ann", 0.5)
    either.grade()
    assert either.flagged() == {"ann"}
    either.unflag("ann")
    assert not either.is_held("ann") and either.row("ann", "total") == ("7.5",)


def test_two_copies_of_a_record_that_have_each_moved_on_are_merged(now):
    now.put_back("records", "gradebook.db", "autograded")
    now.mark("ann", 0.5)
    now.mark("gus", 0, "check-row_variances")
    now.grade()
    now.put_back(record("ann"), record("gus"), copy="newer")
    assert now.is_held("ann") and now.flagged() == {"ann"} and "Good." in now.comments()
    assert "0.5 of 2" in now.row("ann", "notes")[0] and "1.5 of 2" in now.row("ann", "notes")[0]
    assert now.row("gus", "total") == ("4",)


def test_what_was_taken_out_of_a_record_does_not_come_back_with_an_older_copy(now):
    ledger = Ledger(now.course)
    gus = ledger.records["folder:gus", TWO]
    gus.attempts.pop(0)
    ledger.save(gus)
    now.grade()
    now.put_back(record("gus"), copy="newer")
    now.grade()
    assert Ledger(now.course).records["folder:gus", TWO].attempts == gus.attempts


def test_a_mark_changed_while_a_download_is_being_graded_is_no_conflict(now):
    now.mark("ann", 1)
    submit = now.executor.submit
    now.executor.submit = lambda *job: now.mark("ann", 2) or submit(*job)
    now.grade({f"bo/{TWO}.ipynb": worked(wrong=["LayerNorm"])}, assignment="Week 2")
    assert now.row("ann", "total", "status") == ("9", "graded")


def test_a_stray_file_or_folder_is_named_and_not_read(now):
    records = now.course / "records"
    [old] = (now.copies / "older").glob(record("ann"))
    own = records / old.parent.name
    strays = [own / f"{TWO} (conflicted copy).json", own / f"{TWO}_old.json", records / "x.json"]
    for path in strays:
        shutil.copyfile(old, path)
    strays.append(shutil.copytree(old.parent, records / f"{own.name} copy"))
    (records / ".DS_Store").write_bytes(b"")
    ledger = Ledger(now.course)
    assert sorted(ledger.strays) == sorted(strays) and not ledger.damaged
    marks = [e.value for e in ledger.records["folder:ann", TWO].entries if e.cell == WRITTEN[TWO]]
    assert 1.5 in marks


def test_a_full_disk_says_to_make_room(now):
    def leave_no_room(connection: sqlite3.Connection, _):
        connection.execute("pragma max_page_count = 1")  # SQLite takes that for its present size.

    files = {f"new{n}/{TWO}.ipynb": worked(written=f"By {n}.") for n in range(3)}
    event.listen(Engine, "connect", leave_no_room)
    try:
        with pytest.raises(CourseError, match="disk is full. Make room on the disk"):
            now.grade(files, assignment="Week 2")
    finally:
        event.remove(Engine, "connect", leave_no_room)
    now.grade()
    assert TOTALS.items() < now.column().items()
