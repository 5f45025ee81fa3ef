"""`mark --sheet`: writing the answers that wait for a mark, one question after another."""

import hashlib
import re
from collections import defaultdict
from pathlib import Path

from gptcourse.files import append_whole, write_whole
from gptcourse.grading.common.csv_files import format_number, sheet_bytes
from gptcourse.grading.common.safe_markdown import PICTURE
from gptcourse.grading.course import Course
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.grading.marking_sheets.answers import Answer
from gptcourse.grading.marking_sheets.formats import WRITABLE_SUFFIXES, Row, encode_sheet
from gptcourse.wording import count_of
from gptref import CourseError

MOST_MARKERS = 100
MARKER_NAME = re.compile(r"[\w .-]{1,40}")  # It becomes part of a file's name.
FINGERPRINTS = ".marking-sheets"  # In the course folder: the SHA-256 of each sheet as written.
LONGEST_CELL = 30_000  # Excel's limit is 32,767 characters.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")  # XML cannot hold these.


def name_sheets(path: Path, markers: str | None) -> list[Path]:
    """Return a path for each marker: marks.csv and "ann,bo" -> marks-ann.csv, marks-bo.csv."""
    if path.suffix.lower() not in WRITABLE_SUFFIXES:
        raise CourseError(f"End the sheet's name in {' or '.join(WRITABLE_SUFFIXES)}.")
    names = _parse_markers(markers or "1")
    if names == ["1"]:
        return [path]
    return [path.with_stem(f"{path.stem}-{name}") for name in names]


def _parse_markers(markers: str) -> list[str]:
    """Return the markers' names: "ann, bo" -> ["ann", "bo"], and "2" -> ["1", "2"]."""
    names = [name.strip() for name in markers.split(",") if name.strip()]
    if len(names) == 1 and names[0].isdecimal():
        count = int(names[0])
        if 1 <= count <= MOST_MARKERS:
            return [str(number) for number in range(1, count + 1)]
    else:
        # Windows and macOS would take the sheets of Ann and ann for one file.
        are_different = len({name.casefold() for name in names}) == len(names)
        are_usable = all(MARKER_NAME.fullmatch(name) for name in names)
        if 1 <= len(names) <= MOST_MARKERS and are_different and are_usable:
            return names
    raise CourseError(
        f"Give --markers a number from 1 to {MOST_MARKERS}, or different names, as in ann,bo."
    )


def write_sheets(
    course: Course, answers: list[Answer], paths: list[Path], is_anonymous: bool
) -> list[str]:
    """Share the answers that wait for a mark among the files at `paths`, and return a summary."""
    summary = []
    waiting = [answer for answer in answers if _is_waiting(answer)]
    tasks = [answer for answer in waiting if answer.score.question.is_task]
    if tasks:
        summary.append(
            f"Mark {count_of(len(tasks), 'task')} in formgrader: a task is about a whole notebook, "
            "so it has no row in a sheet."
        )
    written_answers = [answer for answer in waiting if not answer.score.question.is_task]
    if not written_answers:
        return [*summary, "No written answer waits for a mark, so no sheet was written."]

    rows = _make_rows(course, written_answers, is_anonymous)
    paths = paths[: len(rows)]  # Nobody gets an empty sheet.
    _refuse_to_replace_work(course, paths)
    # Each marker gets a run of rows, so that as few questions as can be have two markers.
    for index, path in enumerate(paths):
        start = index * len(rows) // len(paths)
        end = (index + 1) * len(rows) // len(paths)
        _write_sheet(course, path, rows[start:end])
        summary.append(f"{path}: {count_of(end - start, 'answer')}.")
    summary.append(
        "Fill in `mark`, and `comment` if you wish. Then run `mark --read` on the saved file."
    )
    return summary


def _is_waiting(answer: Answer) -> bool:
    """Return whether an answer has no score, or only a mark that an earlier version was given."""
    needs_a_mark = answer.score.score is None or answer.score.is_stale
    return needs_a_mark and answer.attempt.summary is not None


def _make_rows(course: Course, answers: list[Answer], is_anonymous: bool) -> list[Row]:
    """Return a row for each answer, in the order of the questions. A group's members share one."""
    copies_by_answer = defaultdict(list)
    for answer in answers:
        copies_by_answer[answer.row_id.slot, answer.attempt.id].append(answer)

    def position(copies: list[Answer]) -> tuple[str, int, str]:
        answer = copies[0]
        chapter = answer.grade.chapter
        cell_index = course.masters[chapter].places_by_id[answer.cell]
        # The answers come in the order of the students' names, which would give them away.
        shuffled = str(answer.row_id) if is_anonymous else ""
        return chapter, cell_index, shuffled

    rubrics = Rubrics(course.masters.values(), course.gradebook)
    return [
        _make_row(course, rubrics, copies, is_anonymous)
        for copies in sorted(copies_by_answer.values(), key=position)
    ]


def _make_row(course: Course, rubrics: Rubrics, copies: list[Answer], is_anonymous: bool) -> Row:
    """Return the row of one answer. `copies` has it once for each member of its group."""
    answer = copies[0]
    summary = answer.attempt.summary
    assert summary
    master = course.masters[answer.grade.chapter]
    if answer.cell in summary.reworded:  # Today's question is not what this student was asked.
        question = summary.old_questions.get(answer.cell, "")
        rubric = rubrics.for_wording(master.chapter, answer.cell, question)
    else:
        question = master.question(answer.cell)
        rubric = rubrics.for_released_wording(master, answer.cell)
    row = {
        "id": str(answer.row_id),
        "chapter": answer.grade.chapter,
        "student": "" if is_anonymous else "; ".join(copy.student for copy in copies),
        "note": " ".join(_list_notes(answer)),
        "answer": PICTURE.sub("a picture", answer.text),
        "mark": "",
        "out of": format_number(answer.points),
        "comment": answer.comment,
        "rubric": rubric.replace("**Rubric.**", "Rubric."),
        "question": question,
    }
    return {title: UNPRINTABLE.sub("", text)[:LONGEST_CELL] for title, text in row.items()}


def _list_notes(answer: Answer) -> list[str]:
    """Return what a marker should know about an answer, and cannot see from its text."""
    summary = answer.attempt.summary
    assert summary
    notes = []
    if answer.score.is_stale:
        notes.append(f"An earlier version was marked {format_number(answer.score.manual_score)}.")
    if answer.grade.is_suspected:
        notes.append("The report flags it as a possible copy.")
    if answer.cell in summary.reworded:
        notes.append(
            "It answers an earlier wording of the question. This row has that wording, and its "
            "rubric if that is known."
        )
    if answer.cell in summary.pictured or PICTURE.search(answer.text):
        notes.append("It has a picture, which only formgrader shows.")
    if len(PICTURE.sub("", answer.text)) > LONGEST_CELL:
        notes.append("It is too long for a cell. Formgrader shows all of it.")
    return notes


def _refuse_to_replace_work(course: Course, paths: list[Path]) -> None:
    """Raise CourseError if a file is at one of these paths, unless it is just as we wrote it.

    A marker's work may be anywhere in a file, so nothing less than every byte will do.
    """
    listing = course.folder / FINGERPRINTS
    as_written = listing.read_bytes().split() if listing.exists() else []
    for path in paths:
        if path.exists() and _fingerprint(sheet_bytes(path)) not in as_written:
            raise CourseError(
                f"{path} is there already, and may hold marks or notes. Choose another name."
            )


def _write_sheet(course: Course, path: Path, rows: list[Row]) -> None:
    content = encode_sheet(rows, path.suffix)
    append_whole(course.folder / FINGERPRINTS, _fingerprint(content) + b"\n")
    try:
        write_whole(path, content)
    except PermissionError:
        raise CourseError(f"Cannot write {path}: close it, and run again.") from None


def _fingerprint(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
