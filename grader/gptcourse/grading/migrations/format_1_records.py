"""Reading a record of format 1, which held one student's latest submission of one chapter.

It is a JSON object with these keys:

student, lms, lms_id    who submitted: a label, the system's name, and their id in it
chapter, file           what they submitted, and `fingerprint`, a digest of its contents
time, attempt, late     when: a time with no offset, the upload's number, and the LMS's word
unreadable              why the file could not be read, or ""
notes, flags            lists of sentences
verdicts, written       by grade id: each test's verdict, and the text of each written answer
not_isolated            as in `Result`

It has no copy of the student's notebook, so that is recovered from the page in autograded/.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gptcheck.notebooks.grade_ids import grade_id, grading
from gptcheck.notebooks.reading import read_notebook
from gptcourse.grading.formgrader.displayed import UNKNOWN_ANSWER
from gptcourse.grading.ledger.records import HANDLE_LENGTH, Attempt, Flag, Identity, NotebookSummary
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.ledger.summaries import summarize_work
from gptcourse.grading.lms import blackboard, folders, moodle
from gptcourse.hashing import digest
from gptcourse.notebook.cells import Notebook
from gptcourse.notebook.master import Master
from gptcourse.notebook.opening import essentials
from gptcourse.notebook.student_work import extract_work
from gptcourse.notebook.written_answers import written_digest
from gptcourse.sandbox.job import Result, Verdict
from gptref import CourseError

OldRecord = dict[str, Any]

CHANGED_SINCE_MARKED = "the written answer has changed since it was marked"
# In `Attempt.run_ids`, this matches no digest, so the attempt counts as out of date.
UNKNOWN_RUN = ""


@dataclass
class OldPage:
    """What format 1's page displayed, by grade id, as `DisplayedState` has it."""

    answer_ids: dict[str, str]
    points: dict[str, float] = field(default_factory=dict)


def make_attempt_id(old: OldRecord) -> str:
    return _make_content_id(old)[:HANDLE_LENGTH]


def _make_content_id(old: OldRecord) -> str:
    return digest([old.get("student"), old.get("chapter"), old.get("fingerprint")])


def make_attempt(old: OldRecord) -> Attempt:
    """Return the attempt that a record describes. A damaged record raises one of `DAMAGE`."""
    attempt = Attempt(
        id=make_attempt_id(old),
        submitter=_make_submitter(old),
        chapter=old["chapter"],
        file=old["file"],
        content_id=_make_content_id(old),
        time=old["time"],
        upload=old["attempt"],
        late=old["late"],
        unreadable_reason=old["unreadable"],
        is_provisional=True,
        notes=old["notes"],
        # That one flag is computed from the marks in every run.
        flags=[Flag(text) for text in old["flags"] if text != CHANGED_SINCE_MARKED],
    )
    # Blackboard's times are in the course's zone, and all others are in UTC.
    if attempt.time and attempt.submitter.source != "blackboard":
        attempt.time += "+00:00"

    if reason := attempt.unreadable_reason:
        attempt.is_broken = ("damaged" in reason or "empty" in reason) and ".ipynb" in attempt.file
    else:
        verdicts = {cell: Verdict(**verdict) for cell, verdict in old["verdicts"].items()}
        attempt.result = Result(verdicts, not_isolated=old["not_isolated"])
        attempt.summary = NotebookSummary(
            master_version="", work_id=attempt.content_id, job_id="", written_answers=old["written"]
        )
        attempt.run_ids = [UNKNOWN_RUN, UNKNOWN_RUN]
    return attempt


def _make_submitter(old: OldRecord) -> Identity:
    """Return the identity that reading the student's download afresh would give."""
    label = old["student"]
    lms_id = old["lms_id"]
    if old["lms"] == "canvas":
        name = label.removesuffix(f"_{lms_id}")
        if name == "anon":
            return Identity("canvas", lms_id, label)
        return Identity("canvas", lms_id, label, name, {"canvas": lms_id})
    if old["lms"] == "moodle":
        return moodle.submitter(label.removesuffix(f" ({lms_id})"), lms_id)
    if old["lms"] == "blackboard":
        return blackboard.submitter(label)
    return folders.submitter(label)


def recover_from_page(
    path: Path, attempt: Attempt, old: OldRecord, master: Master | None, ledger: Ledger
) -> OldPage:
    """Complete an attempt from the page that was marked, and return what that page displayed.

    If the page or its chapter is gone, only the written answers in the record are known.
    """
    written_ids = {cell: written_digest(text, []) for cell, text in old["written"].items()}
    page = OldPage(answer_ids=dict(written_ids))
    with suppress(CourseError):
        notebook = read_notebook(path)
        for cell in notebook["cells"]:
            # The page has each written answer made safe to show, and the record has the original.
            cell["source"] = old["written"].get(grade_id(cell), cell["source"])
            if "points" in grading(cell):
                page.points[grade_id(cell)] = float(grading(cell)["points"])
        if master:
            page.answer_ids = _recover_work(notebook, attempt, old, master, ledger) | written_ids

    if attempt.summary:
        attempt.summary.answer_ids = page.answer_ids
        cells = page.answer_ids.keys() | old["verdicts"].keys()
        page.answer_ids = {cell: attempt.answer_id(cell) for cell in cells}
    if CHANGED_SINCE_MARKED in old["flags"]:
        # Format 1 cannot say whether the new answer has been marked since.
        page.answer_ids |= dict.fromkeys(written_ids, UNKNOWN_ANSWER)
    return page


def _recover_work(
    notebook: Notebook, attempt: Attempt, old: OldRecord, master: Master, ledger: Ledger
) -> dict[str, str]:
    """Keep a page as the attempt's notebook, and summarize it.

    Return the ids of its answers, apart from the written ones.
    """
    content = essentials(notebook, master)
    work = extract_work(json.loads(content), master)
    summary = summarize_work(work)
    if attempt.result:
        ledger.keep_notebook(attempt, content)
        code_to_mark = {
            cell: code for cell, code in summary.written_answers.items() if cell in master.answers
        }
        attempt.summary = NotebookSummary(
            master_version=master.version,
            work_id=summary.work_id,
            job_id=summary.job_id,
            is_blank=summary.is_blank,
            written_answers=old["written"] | code_to_mark,
        )
        attempt.run_ids = [summary.job_id, UNKNOWN_RUN]
        attempt.result.outputs = _find_printed_text(notebook, work.code)
    return {
        cell: answer_id
        for cell, answer_id in summary.answer_ids.items()
        if cell not in master.written
    }


def _find_printed_text(notebook: Notebook, code: list[str]) -> dict[int, str]:
    """Return what the page shows as printed by each piece of code, by its index in `code`."""
    outputs_by_source = {cell["source"]: cell.get("outputs") for cell in notebook["cells"]}
    printed = {}
    for index, source in enumerate(code):
        outputs = outputs_by_source.get(source)
        if outputs and (text := outputs[0].get("text")):
            printed[index] = "".join(text)  # A page that Jupyter has saved has a list of lines.
    return printed
