"""Bringing records of format 1 into the ledger. Each held one student's latest hand-in.

Every step can be done twice, and an old record is moved away last, so a kill loses nothing.
"""

import csv
import json
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from gptcheck.notebooks.grade_ids import grade_id, grading
from gptcheck.notebooks.reading import read_notebook
from gptcourse.grading.common.file_names import student_id
from gptcourse.grading.formgrader.displayed import DisplayedState, page_path, size_of
from gptcourse.grading.formgrader.gradebook import Gradebook, GradebookChanges
from gptcourse.grading.ledger.records import Attempt, CourseState, Flag, Identity, NotebookSummary
from gptcourse.grading.ledger.serialization import to_stored
from gptcourse.grading.ledger.store import DAMAGE, Ledger
from gptcourse.grading.ledger.summaries import summarize_work
from gptcourse.grading.lms import blackboard, folders, moodle
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.hashing import digest
from gptcourse.notebook.master import Master
from gptcourse.notebook.opening import essentials
from gptcourse.notebook.student_work import extract_work
from gptcourse.notebook.written_answers import written_digest
from gptcourse.sandbox.job import Result, Verdict
from gptref import CourseError

OLD_RECORDS = "records-format-1"
REMARKED = "the written answer has changed since it was marked"


def remember_format_1(course: Path, ledger: Ledger, state: CourseState) -> None:
    """What the old grades.csv said, so that any change from it is reported."""
    graded = {stored.get("chapter") for stored in ledger.older.values()}
    state.has_released = any(
        path.parent.name not in graded for path in course.glob("release/[0-9]*/*.ipynb")
    )
    ids = {f"{s.get('chapter')}/{s.get('student')}": _name(s)[:8] for s in ledger.older.values()}
    with suppress(OSError, *DAMAGE), (course / "grades.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            if row["status"] != "missing":
                key = f"{row['chapter']}/{re.sub(r'^.(?=[=+@-])', '', row['student'])}"
                maximum = float(row["auto_max"] or 0) + float(row["written_max"] or 0)
                total, automatic = (
                    float(row[k]) if row[k] else None for k in ("total", "auto_score")
                )
                state.logged_grades[key] = {
                    "total": total,
                    "automatic": automatic,
                    "maximum": maximum,
                }
                state.logged_grades[key] |= {"late": bool(row["late"]), "id": ids.get(key)}
                if total is not None and (course / "lms-grades.csv").exists():
                    state.format_1_totals[key] = [total, maximum]


def migrate(
    course: Path,
    ledger: Ledger,
    gradebook: Gradebook,
    layouts: dict[str, ChapterLayout],
    masters: dict[str, Master],
) -> None:
    contents, changes = gradebook.contents(layouts), GradebookChanges()
    chapters = defaultdict(set)
    for stored in ledger.older.values():
        chapters[stored.get("student"), stored.get("lms_id")].add(str(stored.get("chapter")))
    moved = []
    for path, stored in ledger.older.items():
        try:
            attempt = _attempt(stored)
            student = student_id(stored["student"])
            attempt.chapters = sorted(chapters[stored["student"], stored["lms_id"]] - {""})
        except DAMAGE:
            ledger.damaged.append(path)
            continue
        page, layout = page_path(course, student, attempt.chapter), layouts.get(attempt.chapter)
        answers, points = _read_page(page, attempt, stored, masters.get(attempt.chapter), ledger)
        record = ledger.record_of(attempt)
        record.attempts = [*(a for a in record.attempts if a.id != attempt.id), attempt]
        key, refs = (student, attempt.chapter), [attempt.submitter.ref]
        if layout and key in contents.slots and key not in contents.shown:
            shown = DisplayedState(
                record.submitter, record.creation_id, attempt.id, refs, refs, answers, points
            )
            shown.size = size_of(page) or -1
            changes.show(*key, to_stored(shown), is_new=True)
        elif attempt.summary and contents.students and student not in contents.students:
            record.removed_refs = refs
        ledger.save(record)
        moved.append(path)
    gradebook.apply(changes)
    for path in moved:
        kept = course / OLD_RECORDS / path.parent.name / path.name
        kept.parent.mkdir(parents=True, exist_ok=True)
        path.replace(kept)
        with suppress(OSError):
            path.parent.rmdir()
    ledger.older = {}


def _name(stored: dict[str, Any]) -> str:
    return digest([stored.get(key) for key in ("student", "chapter", "fingerprint")])


def _submitter(stored: dict[str, Any]) -> Identity:
    label, lms_id = stored["student"], stored["lms_id"]
    if stored["lms"] == "canvas":
        name = label.removesuffix(f"_{lms_id}")
        if name == "anon":
            return Identity("canvas", lms_id, label)
        return Identity("canvas", lms_id, label, name, {"canvas": lms_id})
    if stored["lms"] == "moodle":
        return moodle.submitter(label.removesuffix(f" ({lms_id})"), lms_id)
    return (
        blackboard.submitter(label) if stored["lms"] == "blackboard" else folders.submitter(label)
    )


def _attempt(stored: dict[str, Any]) -> Attempt:
    submitter, unreadable = _submitter(stored), stored["unreadable"]
    name = _name(stored)
    attempt = Attempt(name[:8], submitter, stored["chapter"], stored["file"], name, stored["time"])
    if attempt.time and submitter.source != "blackboard":
        attempt.time += "+00:00"
    attempt.upload, attempt.late, attempt.is_provisional = stored["attempt"], stored["late"], True
    attempt.unreadable_reason, attempt.notes = unreadable, stored["notes"]
    attempt.is_broken = bool(re.search("damaged|empty", unreadable)) and ".ipynb" in attempt.file
    attempt.flags = [Flag(text) for text in stored["flags"] if text != REMARKED]
    if not unreadable:
        verdicts = {cell: Verdict(**verdict) for cell, verdict in stored["verdicts"].items()}
        attempt.result = Result(verdicts, not_isolated=stored["not_isolated"])
        attempt.summary, attempt.run_ids = (
            NotebookSummary("", name, "", written_answers=stored["written"]),
            ["", ""],
        )
    return attempt


def _read_page(
    page: Path, attempt: Attempt, stored: dict[str, Any], master: Master | None, ledger: Ledger
) -> tuple[dict[str, str], dict[str, float]]:
    """Recover the student's cells from the notebook that was marked. Returns answers and points."""
    written = {name: written_digest(text, []) for name, text in stored["written"].items()}
    answers, points = dict(written), {}
    with suppress(CourseError):
        notebook = read_notebook(page)
        for cell in notebook["cells"]:
            cell["source"] = stored["written"].get(grade_id(cell), cell["source"])
            if "points" in grading(cell):
                points[grade_id(cell)] = float(grading(cell)["points"])
        if master:
            kept = essentials(notebook, master)
            work = extract_work(json.loads(kept), master)
            found = summarize_work(work)
            answers = {
                c: a for c, a in found.answer_ids.items() if c not in master.written
            } | written
            if attempt.result:
                ledger.keep_notebook(attempt, kept)
                by_hand = {
                    c: text for c, text in found.written_answers.items() if c in master.answers
                }
                attempt.summary = NotebookSummary(
                    master.version, found.work_id, found.job_id, found.is_blank
                )
                attempt.summary.written_answers, attempt.run_ids = (
                    stored["written"] | by_hand,
                    [found.job_id, ""],
                )
                shown = {c["source"]: c.get("outputs") or [{}] for c in notebook["cells"]}
                printed = enumerate(shown.get(source, [{}])[0].get("text") for source in work.code)
                attempt.result.outputs = {index: text for index, text in printed if text}
    if attempt.summary:
        attempt.summary.answer_ids = answers
        answers = {cell: attempt.answer_id(cell) for cell in {*answers, *stored["verdicts"]}}
    if REMARKED in stored["flags"]:  # Format 1 cannot say whether it was marked again.
        answers |= dict.fromkeys(written, "?")
    return answers, points
