"""Taking what people have entered in nbgrader's gradebook into the ledger.

The gradebook holds, beside each submission, what `grade` last showed there. Whatever differs from
that is a person's doing, and was done with that attempt before them.
"""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gptcheck.notebooks.reading import read_notebook
from gptcourse.grading.batch import reading_of
from gptcourse.grading.facts import Entry
from gptcourse.grading.gradebook import Contents, Layout, Slot
from gptcourse.grading.ledger import Ledger
from gptcourse.grading.masters import Master
from gptcourse.grading.repair import repair
from gptref import CourseError

UNMARKED = [None, None, False]


@dataclass
class Shown:
    """What a marker has before them, for one student and chapter."""

    sender: str
    born: str  # Of the sender's record.
    attempt: str
    student: list[str]  # Their refs.
    senders: list[str]  # Of all their attempts at the chapter.
    answers: dict[str, str]  # By cell,
    points: dict[str, float]  # as are these.
    values: dict[str, Any] = field(default_factory=dict)  # As `entered` gives them.
    flags: list[str] = field(default_factory=list)
    penalty: float = 0
    page: str = ""  # Names the content of the notebook in autograded/,
    size: int = -1  # by whose size one that stock nbgrader has put there is noticed.
    version: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)


def page_path(course: Path, student: str, chapter: str) -> Path:
    """Where nbgrader, and so formgrader, looks for a graded submission."""
    return course / "autograded" / student / chapter / f"{chapter}.ipynb"


def size_of(path: Path) -> int | None:
    try:
        return path.stat().st_size
    except OSError:
        return None


def entered(slot: Slot, layout: Layout) -> dict[str, Any]:
    """All that a person can change in a submission. What is empty is left out."""
    values: dict[str, Any] = {}
    for cell, row in slot.grades.items():
        if cell in layout.questions and (row.manual_score is not None or row.extra_credit):
            mark = [row.manual_score, row.extra_credit or None, row.needs_manual_grade]
            values[f"mark {layout.questions[cell].name}"] = mark
    for cell, row in slot.comments.items():
        if cell in layout.solutions and row.manual_comment:
            values[f"comment {layout.solutions[cell]}"] = row.manual_comment
    if slot.submission.extension:
        values["extension "] = slot.submission.extension.total_seconds()
    if slot.work and slot.work.flagged:
        values["flagged "] = True
    return values


def take_marks(
    course: Path,
    contents: Contents,
    ledger: Ledger,
    layouts: dict[str, Layout],
    masters: dict[str, Master],
) -> None:
    clock = ledger.tick()
    for (student, chapter), state in contents.shown.items():
        slot = contents.slots.get((student, chapter))
        if not chapter:
            if student not in contents.students:
                _remove(ledger, state["student"], state["records"])
            continue
        shown = Shown(**state)
        if slot is None:
            if chapter in layouts:
                _remove(ledger, shown.student, [(sender, chapter) for sender in shown.senders])
        elif record := ledger.records.get((shown.sender, chapter)):
            last = record.read.get(student, {})
            before = shown.values if record.born == shown.born else {}
            before = last["values"] if last.get("version") == shown.version else before
            if (now := entered(slot, layouts[chapter])) != before:
                page = page_path(course, student, chapter)
                if size_of(page) not in (shown.size, None) and chapter in masters:
                    shown.answers = _answers_on(page, slot, layouts[chapter], masters[chapter])
                blank = Entry("", clock, _attempt_of(shown, ledger, chapter), shown.student)
                record.entries += _differences(before, now, shown, layouts[chapter], blank)
                record.read[student] = {"version": shown.version, "values": now}
                ledger.save(record)


def _attempt_of(shown: Shown, ledger: Ledger, chapter: str) -> str:
    """The attempt that was shown, or the one that a better reading of its file has made of it."""
    ids = [attempt.id for attempt in ledger.records[shown.sender, chapter].attempts]
    return shown.attempt if shown.attempt in ids or not ids else ids[-1]


def _remove(ledger: Ledger, student: list[str], keys: list[tuple[str, str]]) -> None:
    for sender, chapter in keys:
        record = ledger.records.get((sender, chapter))
        if record and not {*student} <= {*record.removed}:
            record.removed += student
            ledger.save(record)


def _answers_on(page: Path, slot: Slot, layout: Layout, master: Master) -> dict[str, str]:
    """The answers in a notebook that stock nbgrader has graded."""
    answers: dict[str, str] = {}
    with suppress(CourseError):
        answers = reading_of(repair(read_notebook(page), master)).answers
    for cell, row in slot.grades.items():
        if (question := layout.questions.get(cell)) and not question.by_a_person:
            answers[question.name] = answers.get(question.name, "") + "+-"[not row.auto_score]
    return answers


def _differences(
    before: dict[str, Any], now: dict[str, Any], shown: Shown, layout: Layout, blank: Entry
) -> Iterator[Entry]:
    points = {question.name: question.points for question in layout.questions.values()}
    is_unflagged = "flagged " in before and "flagged " not in now
    if is_unflagged:
        yield from (replace(blank, kind="looked", text=text) for text in shown.flags)
    for key in sorted({*before, *now}):
        kind, _, cell = key.partition(" ")
        entry = replace(blank, kind=kind, cell=cell)
        if kind == "comment" and before.get(key) != now.get(key):
            yield replace(entry, text=now.get(key, ""))
        elif kind == "extension" and before.get(key) != now.get(key):
            yield replace(entry, value=now.get(key))
        elif kind == "mark" and cell in points:
            *old, was_waiting = before.get(key, UNMARKED)
            value, extra, is_waiting = now.get(key, UNMARKED)
            if [value, extra] != old or (was_waiting and (is_unflagged or not is_waiting)):
                # With its record lost, nothing says which answer a waiting mark was given to.
                is_old = is_waiting and not before and shown.values.get(key) == now.get(key)
                answer = "?" if is_old else shown.answers.get(cell, "")
                out_of = _out_of(value, shown.points.get(cell, points[cell]), points[cell])
                yield replace(entry, value=value, extra=extra, answer=answer, **out_of)


def _out_of(value: float | None, shown: float, now: float) -> dict[str, Any]:
    """If the points have changed since they were shown, a mark may be from before or after."""
    if shown < (value or 0):
        return {"points": now}
    return {
        "points": shown,
        "other_points": now if value and shown != now and value <= now else None,
    }
