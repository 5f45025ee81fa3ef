"""Saying whose grade has moved since the last run, from what, to what, and why."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from gptcourse.files import append_whole
from gptcourse.grading.common.csv_files import csv_text, escape_formula, format_number
from gptcourse.grading.scoring.grade import Grade
from gptcourse.hashing import digest

CHANGES = "changes.csv"
COLUMNS = ["when", "student", "chapter", "from", "to", "why"]
TIMING = {"time": "its time became known, or changed", "due": "its due date or extension changed"}


@dataclass(frozen=True)
class Change:
    student: str
    chapter: str
    old: str
    new: str
    why: str
    is_routine: bool  # A first grade, or the first marking of it.

    def __str__(self) -> str:
        return (
            f"{self.student}, {self.chapter or 'no chapter'}: {self.old} -> {self.new} ({self.why})"
        )


def snapshot(grades: list[Grade]) -> dict[str, Any]:
    """Each grade, with enough of its grounds to say later why it has moved."""
    return {
        f"{each.chapter}/{each.person.label}": {
            "total": each.total,
            "automatic": each.score(is_manual=False),
            "maximum": each.layout.maximum() if each.layout else 0,
            "late": each.lateness.is_late,
            "lost": each.share_lost,
            "time": str(each.lateness.time),
            "due": str(each.lateness.due),
            "id": each.attempt.id,
            "work": each.attempt.work_id,
            "file": each.attempt.file,
            "points": digest([line.question.points for line in each.question_scores]),
            "run": digest(each.attempt.run_ids),
            "marks": each.last_marked_at,
            "credit": [
                line.partial_credit_share
                for line in each.question_scores
                if line.partial_credit_share
            ]
            or None,
        }
        for each in grades
        if each.attempt
    }


def differences(before: dict[str, Any], now: dict[str, Any], students: set[str]) -> list[Change]:
    """`students` are the labels of all who are in the class now, with a grade or without."""
    # Work that has only changed its student's name is one change, and not two. If the old name is
    # still somebody's, as when groups are replaced, that student has lost a grade.
    renamed = [key for key in before.keys() - now.keys() if key.partition("/")[2] not in students]
    gone = {before[key].get("id"): key for key in renamed}
    former = {
        key: gone[now[key]["id"]] for key in now.keys() - before.keys() if now[key]["id"] in gone
    }
    found = []
    for key in sorted({*before, *now} - {*former.values()}):
        old, new, is_routine = before.get(former.get(key, key)), now.get(key), False
        if key in former:
            why = f"was listed under {former[key].partition('/')[2]}"
        elif _shown(old) == _shown(new):
            continue
        elif new is None:
            why = "removed, ignored, or found to be another student's or group's"
        elif old is None:
            why, is_routine = new["file"], True
        else:
            reasons = _reasons(old, new)
            why, is_routine = "; ".join(reasons), reasons == ["marked"]
        chapter, _, student = key.partition("/")
        found.append(Change(student, chapter, _shown(old), _shown(new), why, is_routine))
    return found


def _shown(grade: dict[str, Any] | None) -> str:
    if grade is None:
        return "nothing"
    if grade["total"] is not None:
        score = f"{format_number(grade['total'])} of {format_number(grade['maximum'])}"
    elif grade["automatic"] is not None:
        score = f"no total yet ({format_number(grade['automatic'])} automatic)"
    else:
        score = "unreadable"
    return score + ", late" * grade["late"]


def _reasons(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    if "work" not in old:  # Format 1 kept no grounds.
        return [f"computed afresh from {new['file']}, the marks and today's points"]
    changed = {key for key in new if old.get(key) != new[key]}
    if "work" in changed and "id" in changed:
        reasons = [f"{new['file']} now counts"]
    else:
        reasons = ["run again, with other tests, limits or checks"] * ("run" in changed)
        reasons += ["the credit for its mistakes changed"] * ("credit" in changed)
        if changed & {"late", "lost"}:
            causes = [text for key, text in TIMING.items() if key in changed]
            reasons += causes or ["the late policy, or the LMS's word on lateness, changed"]
    if "points" in changed:
        reasons.append("the points changed")
    if new["marks"] > old["marks"]:
        is_first = old["total"] is None and old["automatic"] == new["automatic"]
        reasons.append("marked" if is_first else "a mark by hand changed")
    return reasons or ["its notebook was read again, or its marks are now another's"]


def record(course: Path, changes: list[Change]) -> None:
    if changes:
        when = datetime.now().astimezone().isoformat(" ", "seconds")
        rows = [
            [when, *map(escape_formula, (c.student, c.chapter, c.old, c.new, c.why))]
            for c in changes
        ]
        first = "" if (course / CHANGES).exists() else "\ufeff" + csv_text([COLUMNS])
        append_whole(course / CHANGES, (first + csv_text(rows)).encode(errors="replace"))
