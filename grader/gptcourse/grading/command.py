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
from gptcourse.grading.common.csv_files import as_text, write_sheet
from gptcourse.grading.config import Assignment, read_settings
from gptcourse.grading.course import Course, has_records, is_course, open_course
from gptcourse.grading.export.results import Export
from gptcourse.grading.export.tables import NOT_GRADED
from gptcourse.grading.formgrader.gradebook import Changes
from gptcourse.grading.grades import KEPT_ROSTER, derive, people_of
from gptcourse.grading.handouts import write_handouts
from gptcourse.grading.ledger.records import Identity
from gptcourse.grading.lms.class_lists import class_list_in, read_class_list
from gptcourse.grading.lms.system import Known
from gptcourse.grading.nbgrader_config import grading_seed
from gptcourse.grading.scoring.grade import Standing
from gptcourse.grading.students.class_list import ClassList, remember
from gptcourse.grading.students.groups import Grouping, require_groups
from gptcourse.grading.submissions.batch import Batch
from gptcourse.grading.submissions.download import Intake, Wanted, download_files, take_in
from gptcourse.notebook.locations import chapter_names, notebook_root
from gptcourse.sandbox.isolation import require_isolation
from gptcourse.sandbox.job import Limits
from gptcourse.sandbox.launching import LAUNCHER
from gptcourse.wording import some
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
    intake = None
    if submissions and not is_course(course):
        intake = take_in(submissions, files, known, Wanted(assignment=named, settings=settings))
    with open_course(course, settings) as opened, ExitStack() as stack:
        if submissions and not intake:
            intake = take_in(submissions, files, _known(opened, known), _wanted(opened, named))
        if roster_file and roster_file != kept_roster:
            write_whole(kept_roster, roster_file.read_bytes())
        for each in reversed(lists):
            is_given_with_it = intake and (each is not roster or roster_file)
            remember(opened.memory, each, intake.id if intake and is_given_with_it else "")
        opened.save()
        if executor is None:
            executor = ThreadPoolExecutor(jobs)
            stack.callback(executor.shutdown, wait=False, cancel_futures=True)
            stack.callback(LAUNCHER.stop)
        if intake:
            _add_chapters(opened, intake, named)
        private = filter(None, (course, submissions, notebook_root() / "solutions"))
        hidden = [str(path.resolve()) for path in private]
        conditions = grading_seed(course), limits, hidden
        batch = Batch(opened.ledger, opened.masters, *conditions, executor, window=2 * jobs)
        batch.allows_no_isolation = no_isolation
        if intake:
            _admit(opened, intake, batch)
        ran = batch.ran
        out_of_date = batch.out_of_date(named.chapters if named else opened.masters)
        _show_progress(batch.run_again(out_of_date), "Grading again", len(out_of_date))
        is_a_list_given = bool(roster_file or lms_file)
        about_groups = _settle_groups(opened, lists, is_a_list_given, intake, named, regroup)
        people = people_of(opened, lists)
        grades = derive(opened, people)
        summary = _intake_summary(opened, intake, grades.standings, ran) if intake else []
        if again := batch.ran - ran:
            summary.append(
                f"Ran {again} earlier hand-ins again: their tests or the course's checks had "
                "changed, or they had not run."
            )
        summary += about_groups
        summary += [f"NOT ISOLATED, as you asked: {gap}." for gap in sorted(batch.not_isolated)]
        return Export(opened, people, grades, roster, summary).write(sheet, named, overwrite)


def _admit(course: Course, intake: Intake, batch: Batch) -> None:
    _forget_removals(course)
    _show_progress(batch.admit(intake.handins), "Grading", len(intake.handins))


def _show_progress(steps: Iterator[None], title: str, count: int) -> None:
    """Take the steps. The bar appears only on a terminal."""
    for _ in tqdm(steps, title, count, unit=" files", disable=None if count else True):
        pass


def _settle_groups(
    course: Course,
    lists: list[ClassList],
    is_a_list_given: bool,
    intake: Intake | None,
    named: Assignment | None,
    regroup: bool,
) -> list[str]:
    """Give members to the submissions of the assignments that this run is about."""
    has_groups = any(attempt.group for attempt in course.ledger.attempts())
    if not (has_groups or course.memory.groups or any(each.groups() for each in lists)):
        return []
    if named:
        chapters = named.chapters
    elif intake:
        chapters = sorted({handin.attempt.chapter for handin in intake.handins} - {""})
    else:
        chapters = list(course.masters)
    assignments = {each.name: each for each in map(course.settings.assignment_of, chapters)}
    grouping = Grouping(
        course.ledger,
        course.memory,
        course.settings,
        course.save,
        course.warn,
        lists,
        is_a_list_given,
    )
    said: list[str] = []
    for assignment in assignments.values():
        said += grouping.apply(assignment, is_certain=bool(named or intake), regroup=regroup)
    return said


def _known(course: Course, known: Known) -> Known:
    attempts = [attempt for attempt in course.ledger.attempts() if attempt.downloads]
    settled = [attempt for attempt in attempts if not attempt.is_provisional]
    inherited = [a for a in course.ledger.attempts() if not a.downloads]
    senders: list[Identity] = [attempt.sender for attempt in settled]
    # Format 1 knew a Blackboard title for sure only if two students' files shared it.
    titles = Counter(a.file.rpartition(f"_{a.sender.label}_")[0] for a in inherited)
    return replace(
        known,
        people=[*senders, *course.memory.listed, *known.people],
        files=[(attempt.sender, attempt.file) for attempt in settled],
        titles=[
            *(text for each in course.settings.declared for text in (each.name, each.column)),
            *(title.rpartition("/")[2] for title, count in titles.items() if count > 1),
        ],
    )


def _wanted(course: Course, assignment: Assignment | None) -> Wanted:
    has_released = course.memory.has_released
    handed_out = course.handed_out if has_released else []
    others = list(course.chapters.others())
    return Wanted(
        course.masters, others, assignment, handed_out, has_released, settings=course.settings
    )


def _add_chapters(course: Course, intake: Intake, named: Assignment | None) -> None:
    """Give the gradebook each chapter that has been worked, whether or not it was handed out."""
    chapters = {handin.attempt.chapter for handin in intake.handins} - {""}
    set_by_name = named.chapters if named else []
    if chapters - {*course.masters} or {*set_by_name} - {*course.handed_out}:
        course.load(chapters, handing_out=set_by_name)
        if not course.memory.has_released:
            write_handouts(course)


def _forget_removals(course: Course) -> None:
    """They are in the ledger now. Were they noticed again, a new hand-in would be removed too."""
    contents, changes = course.gradebook.contents(course.layouts), Changes()
    for student, chapter in contents.shown:
        is_there = (student, chapter) in contents.slots if chapter else student in contents.students
        if not is_there:
            changes.show(student, chapter, None)
    course.gradebook.apply(changes)


def _intake_summary(
    course: Course, intake: Intake, standings: list[Standing], ran: int
) -> list[str]:
    """List the files that do not count, and say what the download was."""
    counting = {
        attempt.id: each.attempt for each in standings for attempt in each.attempts if each.attempt
    }
    older = []
    for attempt in (handin.attempt for handin in intake.handins if not handin.attempt.unreadable):
        other = counting.get(attempt.id)
        if other is None:
            intake.not_graded.append((attempt.file, "it is under [ignore] in course.toml"))
        elif other.id != attempt.id and other.work != attempt.work:
            is_blank = attempt.reading and attempt.reading.is_blank
            if is_blank:
                reason = f"it is blank, and {other.file} is not"
            elif intake.id in other.downloads and other.time == attempt.time:
                reason = f"another copy came with it, and was graded: {other.file}"
            else:
                reason = f"{other.file} is newer"
            intake.not_graded.append((attempt.file, reason))
            older += [attempt.sender.label] * (not is_blank and intake.id not in other.downloads)
    listed = [[as_text(file), as_text(reason)] for file, reason in sorted(intake.not_graded)]
    write_sheet(course.folder / NOT_GRADED, [["file", "reason"], *listed])
    senders = len({handin.attempt.sender.ref for handin in intake.handins})
    summary = [
        f"Ran {ran} of {len(intake.handins)} submissions; the rest were unchanged or unreadable. "
        f"Files not graded: {len(listed)}, listed in {NOT_GRADED}.",
        f"Read the download as {intake.system}, with {senders} sender{'s' * (senders != 1)}. "
        f"Its id is {intake.id}.",
    ]
    if older:
        summary.append(f"Newer work has been graded already, and stays: {some(sorted({*older}))}.")
    if intake.off_topic:
        summary.append(f"Handed in only chapters that do not count here: {some(intake.off_topic)}.")
    return summary
