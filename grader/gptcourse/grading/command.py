"""`gptcourse grade`: put new facts into the ledger, and write out all that follows from them.

A run may be killed at any moment, and the next one must then finish its work. So each step stores
its facts before anything that depends on them, and comments say where the order matters.
"""

from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from gptcourse.files import write_whole
from gptcourse.grading.config import Assignment
from gptcourse.grading.course import KEPT_ROSTER, Course, open_course
from gptcourse.grading.export.results import export_results
from gptcourse.grading.formgrader.reading import forget_removals
from gptcourse.grading.grades import identify_people, update_grades
from gptcourse.grading.handouts import write_handouts
from gptcourse.grading.inputs import Inputs, read_first_download, read_inputs, read_later_download
from gptcourse.grading.nbgrader_config import grading_seed
from gptcourse.grading.students.class_list import store_class_list
from gptcourse.grading.students.groups import Grouping
from gptcourse.grading.submissions.batch import Batch
from gptcourse.grading.submissions.download import Download
from gptcourse.grading.summary import describe_isolation, describe_reruns, report_download
from gptcourse.notebook.locations import notebook_root
from gptcourse.sandbox.isolation.probe import require_isolation
from gptcourse.sandbox.job import Limits
from gptcourse.sandbox.launcher import LAUNCHER

QUEUED_PER_WORKER = 2  # Jobs in memory: enough that no worker waits, whatever the size of a class.


def grade(
    submissions: Path | None,
    course: Path,
    roster_file: Path | None = None,
    lms_file: Path | None = None,
    limits: Limits | None = None,
    jobs: int = 1,
    executor: Executor | None = None,
    assignment: str | None = None,
    overwrite: bool = False,
    regroup: bool = False,
    no_isolation: bool = False,
) -> list[str]:
    """Grade what is new, write every result, and return a summary of what changed.

    Jobs go to `executor`, `jobs` at a time. By default, threads watch kernels on this machine.
    With no `limits`, work that has run before keeps the limits that it had.
    """
    inputs = read_inputs(course, submissions, roster_file, lms_file, assignment, regroup)
    if submissions and executor is None and not no_isolation:
        require_isolation()  # Another executor's kernels refuse by themselves.
    download = read_first_download(course, inputs)

    with open_course(course, inputs.settings) as opened, _open_executor(executor, jobs) as workers:
        download = download or read_later_download(opened, inputs)
        _store_class_lists(opened, inputs, download)
        _add_chapters(opened, download, inputs.assignment)

        batch = _prepare_batch(opened, inputs, limits, workers, jobs, no_isolation)
        run_count = _run_download(opened, download, batch)
        rerun_count = _rerun_outdated_attempts(opened, inputs.assignment, batch)

        about_groups = _assign_groups(opened, inputs, download)
        people = identify_people(opened, inputs.class_lists)
        class_grades = update_grades(opened, people)

        summary = report_download(opened.folder, download, class_grades.grades, run_count)
        summary += describe_reruns(rerun_count)
        summary += about_groups
        summary += describe_isolation(batch.not_isolated)
        return export_results(
            opened,
            people,
            class_grades,
            inputs.roster,
            summary,
            sheet=inputs.lms_sheet,
            assignment=inputs.assignment,
            overwrite=overwrite,
        )


@contextmanager
def _open_executor(executor: Executor | None, jobs: int) -> Iterator[Executor]:
    """Yield the caller's executor, or else local threads, whose kernels end with the block."""
    if executor is not None:
        yield executor
        return
    threads = ThreadPoolExecutor(jobs)
    try:
        yield threads
    finally:
        # After Ctrl+C, the jobs that are under way are not waited for.
        LAUNCHER.stop()
        threads.shutdown(wait=False, cancel_futures=True)


def _store_class_lists(course: Course, inputs: Inputs, download: Download | None) -> None:
    """Keep the roster and the LMS's rows, so that later runs need not be given them again.

    This comes before any attempt is stored, so that none is left without its worksheet's times.
    """
    kept_roster = course.folder / KEPT_ROSTER
    if inputs.roster_file and inputs.roster_file != kept_roster:
        write_whole(kept_roster, inputs.roster_file.read_bytes())

    download_id = download.id if download else ""
    if inputs.roster:
        # A roster that was only kept from an earlier run says nothing about this download.
        store_class_list(course.state, inputs.roster, download_id if inputs.roster_file else "")
    if inputs.lms_class_list:
        store_class_list(course.state, inputs.lms_class_list, download_id)
    course.save()


def _add_chapters(course: Course, download: Download | None, assignment: Assignment | None) -> None:
    """Add to the course each chapter in the download, whether or not it was handed out."""
    if download is None:
        return
    submitted = _list_chapters(download)
    assigned = assignment.chapters if assignment else []
    has_new_chapter = any(chapter not in course.masters for chapter in submitted)
    has_newly_assigned = any(chapter not in course.handed_out for chapter in assigned)
    if has_new_chapter or has_newly_assigned:
        course.load_chapters(wanted=submitted, handing_out=assigned)
        if not course.state.has_released:
            write_handouts(course)


def _list_chapters(download: Download) -> list[str]:
    """Return the chapters of which a download has any work."""
    chapters = {submitted.attempt.chapter for submitted in download.files_to_grade}
    return sorted(chapter for chapter in chapters if chapter)


def _prepare_batch(
    course: Course,
    inputs: Inputs,
    limits: Limits | None,
    executor: Executor,
    jobs: int,
    no_isolation: bool,
) -> Batch:
    """Return what runs the notebooks, with the folders that students' code must not read."""
    private_folders = [course.folder]
    if inputs.submissions:
        private_folders.append(inputs.submissions)
    private_folders.append(notebook_root() / "solutions")
    return Batch(
        ledger=course.ledger,
        masters=course.masters,
        seed=grading_seed(course.folder),
        limits=limits,
        hidden=[str(folder.resolve()) for folder in private_folders],
        executor=executor,
        window=QUEUED_PER_WORKER * jobs,
        allows_no_isolation=no_isolation,
    )


def _run_download(course: Course, download: Download | None, batch: Batch) -> int:
    """Store each of a download's attempts as soon as it has run. Returns how many had to run."""
    if download is None:
        return 0
    # The ledger already has the removals that were made in nbgrader. They are forgotten before
    # new work is stored, or that would be taken to have been removed too.
    forget_removals(course.rows_at_opening)
    files = download.files_to_grade
    _run_with_progress_bar(batch.admit(files), "Grading", len(files))
    return batch.ran


def _rerun_outdated_attempts(course: Course, assignment: Assignment | None, batch: Batch) -> int:
    """Run again the stored attempts whose tests or checks have changed. Returns how many ran."""
    ran_before = batch.ran
    chapters = assignment.chapters if assignment else list(course.masters)
    outdated = batch.out_of_date(chapters)
    _run_with_progress_bar(batch.run_again(outdated), "Grading again", len(outdated))
    return batch.ran - ran_before


def _run_with_progress_bar(steps: Iterator[None], title: str, count: int) -> None:
    """Take all the steps. The bar appears only on a terminal, and only if there are any."""
    disable = None if count else True  # With None, tqdm looks for a terminal.
    for _ in tqdm(steps, desc=title, total=count, unit=" files", disable=disable):
        pass


def _assign_groups(course: Course, inputs: Inputs, download: Download | None) -> list[str]:
    """Store the members of each group's attempts. Returns lines for the summary."""
    attempts = list(course.ledger.attempts())
    has_groups = (
        course.state.groups
        or any(attempt.group for attempt in attempts)
        or any(class_list.groups() for class_list in inputs.class_lists)
    )
    if not has_groups:
        return []

    grouping = Grouping(attempts, course.state, course.settings, inputs.class_lists)
    summary = []
    for assignment in _list_assignments_of_run(course, inputs, download):
        changes = grouping.assign(
            assignment,
            is_certain=bool(inputs.assignment or download),
            is_a_list_given=bool(inputs.roster_file or inputs.lms_sheet),
            regroup=inputs.regroup,
        )
        # The groups are saved first, so that a killed run cannot leave two sets of them.
        if changes.groups_by_chapter:
            course.state.groups |= changes.groups_by_chapter
            course.save()
        for attempt in changes.attempts:
            course.ledger.save(course.ledger.record_of(attempt))
        for warning in changes.warnings:
            course.warn(warning)
        summary += changes.summary
    return summary


def _list_assignments_of_run(
    course: Course, inputs: Inputs, download: Download | None
) -> list[Assignment]:
    """Return the assignment that was named, or else those in the download, or else all."""
    if inputs.assignment:
        return [inputs.assignment]
    chapters = _list_chapters(download) if download else list(course.masters)
    assignments = [course.settings.assignment_of(chapter) for chapter in chapters]
    by_name = {assignment.name: assignment for assignment in assignments}
    return list(by_name.values())
