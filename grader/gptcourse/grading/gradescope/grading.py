"""Grading one submission as `grade` would, were it all that Gradescope's export held."""

import json
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from gptcourse.grading.config import Assignment, Settings, read_settings
from gptcourse.grading.gradescope.plan import PLAN, PRIVATE, Plan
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

SUBMISSION = "submission_1"  # Its folder in the export, which begins each file's label.


@dataclass
class Marked:
    plan: Plan
    settings: Settings
    grades: dict[str, Grade] = field(default_factory=dict)  # By chapter.
    left_out: list[tuple[str, str]] = field(default_factory=list)  # A file, and the reason.
    not_isolated: list[str] = field(default_factory=list)


def mark(root: Path, executor: Executor) -> Marked:
    """Grade what is in a folder that is laid out as Gradescope's /autograder."""
    source, submission = root / "source", root / "submission"
    plan, settings = Plan.loads((source / PLAN).read_bytes()), read_settings(source / PRIVATE)
    files = _as_exported(submission)
    if not files:
        return Marked(plan, settings)
    assignment = Assignment(plan.name, list(plan.masters))
    wanted = Expectations(plan.masters, assignment=assignment, is_a_class=False)
    download = read_download(submission, files, Known(), wanted)
    hidden = [str(path.resolve()) for path in (source / PRIVATE, submission, notebook_root())]
    with TemporaryDirectory(prefix="gptcourse-") as folder:
        ledger = Ledger(Path(folder))
        batch = Batch(ledger, plan.masters, plan.seed, Limits(), hidden, executor, window=1)
        batch.allows_no_isolation = True  # Gradescope gives each submission a container.
        list(batch.admit(download.files_to_grade))
        people = People(ledger.attempts(), [], settings)
        # With no masters, nothing is compared with a model answer or with earlier points.
        class_grades = compute_grades(
            ledger.records, people, plan.layouts, settings, CourseState(), masters={}
        )
    left_out = [each for each in download.not_graded if each[0] != METADATA]
    grades = {each.chapter: each for each in class_grades.grades}
    return Marked(plan, settings, grades, left_out, sorted(batch.not_isolated))


def _as_exported(submission: Path) -> list[File]:
    """The files' times are those of their copying, and must not choose between two notebooks."""
    files = [
        replace(file, parts=(SUBMISSION, *file.parts), modified=0)
        for file in folder_files(submission, leave_out=submission)
        if not file.is_clutter
    ]
    listing = json.dumps({SUBMISSION: {"submitters": [{"name": "student"}]}}).encode()
    return [File((METADATA,), lambda: listing), *files] if files else []
