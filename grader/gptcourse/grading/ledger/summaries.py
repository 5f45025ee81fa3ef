"""What the ledger keeps about a notebook's contents."""

from gptcourse.grading.ledger.records import NotebookSummary
from gptcourse.hashing import digest
from gptcourse.notebook.cells import without_whitespace
from gptcourse.notebook.student_work import StudentWork
from gptcourse.sandbox.job import Limits


def summarize_work(work: StudentWork) -> NotebookSummary:
    master = work.master
    written = {name: answer.text or "(a picture)" for name, answer in work.written.items()}
    answers = {name: answer.digest for name, answer in work.written.items()}
    above = ""
    for name in master.graded:
        if name in master.answers:
            above = work.code[work.answers[name]] if name in work.answers else ""
            if code := work.code_for(name) if master.is_marked_by_hand(name) else "":
                written[name], answers[name] = code, digest(without_whitespace(code))
        elif name in master.tests:
            answers[name] = digest(without_whitespace(above))
        elif name in master.tasks:
            answers[name] = work.digest
    return NotebookSummary(
        master.version,
        work.digest,
        digest(work.job(None, Limits(), [])),
        work.is_blank,
        answers,
        written,
        list(work.old_questions),
        work.notes,
        work.flags,
        [name for name, answer in work.written.items() if answer.pictures],
        any("### BEGIN SOLUTION" in work.code[index] for index in work.answers.values()),
        work.old_questions,
    )
