"""Comparing the ledger with a gradebook that an earlier release wrote, once for each submission.

Such a gradebook has no copy of the ledger, only the values that were last shown. Where those are
not what the ledger would show, one of the two is an older copy.
"""

import csv
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from gptcheck.notebooks.grade_ids import CHECK
from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.file_names import student_id
from gptcourse.grading.formgrader.displayed import UNMARKED, DisplayedState
from gptcourse.grading.formgrader.gradebook import GradebookRows, SubmissionRows
from gptcourse.grading.ledger.conflicts import conflict_between, subject
from gptcourse.grading.ledger.records import LOST, Entry, Record
from gptcourse.grading.ledger.serialization import from_stored
from gptcourse.grading.ledger.store import DAMAGE, Ledger
from gptcourse.grading.scoring.layout import ChapterLayout

GRADEBOOK, LEDGER = "gradebook", "ledger"
UNKNOWN_ANSWER = "?"


@dataclass
class Difference:
    shown: Entry  # What the gradebook showed, as an entry.
    latest: Entry | None  # What the ledger would show.
    since: list[Entry] | None  # The ledger's entries since it had that value. None if it never did.


class Upgrade:
    def __init__(self, course: Path, ledger: Ledger) -> None:
        self.course, self.ledger = course, ledger
        self.clock = ledger.tick()
        # This release saves a record only after comparing it with a gradebook.
        self.compared_before = {
            key for key, record in ledger.records.items() if _has_history(record, ledger)
        }

    def compare(
        self,
        student: str,
        chapter: str,
        shown: DisplayedState,
        slot: SubmissionRows,
        layout: ChapterLayout,
    ) -> None:
        """Enter what only the gradebook has, and set `shown.clock`.

        The clock stays None while the ledger has no attempt of the student's to enter it with.
        """
        records = [record for record in shown.records(self.ledger, chapter) if record.attempts]
        if not records:
            self.ledger.warn(
                f"The ledger has lost {chapter} of {student}, whose marks the gradebook still has. "
                "Grade the download that held it again."
            )
            return
        record = records[0]
        differences = _differences(shown, records)
        is_lost = all(a.id != shown.attempt_id for each in records for a in each.attempts)
        newer: str | None
        if self._was_saved_since(record, student, shown):
            newer, is_lost = LEDGER, False
        elif is_lost or any(each.since is None for each in differences):
            newer = GRADEBOOK
        else:
            newer = self._last_exported(student, chapter, differences, slot, layout)

        entries, shown.clock = [], self.clock
        for each in differences:
            if each.since is None or newer == GRADEBOOK:
                entries.append(replace(each.shown, clock=self.clock))
                continue
            assert each.latest
            shown.clock = min(shown.clock, each.since[0].clock - 1)
            if newer != LEDGER:
                entries.append(conflict_between(each.latest, each.shown, self.clock))
        if is_lost:
            text = "the ledger has lost the hand-in that was graded last, and has an older one"
            entries.append(Entry(LOST, self.clock, shown.attempt_id, shown.student_refs, text=text))
        if entries:
            record.entries += entries
            self.ledger.save(record)
            if newer == GRADEBOOK and differences:
                self.ledger.warn("Took from the gradebook some marks that the ledger had lost.")

    def _was_saved_since(self, record: Record, student: str, shown: DisplayedState) -> bool:
        """Whether the record is known to be newer than what the gradebook showed."""
        if record.creation_id != shown.creation_id:
            return False
        was_read = student in record.read and record.read[student]["version"] == shown.version
        return was_read or (record.submitter, record.chapter) in self.compared_before

    def _last_exported(
        self,
        student: str,
        chapter: str,
        differences: list[Difference],
        slot: SubmissionRows,
        layout: ChapterLayout,
    ) -> str | None:
        """Which of the two has the scores that the last run wrote into exercises.csv, if any."""
        automatic = {
            layout.questions[cell].name: row.auto_score
            for cell, row in slot.grades.items()
            if cell in layout.questions
        }
        agreeing = set()
        for each in differences:
            if each.shown.kind != "mark" or not each.latest:
                continue
            cell, points = each.shown.cell, each.shown.points
            column = f"{chapter[:2]} {cell.removeprefix(CHECK)} (of {format_number(points)})"
            exported = self._exported_scores.get(student, {}).get(column)
            for store, entry in [(GRADEBOOK, each.shown), (LEDGER, each.latest)]:
                if exported == format_number(_score(entry, points, automatic.get(cell))):
                    agreeing.add(store)
        return agreeing.pop() if len(agreeing) == 1 else None

    @cached_property
    def _exported_scores(self) -> dict[str, dict[str, str]]:
        path = self.course / "exercises.csv"
        with suppress(OSError, csv.Error, *DAMAGE), path.open(encoding="utf-8-sig") as file:
            return {student_id(row["student"]): row for row in csv.DictReader(file)}
        return {}


def _has_history(record: Record, ledger: Ledger) -> bool:
    version = ledger.version_of(record)
    return bool(version and version.earlier)


def _differences(shown: DisplayedState, records: list[Record]) -> list[Difference]:
    entries = [entry for record in records for entry in record.entries]
    entries.sort(key=lambda entry: (entry.clock, entry.student_refs))
    subjects = {*shown.values, *map(subject, entries)}
    differences = []
    for key in sorted(subjects):
        kind, _, cell = key.partition(" ")
        if kind not in ("mark", "comment", "extension"):
            continue
        as_shown = _as_entry(shown, kind, cell)
        history = _history(shown, [entry for entry in entries if subject(entry) == key])
        since = None if key in shown.values else history
        for index, entry in enumerate(history):
            if _says_the_same(entry, as_shown):
                since = history[index + 1 :]
        if since != []:
            differences.append(Difference(as_shown, history[-1] if history else None, since))
    return differences


def _history(shown: DisplayedState, entries: list[Entry]) -> list[Entry]:
    """Of the entries on one thing, those that have counted for this student, in their order."""
    if entries and entries[0].kind == "mark":
        answer = shown.answer_ids.get(entries[0].cell, "")
        for_other_answers = [entry for entry in entries if entry.answer_id != answer]
        for_this_answer = [entry for entry in entries if entry.answer_id == answer]
        return _followed(shown, for_other_answers) + _followed(shown, for_this_answer)
    return _followed(shown, entries)


def _followed(shown: DisplayedState, entries: list[Entry]) -> list[Entry]:
    """A group's member follows the first one marked, until they have an entry of their own."""
    own = [entry for entry in entries if {*entry.student_refs} & {*shown.student_refs}]
    leaders = [entry for entry in entries if {*entry.student_refs} & {*entries[0].student_refs}]
    if not own:
        return leaders
    return [entry for entry in leaders if entry.clock < own[0].clock] + own


def _as_entry(shown: DisplayedState, kind: str, cell: str) -> Entry:
    entry = Entry(kind, 0, shown.attempt_id, shown.student_refs, cell)
    value = shown.values.get(subject(entry))
    if kind == "comment":
        return replace(entry, text=value or "")
    if kind == "extension":
        return replace(entry, value=value)
    score, extra, is_waiting = value or UNMARKED
    # A mark that is waiting for a look was given to another answer, and nothing says which.
    is_for_another = is_waiting and score is not None
    answer = UNKNOWN_ANSWER if is_for_another else shown.answer_ids.get(cell, "")
    return replace(
        entry, value=score, extra=extra, answer_id=answer, points=shown.points.get(cell, 0)
    )


def _says_the_same(entry: Entry, as_shown: Entry) -> bool:
    if entry.kind != "mark":
        return (entry.text, entry.value or None) == (as_shown.text, as_shown.value)
    if (_scaled(entry, as_shown.points), entry.extra or None) != (as_shown.value, as_shown.extra):
        return False
    if as_shown.value is None:
        return True
    is_waiting = entry.other_points is not None or entry.answer_id != as_shown.answer_id
    return as_shown.answer_id == UNKNOWN_ANSWER or not is_waiting


def _scaled(mark: Entry, points: float) -> float | None:
    """A mark as the gradebook shows it: with its share of these points."""
    if mark.value is None or (points and not mark.points):
        return None
    if mark.points == points and 0 <= mark.value <= points:
        return mark.value
    share = min(max(mark.value / (mark.points or 1), 0), 1)
    return round(share * points, 6)


def _score(mark: Entry, points: float, automatic: float | None) -> float | None:
    by_hand = _scaled(mark, points)
    score = automatic if by_hand is None else by_hand
    return None if score is None else score + (mark.extra or 0)


def upgrade_gradebook(
    course: Path, contents: GradebookRows, ledger: Ledger, layouts: dict[str, ChapterLayout]
) -> set[tuple[str, str]]:
    """Compare what an earlier release showed with the ledger. Returns whose that was."""
    keys = [
        key
        for key, state in sorted(contents.shown.items())
        if key in contents.slots and state.get("clock") is None
    ]
    if not keys:
        return set()
    upgrade = Upgrade(course, ledger)
    # A group's other members follow the one who was marked, so that one's marks come back first.
    keys.sort(
        key=lambda key: (
            not from_stored(DisplayedState, contents.shown[key]).own_entries(ledger, key[1])
        )
    )
    for student, chapter in keys:
        state = contents.shown[student, chapter]
        shown = from_stored(DisplayedState, state)
        upgrade.compare(student, chapter, shown, contents.slots[student, chapter], layouts[chapter])
        state["clock"] = shown.clock
    return set(keys)
