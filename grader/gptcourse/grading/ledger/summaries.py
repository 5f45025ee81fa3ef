"""Making the `NotebookSummary` of a student's work, so that grades need not read the notebook."""

from gptcourse.grading.ledger.records import NotebookSummary
from gptcourse.hashing import digest
from gptcourse.notebook.cells import without_whitespace
from gptcourse.notebook.student_work import StudentWork
from gptcourse.sandbox.job import Limits

SOLUTION_MARKER = "### BEGIN SOLUTION"


def summarize_work(work: StudentWork) -> NotebookSummary:
    """Return what the ledger keeps about a notebook's contents."""
    master = work.master
    work_id = work.digest
    written_answers = {name: answer.text or "(a picture)" for name, answer in work.written.items()}
    answer_ids = {name: answer.digest for name, answer in work.written.items()}

    # A mark on a test is for the code answer above that test. One on a task is for all the work.
    code_above = ""
    for name in master.graded:
        if name in master.answers:
            code_above = work.code[work.answers[name]] if name in work.answers else ""
            if master.is_marked_by_hand(name) and (code := work.code_for(name)):
                written_answers[name] = code
                answer_ids[name] = digest(without_whitespace(code))
        elif name in master.tests:
            answer_ids[name] = digest(without_whitespace(code_above))
        elif name in master.tasks:
            answer_ids[name] = work_id

    code_answers = [work.code[index] for index in work.answers.values()]
    return NotebookSummary(
        master_version=master.version,
        work_id=work_id,
        job_id=digest(work.job(None, Limits(), [])),
        is_blank=work.is_blank,
        answer_ids=answer_ids,
        written_answers=written_answers,
        reworded=list(work.old_questions),
        notes=work.notes,
        flags=work.flags,
        pictured=[name for name, answer in work.written.items() if answer.pictures],
        has_solution_markers=any(SOLUTION_MARKER in code for code in code_answers),
        old_questions=work.old_questions,
    )
