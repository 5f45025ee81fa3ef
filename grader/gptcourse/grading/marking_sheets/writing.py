"""`mark --sheet`: the answers that wait for a mark, a question at a time."""

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from gptcourse.files import append_whole, write_whole
from gptcourse.grading.common.csv_files import format_number, sheet_bytes
from gptcourse.grading.common.safe_markdown import PICTURE
from gptcourse.grading.course import Course
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.grading.marking_sheets.formats import WRITTEN, Row, content_of
from gptcourse.grading.marking_sheets.rows import Answer
from gptref import CourseError

MOST_MARKERS = 100
FINGERPRINTS = ".marking-sheets"  # In the course folder: the SHA-256 of each sheet as written.
LONGEST_CELL = 30_000  # Excel's limit is 32,767 characters.
UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def sheet_paths(path: Path, markers: str | None) -> list[Path]:
    """A file for each marker, by number or by name."""
    if path.suffix.lower() not in WRITTEN:
        raise CourseError(f"End the sheet's name in {' or '.join(WRITTEN)}.")
    names = [name.strip() for name in (markers or "1").split(",") if name.strip()]
    if len(names) == 1 and names[0].isdecimal():
        names = [str(each) for each in range(1, min(int(names[0]), MOST_MARKERS + 1) + 1)]
    is_sound = all(re.fullmatch(r"[\w .-]{1,40}", name) for name in names)
    if (
        not is_sound
        or not 0 < len({name.casefold() for name in names}) == len(names) <= MOST_MARKERS
    ):
        raise CourseError(
            f"Give --markers a number from 1 to {MOST_MARKERS}, or different names, as in ann,bo."
        )
    return [path] if names == ["1"] else [path.with_stem(f"{path.stem}-{name}") for name in names]


def _fingerprint(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()


def _refuse_to_replace_work(course: Course, paths: list[Path]) -> None:
    """A marker's work may be anywhere in a file, so only one that is byte for byte ours may go."""
    listing = course.folder / FINGERPRINTS
    as_written = listing.read_bytes().split() if listing.exists() else []
    for path in paths:
        if path.exists() and _fingerprint(sheet_bytes(path)) not in as_written:
            raise CourseError(
                f"{path} is there already, and may hold marks or notes. Choose another name."
            )


def write_sheets(
    course: Course, answers: list[Answer], paths: list[Path], is_anonymous: bool
) -> Iterator[str]:
    """Each marker gets a run of rows, so that as few questions as can be have two markers."""
    waiting = [
        each
        for each in answers
        if (each.line.score is None or each.line.is_stale) and each.attempt.summary
    ]
    if tasks := sum(each.line.question.is_task for each in waiting):
        yield f"Tasks are about a whole notebook, so mark those in formgrader: {tasks}."
    sharing: dict[str, list[Answer]] = {}
    for each in waiting:
        if not each.line.question.is_task:
            sharing.setdefault(each.place() + each.attempt.id, []).append(each)
    if not sharing:
        yield "No written answer waits for a mark, so no sheet was written."
        return

    def order(group: list[Answer]) -> tuple[str, int, str]:
        first = group[0]
        place = course.masters[first.grade.chapter].places_by_id[first.cell]
        return first.grade.chapter, place, first.id if is_anonymous else ""

    rubrics = Rubrics(course.masters.values(), course.gradebook)
    groups = sorted(sharing.values(), key=order)
    rows = [_row(course, rubrics, group, is_anonymous) for group in groups]
    paths = paths[: len(rows)]
    _refuse_to_replace_work(course, paths)
    for turn, path in enumerate(paths):
        own = rows[turn * len(rows) // len(paths) : (turn + 1) * len(rows) // len(paths)]
        content = content_of(own, path.suffix)
        append_whole(course.folder / FINGERPRINTS, _fingerprint(content) + b"\n")
        try:
            write_whole(path, content)
        except PermissionError:
            raise CourseError(f"Cannot write {path}: close it, and run again.") from None
        yield f"{path}: {len(own)} answer{'s' * (len(own) != 1)}."
    yield "Fill in `mark`, and `comment` if you wish. Then run `mark --read` on the saved file."


def _row(course: Course, rubrics: Rubrics, group: list[Answer], is_anonymous: bool) -> Row:
    answer = group[0]
    master, people = course.masters[answer.grade.chapter], [a.grade.person for a in group]
    row = {
        "id": answer.id,
        "chapter": answer.grade.chapter,
        "student": "" if is_anonymous else "; ".join(p.name or p.label for p in people),
        "answer": PICTURE.sub("a picture", answer.text),
        "mark": "",
        "out of": format_number(answer.line.question.points),
        "comment": answer.comment,
        "note": " ".join(_notes(answer)),
        "rubric": rubrics.for_released_wording(master, answer.cell),
        "question": master.question(answer.cell),
    }
    if answer.attempt.summary and answer.cell in answer.attempt.summary.reworded:
        # Today's question and rubric are not what this student was asked.
        row["question"] = answer.attempt.summary.old_questions.get(answer.cell, "")
        row["rubric"] = rubrics.for_wording(master.chapter, answer.cell, row["question"])
    row["rubric"] = row["rubric"].replace("**Rubric.**", "Rubric.")
    return {title: UNPRINTABLE.sub("", text)[:LONGEST_CELL] for title, text in row.items()}


def _notes(answer: Answer) -> Iterator[str]:
    reading = answer.attempt.summary
    assert reading
    if answer.line.is_stale:
        yield f"An earlier version was marked {format_number(answer.line.manual_score)}."
    if answer.grade.is_suspected:
        yield "The report flags it as a possible copy."
    if answer.cell in reading.reworded:
        yield (
            "It answers an earlier wording of the question. This row has that wording, and its "
            "rubric if that is known."
        )
    if answer.cell in reading.pictured or PICTURE.search(answer.text):
        yield "It has a picture, which only formgrader shows."
    if len(PICTURE.sub("", answer.text)) > LONGEST_CELL:
        yield "It is too long for a cell. Formgrader shows all of it."
