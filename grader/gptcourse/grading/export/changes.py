"""changes.csv: whose grade has changed since the last run, from what, to what, and why.

Grades are computed afresh in every run. To notice a change, the course's state keeps a snapshot of
each grade as it was last logged, under the key "CHAPTER/STUDENT".
"""

from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import TypedDict

from gptcourse.files import append_whole
from gptcourse.grading.common.csv_files import csv_text, escape_formula, format_number
from gptcourse.grading.course import Course
from gptcourse.grading.export.feedback import remove_term_pages
from gptcourse.grading.scoring.grade import Grade
from gptcourse.hashing import digest

CHANGES_FILE = "changes.csv"
BYTE_ORDER_MARK = "\ufeff"  # Excel needs it to read anything but ASCII.
FIRST_MARKING = "marked"  # The reason that is given when a grade's written answers get their marks.


class Snapshot(TypedDict, total=False):
    """One grade, with enough of its grounds to say later why it has changed.

    Courses store these, so the keys never change. One that came from format 1 has only the first
    five.
    """

    total: float | None
    automatic: float | None  # The score on the tests.
    maximum: float
    late: bool
    id: str | None  # Of the attempt that counts.
    work: str  # That attempt's work id, which two copies of the same work share.
    file: str
    time: str  # When it was submitted.
    due: str
    lost: float | None  # The share of the points that lateness costs.
    points: str  # A digest of what each question is worth.
    run: str  # A digest of the code, the checks and the limits that it ran with.
    marks: int  # The ledger's clock at the latest mark by hand.
    credit: list[float] | None  # The shares of partial credit, if it has any.


@dataclass(frozen=True)
class Change:
    """One row of changes.csv. A run that is killed leaves these in the course, by field name."""

    student: str
    chapter: str
    old: str
    new: str
    why: str
    is_routine: bool  # It is a first grade, or the first marking of one.

    def describe(self) -> str:
        """Return a line such as "ann, 02_layernorm: 4 of 9 -> 7 of 9 (b.ipynb now counts)"."""
        chapter = self.chapter or "no chapter"
        return f"{self.student}, {chapter}: {self.old} -> {self.new} ({self.why})"


def log_changes(course: Course, grades: list[Grade]) -> list[Change]:
    """Add this run's changes to changes.csv, and return those that have yet to be reported.

    They stay in the course's state until `mark_changes_reported` is called. So if this run is
    killed, the next one reports them.
    """
    state = course.state
    before: dict[str, Snapshot] = state.logged_grades
    after = {_make_key(grade): _take_snapshot(grade) for grade in grades if grade.attempt}
    changes = _find_changes(before, after, students={grade.person.label for grade in grades})
    append_to_log(course.folder, changes)

    # Once the old snapshots are replaced, nothing says which names have gone.
    gone = {_student_in(key) for key in before} - {_student_in(key) for key in after}
    remove_term_pages(course.folder, gone)

    unreported = [Change(**stored) for stored in state.unreported_changes] + changes
    state.logged_grades = after
    state.unreported_changes = [asdict(change) for change in unreported]
    course.save()
    return unreported


def mark_changes_reported(course: Course) -> None:
    """Note that the report has shown the changes, so that the next run does not repeat them."""
    if course.state.unreported_changes:
        course.state.unreported_changes = []
        course.save()


def append_to_log(folder: Path, changes: list[Change]) -> None:
    """Add a row to changes.csv for each change. The file keeps the rows of all earlier runs."""
    if not changes:
        return
    path = folder / CHANGES_FILE
    now = datetime.now().astimezone().isoformat(" ", "seconds")
    rows = [
        {
            "when": now,
            "student": change.student,
            "chapter": change.chapter,
            "from": change.old,
            "to": change.new,
            "why": change.why,
        }
        for change in changes
    ]
    text = csv_text([escape_formula(cell) for cell in row.values()] for row in rows)
    if not path.exists():
        titles = list(rows[0])
        text = BYTE_ORDER_MARK + csv_text([titles]) + text
    append_whole(path, text.encode(errors="replace"))


def _make_key(grade: Grade) -> str:
    return f"{grade.chapter}/{grade.person.label}"


def _chapter_in(key: str) -> str:
    return key.partition("/")[0]


def _student_in(key: str) -> str:
    return key.partition("/")[2]


def _take_snapshot(grade: Grade) -> Snapshot:
    assert grade.attempt
    scores = grade.question_scores
    shares = [score.partial_credit_share for score in scores if score.partial_credit_share]
    return Snapshot(
        total=grade.total,
        automatic=grade.score(is_manual=False),
        maximum=grade.layout.maximum() if grade.layout else 0,
        late=grade.lateness.is_late,
        id=grade.attempt.id,
        work=grade.attempt.work_id,
        file=grade.attempt.file,
        time=str(grade.lateness.time),
        due=str(grade.lateness.due),
        lost=grade.share_lost,
        points=digest([score.question.points for score in scores]),
        run=digest(grade.attempt.run_ids),
        marks=grade.last_marked_at,
        credit=shares or None,
    )


def _find_changes(
    before: dict[str, Snapshot], after: dict[str, Snapshot], students: set[str]
) -> list[Change]:
    """Compare two sets of snapshots. `students` are the labels of all who are in the class."""
    old_keys = _find_renamed(before, after, students)
    changes = []
    for key in sorted((before.keys() | after.keys()) - set(old_keys.values())):
        old = before.get(old_keys.get(key, key))
        new = after.get(key)
        is_routine = False
        if key in old_keys:
            why = f"was listed under {_student_in(old_keys[key])}"
        elif _describe_grade(old) == _describe_grade(new):
            continue
        elif new is None:
            why = "removed, ignored, or found to be another student's or group's"
        elif old is None:
            why = new["file"]
            is_routine = True
        else:
            why = "; ".join(_find_reasons(old, new))
            is_routine = why == FIRST_MARKING
        changes.append(
            Change(
                student=_student_in(key),
                chapter=_chapter_in(key),
                old=_describe_grade(old),
                new=_describe_grade(new),
                why=why,
                is_routine=is_routine,
            )
        )
    return changes


def _find_renamed(
    before: dict[str, Snapshot], after: dict[str, Snapshot], students: set[str]
) -> dict[str, str]:
    """Return the old key, by the new one, of each grade whose student has got another label.

    That is one change, and not a grade lost and a grade gained. But if the old label is still
    somebody's, as when groups are replaced, that student really has lost a grade.
    """
    old_keys_by_attempt = {
        before[key].get("id"): key
        for key in sorted(before.keys() - after.keys())
        if _student_in(key) not in students
    }
    old_keys = {}
    for key in after.keys() - before.keys():
        attempt_id = after[key]["id"]
        if attempt_id in old_keys_by_attempt:
            old_keys[key] = old_keys_by_attempt[attempt_id]
    return old_keys


def _describe_grade(snapshot: Snapshot | None) -> str:
    """Return a grade in words, such as "7 of 9, late". It has changed if these words have."""
    if snapshot is None:
        return "nothing"
    if snapshot["total"] is not None:
        score = f"{format_number(snapshot['total'])} of {format_number(snapshot['maximum'])}"
    elif snapshot["automatic"] is not None:
        score = f"no total yet ({format_number(snapshot['automatic'])} automatic)"
    else:
        score = "unreadable"
    return f"{score}, late" if snapshot["late"] else score


def _find_reasons(old: Snapshot, new: Snapshot) -> list[str]:
    """Return every reason that the snapshots show for a change of grade."""
    if "work" not in old:  # Format 1 kept no grounds.
        return [f"computed afresh from {new['file']}, the marks and today's points"]
    changed = {key for key, value in new.items() if old.get(key) != value}

    reasons = []
    if "work" in changed and "id" in changed:
        # Another submission has its own run, credit and time, so those need no mention.
        reasons.append(f"{new['file']} now counts")
    else:
        if "run" in changed:
            reasons.append("run again, with other tests, limits or checks")
        if "credit" in changed:
            reasons.append("the credit for its mistakes changed")
        if "late" in changed or "lost" in changed:
            reasons += _find_lateness_reasons(changed)

    if "points" in changed:
        reasons.append("the points changed")
    if new["marks"] > old["marks"]:
        is_first_marking = old["total"] is None and old["automatic"] == new["automatic"]
        reasons.append(FIRST_MARKING if is_first_marking else "a mark by hand changed")
    return reasons or ["its notebook was read again, or its marks are now another's"]


def _find_lateness_reasons(changed: set[str]) -> list[str]:
    """Return why the same work is late to another degree, given the keys that have changed."""
    reasons = []
    if "time" in changed:
        reasons.append("its time became known, or changed")
    if "due" in changed:
        reasons.append("its due date or extension changed")
    return reasons or ["the late policy, or the LMS's word on lateness, changed"]
