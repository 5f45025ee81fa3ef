"""`gptcourse grade`: facts in, and then everything that follows from them out."""

from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from gptcourse.files import write_whole
from gptcourse.grading import lms
from gptcourse.grading.common.csv_files import escape_formula, write_csv
from gptcourse.grading.config import Assignment, read_settings
from gptcourse.grading.course import Course, has_records, is_course, open_course
from gptcourse.grading.export.results import export_results
from gptcourse.grading.export.tables import NOT_GRADED
from gptcourse.grading.formgrader.reading import forget_removals
from gptcourse.grading.grades import KEPT_ROSTER, identify_people, update_grades
from gptcourse.grading.handouts import write_handouts
from gptcourse.grading.ledger.records import Identity
from gptcourse.grading.lms.class_lists import class_list_in, read_class_list
from gptcourse.grading.lms.system import Known
from gptcourse.grading.nbgrader_config import grading_seed
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.students.class_list import ClassList, remember
from gptcourse.grading.students.groups import Grouping, require_groups
from gptcourse.grading.submissions.batch import Batch
from gptcourse.grading.submissions.download import Download, download_files, read_download
from gptcourse.grading.submissions.expectations import Expectations
from gptcourse.notebook.locations import chapter_names, notebook_root
from gptcourse.sandbox.isolation.probe import require_isolation
from gptcourse.sandbox.job import Limits
from gptcourse.sandbox.launcher import LAUNCHER
from gptcourse.wording import list_some
from gptref import CourseError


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
    if submissions is None and not has_records(course):
        raise CourseError(f"Nothing has been graded in {course} yet: give the submissions too.")
    # Refuse bad input before anything is written or run.
    settings = read_settings(course)
    named = None if assignment is None else settings.named(assignment)
    kept_roster = course / KEPT_ROSTER
    roster_path = roster_file or (kept_roster if kept_roster.exists() else None)
    roster = read_class_list(roster_path) if roster_path else None
    sheet = lms.open_sheet(lms_file) if lms_file else None
    lists = [each for each in (sheet and class_list_in(sheet), roster) if each]
    if regroup:
        require_groups(lists, named)
    if submissions and executor is None and not no_isolation:
        require_isolation()  # Another executor's kernels refuse by themselves.
    known = Known([who for each in lists for who in each.people], chapters=chapter_names())
    files = download_files(submissions, course) if submissions else []
    download = None
    if submissions and not is_course(course):
        download = read_download(
            submissions, files, known, Expectations(assignment=named, settings=settings)
        )
    with open_course(course, settings) as opened, ExitStack() as stack:
        if submissions and not download:
            download = read_download(
                submissions, files, _known(opened, known), _wanted(opened, named)
            )
        if roster_file and roster_file != kept_roster:
            write_whole(kept_roster, roster_file.read_bytes())
        for each in reversed(lists):
            is_given_with_it = download and (each is not roster or roster_file)
            remember(opened.state, each, download.id if download and is_given_with_it else "")
        opened.save()
        if executor is None:
            executor = ThreadPoolExecutor(jobs)
            stack.callback(executor.shutdown, wait=False, cancel_futures=True)
            stack.callback(LAUNCHER.stop)
        if download:
            _add_chapters(opened, download, named)
        private = filter(None, (course, submissions, notebook_root() / "solutions"))
        hidden = [str(path.resolve()) for path in private]
        conditions = grading_seed(course), limits, hidden
        batch = Batch(opened.ledger, opened.masters, *conditions, executor, window=2 * jobs)
        batch.allows_no_isolation = no_isolation
        if download:
            _admit(opened, download, batch)
        ran = batch.ran
        out_of_date = batch.out_of_date(named.chapters if named else opened.masters)
        _show_progress(batch.run_again(out_of_date), "Grading again", len(out_of_date))
        is_a_list_given = bool(roster_file or lms_file)
        about_groups = _settle_groups(opened, lists, is_a_list_given, download, named, regroup)
        people = identify_people(opened, lists)
        class_grades = update_grades(opened, people)
        summary = _intake_summary(opened, download, class_grades.grades, ran) if download else []
        if again := batch.ran - ran:
            summary.append(
                f"Ran {again} earlier hand-ins again: their tests or the course's checks had "
                "changed, or they had not run."
            )
        summary += about_groups
        summary += [f"NOT ISOLATED, as you asked: {gap}." for gap in sorted(batch.not_isolated)]
        return export_results(
            opened, people, class_grades, roster, summary, sheet, named, overwrite
        )


def _admit(course: Course, download: Download, batch: Batch) -> None:
    forget_removals(course.gradebook, course.layouts)
    _show_progress(batch.admit(download.files_to_grade), "Grading", len(download.files_to_grade))


def _show_progress(steps: Iterator[None], title: str, count: int) -> None:
    """Take the steps. The bar appears only on a terminal."""
    for _ in tqdm(steps, title, count, unit=" files", disable=None if count else True):
        pass


def _settle_groups(
    course: Course,
    lists: list[ClassList],
    is_a_list_given: bool,
    download: Download | None,
    named: Assignment | None,
    regroup: bool,
) -> list[str]:
    """Give members to the submissions of the assignments that this run is about."""
    has_groups = any(attempt.group for attempt in course.ledger.attempts())
    if not (has_groups or course.state.groups or any(each.groups() for each in lists)):
        return []
    if named:
        chapters = named.chapters
    elif download:
        chapters = sorted(
            {submitted.attempt.chapter for submitted in download.files_to_grade} - {""}
        )
    else:
        chapters = list(course.masters)
    assignments = {each.name: each for each in map(course.settings.assignment_of, chapters)}
    grouping = Grouping(list(course.ledger.attempts()), course.state, course.settings, lists)
    summary: list[str] = []
    for assignment in assignments.values():
        changes = grouping.assign(
            assignment,
            is_certain=bool(named or download),
            is_a_list_given=is_a_list_given,
            regroup=regroup,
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


def _known(course: Course, known: Known) -> Known:
    attempts = [attempt for attempt in course.ledger.attempts() if attempt.downloads]
    settled = [attempt for attempt in attempts if not attempt.is_provisional]
    inherited = [a for a in course.ledger.attempts() if not a.downloads]
    submitters: list[Identity] = [attempt.submitter for attempt in settled]
    # Format 1 knew a Blackboard title for sure only if two students' files shared it.
    titles = Counter(a.file.rpartition(f"_{a.submitter.label}_")[0] for a in inherited)
    return replace(
        known,
        people=[*submitters, *course.state.lms_rows, *known.people],
        files=[(attempt.submitter, attempt.file) for attempt in settled],
        titles=[
            *(text for each in course.settings.declared for text in (each.name, each.column)),
            *(title.rpartition("/")[2] for title, count in titles.items() if count > 1),
        ],
    )


def _wanted(course: Course, assignment: Assignment | None) -> Expectations:
    has_released = course.state.has_released
    handed_out = course.handed_out if has_released else []
    others = list(course.chapters.others())
    return Expectations(
        course.masters, others, assignment, handed_out, has_released, settings=course.settings
    )


def _add_chapters(course: Course, download: Download, named: Assignment | None) -> None:
    """Give the gradebook each chapter that has been worked, whether or not it was handed out."""
    chapters = {submitted.attempt.chapter for submitted in download.files_to_grade} - {""}
    set_by_name = named.chapters if named else []
    if chapters - {*course.masters} or {*set_by_name} - {*course.handed_out}:
        course.load(chapters, handing_out=set_by_name)
        if not course.state.has_released:
            write_handouts(course)


def _intake_summary(course: Course, download: Download, grades: list[Grade], ran: int) -> list[str]:
    """List the files that do not count, and say what the download was."""
    counting = {
        attempt.id: each.attempt for each in grades for attempt in each.attempts if each.attempt
    }
    older = []
    for attempt in (
        submitted.attempt
        for submitted in download.files_to_grade
        if not submitted.attempt.unreadable_reason
    ):
        other = counting.get(attempt.id)
        if other is None:
            download.not_graded.append((attempt.file, "it is under [ignore] in course.toml"))
        elif other.id != attempt.id and other.work_id != attempt.work_id:
            is_blank = attempt.summary and attempt.summary.is_blank
            if is_blank:
                reason = f"it is blank, and {other.file} is not"
            elif download.id in other.downloads and other.time == attempt.time:
                reason = f"another copy came with it, and was graded: {other.file}"
            else:
                reason = f"{other.file} is newer"
            download.not_graded.append((attempt.file, reason))
            older += [attempt.submitter.label] * (
                not is_blank and download.id not in other.downloads
            )
    listed = [
        [escape_formula(file), escape_formula(reason)]
        for file, reason in sorted(download.not_graded)
    ]
    write_csv(course.folder / NOT_GRADED, [["file", "reason"], *listed])
    submitters = len({submitted.attempt.submitter.ref for submitted in download.files_to_grade})
    summary = [
        f"Ran {ran} of {len(download.files_to_grade)} submissions; the rest were unchanged or unreadable. "
        f"Files not graded: {len(listed)}, listed in {NOT_GRADED}.",
        f"Read the download as {download.system}, with {submitters} sender{'s' * (submitters != 1)}. "
        f"Its id is {download.id}.",
    ]
    if older:
        summary.append(
            f"Newer work has been graded already, and stays: {list_some(sorted({*older}))}."
        )
    if download.off_topic:
        summary.append(
            f"Handed in only chapters that do not count here: {list_some(download.off_topic)}."
        )
    return summary
