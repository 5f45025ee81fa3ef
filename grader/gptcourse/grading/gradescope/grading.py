"""Grading one submission on Gradescope, so that it gets the marks that `grade` would give it.

Its files are presented as a Gradescope export with one student in it. They then go through the same
steps as any download, on a ledger that is thrown away.
"""

import json
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from gptcourse.grading.config import Assignment, Settings, read_settings
from gptcourse.grading.gradescope.plan import PLAN_FILE, PRIVATE_FOLDER, Plan, decode_plan
from gptcourse.grading.ledger.records import CourseState
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.lms.gradescope import METADATA
from gptcourse.grading.lms.system import Known
from gptcourse.grading.scoring.compute import compute_grades
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.students.people import People
from gptcourse.grading.submissions.batch import Batch
from gptcourse.grading.submissions.download import read_download
from gptcourse.grading.submissions.expectations import Expectations
from gptcourse.notebook.archives import File, folder_files
from gptcourse.notebook.locations import notebook_root
from gptcourse.sandbox.job import Limits

SUBMISSION_FOLDER = "submission_1"  # Its folder in that export, which begins each file's label.


@dataclass(frozen=True)
class GradedSubmission:
    """All that results.json is made from."""

    plan: Plan
    settings: Settings
    grades: dict[str, Grade] = field(default_factory=dict)  # By chapter.
    unused_files: list[tuple[str, str]] = field(default_factory=list)  # Each with the reason.
    isolation_gaps: list[str] = field(default_factory=list)  # What its code could reach.


def grade_submission(root: Path, executor: Executor) -> GradedSubmission:
    """Grade root/submission by root/source, which is the unpacked zip."""
    source = root / "source"
    submission = root / "submission"
    plan = decode_plan((source / PLAN_FILE).read_bytes())
    settings = read_settings(source / PRIVATE_FOLDER)

    files = _present_as_export(submission)
    if not files:
        return GradedSubmission(plan, settings)
    assignment = Assignment(plan.name, list(plan.masters))
    expectations = Expectations(plan.masters, assignment=assignment, is_a_class=False)
    download = read_download(submission, files, Known(), expectations)

    private_folders = [source / PRIVATE_FOLDER, submission, notebook_root()]
    hidden = [str(folder.resolve()) for folder in private_folders]
    with TemporaryDirectory(prefix="gptcourse-") as ledger_folder:
        ledger = Ledger(Path(ledger_folder))
        batch = Batch(ledger, plan.masters, plan.seed, Limits(), hidden, executor, window=1)
        batch.allows_no_isolation = True  # Gradescope gives each submission a container.
        for _ in batch.admit(download.files_to_grade):  # Each step grades one file.
            pass
        people = People(ledger.attempts(), [], settings)
        # With no masters, nothing is compared with a model answer or with earlier points.
        class_grades = compute_grades(
            ledger.records, people, plan.layouts, settings, CourseState(), masters={}
        )

    return GradedSubmission(
        plan,
        settings,
        grades={grade.chapter: grade for grade in class_grades.grades},
        unused_files=[(file, reason) for file, reason in download.not_graded if file != METADATA],
        isolation_gaps=sorted(batch.not_isolated),
    )


def _present_as_export(submission: Path) -> list[File]:
    """Return a submission's files as an export would have them, or [] if there is none."""
    files = []
    for file in folder_files(submission, leave_out=submission):
        if not file.is_clutter:
            # Its time is that of Gradescope's copying, and must not choose between two notebooks.
            files.append(replace(file, parts=(SUBMISSION_FOLDER, *file.parts), modified=0))
    if not files:
        return []
    metadata = json.dumps({SUBMISSION_FOLDER: {"submitters": [{"name": "student"}]}}).encode()
    return [File((METADATA,), lambda: metadata), *files]
