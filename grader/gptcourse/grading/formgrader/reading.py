"""Taking what people have entered in nbgrader's gradebook into the ledger.

The gradebook holds, beside each submission, what `grade` last showed there. Whatever differs from
that is a person's doing, and was done with that attempt before them.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import Row

from gptcheck.notebooks.reading import read_notebook
from gptcourse.grading.formgrader.displayed import UNMARKED, DisplayedState, page_path, size_of
from gptcourse.grading.formgrader.gradebook import (
    Gradebook,
    GradebookChanges,
    GradebookRows,
    Retired,
    SubmissionRows,
)
from gptcourse.grading.formgrader.ledger_copy import copy_to_gradebook
from gptcourse.grading.ledger.conflicts import conflict_between, describe_value, subject
from gptcourse.grading.ledger.records import LOST, Entry
from gptcourse.grading.ledger.serialization import from_stored
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.ledger.summaries import summarize_work
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.notebook.master import Master
from gptcourse.notebook.student_work import extract_work
from gptref import CourseError


def entered(slot: SubmissionRows, layout: ChapterLayout) -> dict[str, Any]:
    """All that a person can change in a submission. What is empty is left out."""
    values: dict[str, Any] = {}
    for cell, row in slot.grades.items():
        if cell in layout.questions:
            values |= _value_in(row, "mark", layout.questions[cell].name)
    for cell, row in slot.comments.items():
        if cell in layout.solutions:
            values |= _value_in(row, "comment", layout.solutions[cell])
    if slot.submission.extension:
        values["extension "] = slot.submission.extension.total_seconds()
    if slot.work and slot.work.flagged:
        values["flagged "] = True
    return values


def _value_in(row: Row[Any], kind: str, cell: str) -> dict[str, Any]:
    if kind == "comment":
        return {f"comment {cell}": row.manual_comment} if row.manual_comment else {}
    if row.manual_score is None and not row.extra_credit:
        return {}
    return {f"mark {cell}": [row.manual_score, row.extra_credit or None, row.needs_manual_grade]}


def import_entries(
    course: Path,
    contents: GradebookRows,
    ledger: Ledger,
    layouts: dict[str, ChapterLayout],
    masters: dict[str, Master],
    upgraded: set[tuple[str, str]],
) -> None:
    """Leave the ledger with all that the gradebook knows, and the gradebook with a copy of it."""
    clock, changes = ledger.tick(), GradebookChanges()
    for (student, chapter), state in contents.shown.items():
        if not chapter:
            if student not in contents.students:
                _remove(ledger, state["student"], state["records"])
            continue
        shown, slot = from_stored(DisplayedState, state), contents.slots.get((student, chapter))
        if slot is None:
            if chapter in layouts:
                _remove(
                    ledger,
                    shown.student_refs,
                    [(submitter, chapter) for submitter in shown.submitters],
                )
            continue
        layout = layouts[chapter]
        now = entered(slot, layout)
        has_news = now != shown.values and _has_a_record(shown, ledger, chapter)
        if has_news:
            page = page_path(course, student, chapter)
            if size_of(page) not in (shown.size, None) and chapter in masters:
                shown.answer_ids = _answers_on(page, slot, layout, masters[chapter])
            blank = Entry("", clock, _attempt_of(shown, ledger, chapter), shown.student_refs)
            _enter(list(_differences(now, shown, layout, blank)), shown, ledger, chapter)
            state.update(values=now, clock=clock)
        if has_news or (student, chapter) in upgraded:
            changes.show(student, chapter, state)
    for retired in contents.retired:
        if retired.chapter in layouts:
            _take_from_outdated_page(retired, layouts[retired.chapter], ledger, clock, changes)
    # In this order, the gradebook never counts as read a value that its copy of the ledger lacks.
    copy_to_gradebook(ledger, contents.gradebook)
    contents.gradebook.apply(changes)


def forget_removals(gradebook: Gradebook, layouts: dict[str, ChapterLayout]) -> None:
    """Drop the displayed state of each student and submission that a person has deleted."""
    contents, changes = gradebook.contents(layouts), GradebookChanges()
    for student, chapter in contents.shown:
        is_there = (student, chapter) in contents.slots if chapter else student in contents.students
        if not is_there:
            changes.show(student, chapter, None)
    gradebook.apply(changes)


def _take_from_outdated_page(
    retired: Retired, layout: ChapterLayout, ledger: Ledger, clock: int, changes: GradebookChanges
) -> None:
    """Its mark is for the answer and the points that it showed, so `grade` will flag it."""
    now = _value_in(retired.row, retired.kind, retired.cell)
    if now == retired.state["values"]:
        return
    shown = from_stored(DisplayedState, retired.state)
    if not _has_a_record(shown, ledger, retired.chapter):
        return
    points = {question.name: question.points for question in layout.questions.values()}
    blank = Entry("", clock, _attempt_of(shown, ledger, retired.chapter), shown.student_refs)
    entries = list(_differences(now, shown, layout, blank))
    for entry in entries:
        if entry.kind == "mark" and entry.points != points[entry.cell]:
            entry.other_points = points[entry.cell]
    _enter(entries, shown, ledger, retired.chapter)
    retired.state.update(values=now, clock=clock)
    changes.update_retired(retired)


def _has_a_record(shown: DisplayedState, ledger: Ledger, chapter: str) -> bool:
    """If the ledger has lost it, the marks wait in the gradebook until it is graded again."""
    return shown.clock is not None and bool(shown.records(ledger, chapter))


def _enter(entries: list[Entry], shown: DisplayedState, ledger: Ledger, chapter: str) -> None:
    """A value replaces only those that whoever entered it could see.

    The ledger has others if the gradebook is an older copy, or the page was outdated.
    """
    unseen = {
        (subject(entry), entry.answer_id): entry
        for entry in shown.own_entries(ledger, chapter)
        if entry.clock > (shown.clock or 0) and entry.kind != "looked"
    }
    record = shown.records(ledger, chapter)[0]
    for entry in entries:
        rival = unseen.get((subject(entry), entry.answer_id))
        if rival is None:
            record.entries.append(entry)
        elif describe_value(rival) != describe_value(entry):
            record.entries.append(conflict_between(rival, entry, entry.clock))
    if entries:
        ledger.save(record)


def _attempt_of(shown: DisplayedState, ledger: Ledger, chapter: str) -> str:
    """The attempt that was shown, or the one that a better reading of its file has made of it."""
    record = shown.records(ledger, chapter)[0]
    ids = [attempt.id for attempt in record.attempts]
    is_lost = any(e.kind == LOST and e.attempt_id == shown.attempt_id for e in record.entries)
    if shown.attempt_id in ids or is_lost or not ids:
        return shown.attempt_id
    return ids[-1]


def _remove(ledger: Ledger, student: list[str], keys: list[tuple[str, str]]) -> None:
    for submitter, chapter in keys:
        record = ledger.records.get((submitter, chapter))
        if record and not {*student} <= {*record.removed_refs}:
            record.removed_refs += student
            ledger.save(record)


def _answers_on(
    page: Path, slot: SubmissionRows, layout: ChapterLayout, master: Master
) -> dict[str, str]:
    """The answers in a notebook that stock nbgrader has graded."""
    answers: dict[str, str] = {}
    with suppress(CourseError):
        answers = summarize_work(extract_work(read_notebook(page), master)).answer_ids
    for cell, row in slot.grades.items():
        if (question := layout.questions.get(cell)) and not question.is_manual:
            answers[question.name] = answers.get(question.name, "") + "+-"[not row.auto_score]
    return answers


def _differences(
    now: dict[str, Any], shown: DisplayedState, layout: ChapterLayout, blank: Entry
) -> Iterator[Entry]:
    before = shown.values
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
                answer = shown.answer_ids.get(cell, "")
                out_of = _out_of(value, shown.points.get(cell, points[cell]), points[cell])
                yield replace(entry, value=value, extra=extra, answer_id=answer, **out_of)


def _out_of(value: float | None, shown: float, now: float) -> dict[str, Any]:
    """If the points have changed since they were shown, a mark may be from before or after."""
    if shown < (value or 0):
        return {"points": now}
    return {
        "points": shown,
        "other_points": now if value and shown != now and value <= now else None,
    }
