"""Reading downloads and rosters, short of grading them."""

import io
import json
import os
import random
import zipfile

import nbformat
import pytest

from accidents import NAME, WRONG, solved, zipped
from gptcourse.grading.common.csv_files import read_number
from gptcourse.grading.config import Settings
from gptcourse.grading.ledger.records import Attempt, Identity, NotebookSummary
from gptcourse.grading.lms import folders, moodle
from gptcourse.grading.lms.class_lists import read_class_list
from gptcourse.grading.lms.system import Known
from gptcourse.grading.scoring.attempts import choose_attempt
from gptcourse.grading.students.people import People
from gptcourse.grading.submissions.download import download_files, read_download
from gptcourse.grading.submissions.expectations import Expectations
from gptcourse.notebook import archives
from gptref import CourseError
from support import CHAPTERS, chapter

FILE = f"{NAME}.ipynb"
GOOD, OTHER = solved(), solved(LayerNorm=WRONG)


def intake_of(source):
    files = download_files(source, source.parent / "course")
    intake = read_download(source, files, Known(chapters=CHAPTERS), Expectations())
    for attempt in (h.attempt for h in intake.files_to_grade if not h.attempt.unreadable_reason):
        attempt.summary = NotebookSummary("", attempt.content_id, "")
    return intake


def counting(attempts):
    """The choice among each person's attempts at each chapter."""
    people, found = People(attempts, [], Settings()), {}
    for attempt in attempts:
        found.setdefault((people.person_for(attempt.submitter).label, attempt.chapter), []).append(
            attempt
        )
    return {key: choose_attempt(own, Settings()) for key, own in found.items()}


@pytest.fixture(params=["zip", "folder"])
def taken(request, tmp_path):
    """Take in the same files, zipped or unpacked. Gives the attempt that counts for each."""

    def take(files):
        source = tmp_path / "download"
        if request.param == "zip":
            source.write_bytes(zipped(**files))
        for name, content in files.items() if request.param == "folder" else ():
            (source / name).parent.mkdir(parents=True, exist_ok=True)
            (source / name).write_bytes(content)
        intake = intake_of(source)
        attempts = [handin.attempt for handin in intake.files_to_grade]
        assert len(intake.not_graded) + sum(not a.unreadable_reason for a in attempts) == len(files)
        return {student: choice.attempt for (student, _), choice in counting(attempts).items()}

    return take


@pytest.mark.parametrize("wrapper", ["", "submitted/", "term/week 2/"])
def test_folders_and_nbgraders_layout(taken, wrapper):
    found = taken(
        {
            f"{wrapper}ann/{NAME}/{FILE}": GOOD,
            f"{wrapper}ann/{NAME}/timestamp.txt": b"2026-10-01 12:00:00.000000 UTC",
            f"{wrapper}ann/{NAME}/.ipynb_checkpoints/{FILE}": OTHER,
            f"{wrapper}bo/hw_2_1_final.ipynb": GOOD,
            f"{wrapper}bo/{NAME}.pdf": b"%PDF",
        }
    )
    assert found.keys() == {"ann", "bo"} and not found["bo"].unreadable_reason
    assert found["ann"].time == "2026-10-01T12:00:00+00:00" and "/." not in found["ann"].file


def test_a_class_of_one(taken):
    assert taken({f"ann/{NAME}/{FILE}": GOOD}).keys() == {"ann"}


def test_canvas(taken):
    found = taken(
        {
            f"doejane_101_900001_{FILE}": OTHER,
            f"doejane_LATE_101_900007_{NAME}-1.ipynb": GOOD,
            f"doejane_102_900002_{FILE}": OTHER,
            f"LATE_anon_x9Zk_900003_{FILE}": GOOD,
            "roerichard_103_900004_work.pdf": b"%PDF",
        }
    )
    assert found.keys() == {"doejane_101", "doejane_102", "anon_x9Zk", "roerichard_103"}
    jane = found["doejane_101"]
    assert "900007" in jane.file and jane.late and not jane.notes
    assert found["anon_x9Zk"].late and not found["doejane_102"].late
    assert found["roerichard_103"].chapter == NAME


def test_moodle(taken):
    found = taken(
        {
            f"Zoë O'Neil_11_assignsubmission_file_/{FILE}": GOOD,
            f"Li Wei_12_assignsubmission_file/{FILE}": GOOD,
            f"Li Wei_13_assignsubmission_file_{FILE}": GOOD,
        }
    )
    assert found.keys() == {"Zoë O'Neil", "Li Wei (12)", "Li Wei (13)"}
    assert not any(handin.notes for handin in found.values())


def test_blackboard(taken):
    def attempt(user, day):
        return f"Week_2 norms_{user}_attempt_2026-10-0{day}-09-30-00"

    found = taken(
        {
            f"{attempt('a_lee', 1)}_{FILE}": OTHER,
            f"{attempt('a_lee', 2)}_{FILE}": GOOD,
            f"{attempt('a_lee', 2)}.txt": b"Name: A Lee",
            f"{attempt('bkim', 1)}_{FILE}": GOOD,
            f"{attempt('bkim', 3)}_{FILE}": GOOD[:99],
        }
    )
    assert found.keys() == {"a_lee", "bkim"} and found["a_lee"].time == "2026-10-02T09:30:00"
    assert found["bkim"].unreadable_reason == "the notebook is cut short or damaged"


def test_a_chapter_is_known_by_content_and_two_copies_are_flagged(tmp_path):
    files = {"a/x.ipynb": GOOD, "a/y.ipynb": OTHER, f"a/{FILE}": nbformat.writes(chapter("08_gpt"))}
    files["b/x.ipynb"] = GOOD
    (tmp_path / "in.zip").write_bytes(zipped(**files))
    found = counting([handin.attempt for handin in intake_of(tmp_path / "in.zip").files_to_grade])
    assert found.keys() == {("a", NAME), ("a", "08_gpt"), ("b", NAME)}
    assert "2 different copies" in found["a", NAME].flags[0].text


@pytest.mark.parametrize(
    ("files", "told"),
    [
        ({"../x": b""}, "leads outside"),
        ({"/x": b""}, "leads outside"),
        ({"a\\..\\..\\x": b""}, "leads outside"),
        ({"C:/x": b""}, "leads outside"),
        ({str(i): b"" for i in range(4)}, "more than 3 files"),
        ({"a": bytes(3_000_000)}, "more than 2 MB"),
    ],
)
def test_a_zip_past_the_limits_is_refused(tmp_path, monkeypatch, files, told):
    monkeypatch.setattr(archives, "DOWNLOAD", archives.ZipLimits(3, 2_000_000))
    (tmp_path / "in.zip").write_bytes(zipped(**files))
    with pytest.raises(CourseError, match=told):
        intake_of(tmp_path / "in.zip")


@pytest.mark.skipif(os.name == "nt", reason="links need privileges on Windows")
def test_a_link_is_not_followed(tmp_path):
    (tmp_path / "in" / "ann").mkdir(parents=True)
    (tmp_path / "solved.ipynb").write_bytes(GOOD)
    (tmp_path / "in" / "ann" / FILE).symlink_to(tmp_path / "solved.ipynb")
    assert "link" in intake_of(tmp_path / "in").files_to_grade[0].attempt.unreadable_reason


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('id,name\n101,"Doe, Jané"\n102,Bo Kim\n', "utf-8"),
        ("ID;Name\r\n101;Doe, Jané\r\n;\r\n102;Bo Kim\r\n", "cp1252"),
        (
            "Class list\n\nStudent ID\tFirst name\tSurname\n101.0\tJané\tDoe\n102\tBo\tKim\n",
            "utf-16",
        ),
        ('Student,ID\n    Points Possible,\n"Doe, Jané",101\n"Kim, Bo",102\n', "utf-8-sig"),
        ("name\nDoe, Jané\nBo Kim\n", "utf-8"),
    ],
)
def test_a_roster_as_spreadsheets_save_it(tmp_path, text, encoding):
    (tmp_path / "roster.csv").write_bytes(text.encode(encoding))
    rows = read_class_list(tmp_path / "roster.csv").people
    jane, _ = rows
    canvas = Identity("canvas", "101", "doejane_101", "doejane", {"canvas": "101"})
    for sender in [
        canvas,
        moodle.submitter("Jane Doe", "102"),
        *map(folders.submitter, ["doe_jane", "Jane"]),
    ]:
        people = People([Attempt("", sender, NAME, "")], rows, Settings())
        assert (people.person_for(sender) is people.person_for(jane)) == (sender.label != "Jane")


@pytest.mark.parametrize(("content", "told"), [(b"a,b\n1,2", "header row"), (b"PK\3\4", "as CSV")])
def test_a_roster_that_cannot_be_used(tmp_path, content, told):
    (tmp_path / "roster.csv").write_bytes(content)
    with pytest.raises(CourseError, match=told):
        read_class_list(tmp_path / "roster.csv")


@pytest.mark.parametrize(
    ("text", "decimal", "value"),
    [
        ("1,000", ".", 1000),
        ("1,000", ",", 1),
        ("1.000,50", ".", 1000.5),
        ("1 000,5", ",", 1000.5),
        ("7,25", ".", 7.25),
        ("0,125", ".", 0.125),
        ("1.8E+01", ".", 18),
        ("EX", ".", None),
        ("nan", ".", None),
    ],
)
def test_numbers_as_gradebooks_write_them(text, decimal, value):
    assert read_number(text, decimal) == value


@pytest.mark.parametrize("method", ["ZIP_DEFLATED", "ZIP_BZIP2", "ZIP_LZMA"])
def test_a_damaged_archive_costs_only_its_student(tmp_path, method):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", getattr(zipfile, method)) as archive:
        archive.writestr(FILE, '{"cells": [' + '{"source": "a b c"},' * 50 + "]}")
    whole, chance = buffer.getvalue(), random.Random(0)
    files = {f"ann/{FILE}": GOOD}
    for number in range(150):
        damaged = bytearray(whole)
        for _ in range(3):
            damaged[chance.randrange(2, len(whole))] = chance.randrange(256)
        files[f"s{number}/work.zip"] = bytes(damaged)
    (tmp_path / "in.zip").write_bytes(zipped(**files))
    attempts = [handin.attempt for handin in intake_of(tmp_path / "in.zip").files_to_grade]
    assert [a.submitter.label for a in attempts if not a.unreadable_reason] == ["ann"]
    assert len({a.submitter.label for a in attempts}) == len(files)


@pytest.mark.parametrize(
    "junk", [5, None, "x", [1], {"a": {"b": 1}}, {"nbgrader": 3}, {"a": {"image/png": 7}}]
)
def test_a_notebook_with_nonsense_in_its_fields_stops_nobody(tmp_path, junk):
    files = {}
    for field in ("id", "metadata", "cell_type", "attachments", "outputs", "source"):
        notebook = json.loads(GOOD)
        notebook["metadata"] = {"gptcourse": junk}
        for each in notebook["cells"][::3]:
            each[field] = junk
        files[f"{field}/{FILE}"] = json.dumps(notebook)
    (tmp_path / "in.zip").write_bytes(zipped(**files))
    attempts = [handin.attempt for handin in intake_of(tmp_path / "in.zip").files_to_grade]
    assert len(attempts) == 6 and {a.submitter.label for a in attempts if a.unreadable_reason} <= {
        "source"
    }
