"""Finding which chapters a Moodle grading worksheet is for.

A worksheet is one assignment, with a single column of grades, and does not say which assignment.
But Moodle gives each student a new participant id in each assignment, and that id is both in the
worksheet's row and in the names of the files that they submitted.
"""

from collections import defaultdict

from gptcourse.grading.common.names import normalize
from gptcourse.grading.config import Assignment, Settings, toml_string
from gptcourse.grading.export.lms_file.columns import Target
from gptcourse.grading.ledger.records import Attempt
from gptcourse.grading.lms.system import Sheet
from gptcourse.grading.students.people import People
from gptref import CourseError


def find_worksheet_target(
    sheet: Sheet,
    attempts: list[Attempt],
    people: People,
    requested: Assignment | None,
    settings: Settings,
) -> Target:
    """Return a worksheet's column, for `requested` or else for what its participants submitted."""
    column = sheet.columns()[0]
    if column.refusal:
        raise CourseError(f"The grade in {sheet.path} {column.refusal}: download it again.")

    from_moodle = [attempt for attempt in attempts if attempt.submitter.source == "moodle"]
    matching = _find_matching_attempts(sheet, from_moodle, people)
    if requested:
        _require_same_assignment(sheet, matching, requested)
        return Target(requested.chapters, column)

    submitters = {attempt.submitter.ref for attempt in matching}
    others = [attempt for attempt in from_moodle if attempt.submitter.ref not in submitters]
    if not from_moodle:  # The work came by another way, so all of it may be this worksheet's.
        matching = attempts
    return Target(_infer_chapters(sheet, matching, others, settings), column)


def _find_matching_attempts(
    sheet: Sheet, from_moodle: list[Attempt], people: People
) -> list[Attempt]:
    """Return the attempts that were submitted to the assignment that a worksheet is of."""
    rows = [identity for identity, _ in sheet.people()]
    participants = {(people.person_for(row), row.ids["participant"]) for row in rows}
    refs = {row.ref for row in rows}

    matching = []
    for attempt in from_moodle:
        person = people.by_ref.get(attempt.submitter.ref)
        is_by_a_participant = (person, attempt.submitter.ids["participant"]) in participants
        is_by_their_group = any(member.ref in refs for member in attempt.members)
        if is_by_a_participant or is_by_their_group:
            matching.append(attempt)
    if matching:
        return matching

    # If the groups' members came from the roster, only the groups' names can match.
    groups = {normalize(group) for row in rows for group in row.groups}
    return [attempt for attempt in from_moodle if attempt.group in groups]


def _require_same_assignment(sheet: Sheet, matching: list[Attempt], requested: Assignment) -> None:
    """Raise CourseError if the worksheet's submissions are all of other chapters."""
    chapters: set[str] = set()
    for attempt in matching:
        chapters.update(attempt.chapters or [attempt.chapter])
    chapters.discard("")  # An unreadable file may be of no known chapter.
    if chapters and chapters.isdisjoint(requested.chapters):
        raise CourseError(
            f"{sheet.path} is the worksheet of {', '.join(sorted(chapters))}, not of "
            f"{toml_string(requested.name)}. Download the right one."
        )


def _infer_chapters(
    sheet: Sheet, matching: list[Attempt], others: list[Attempt], settings: Settings
) -> list[str]:
    """Return a worksheet's chapters, or raise CourseError if its submissions leave any doubt.

    `others` are the attempts that came through other assignments in Moodle.
    """
    # Blank chapters often come along in a student's zip, so they count only if there is no other.
    telling = [attempt for attempt in matching if attempt.summary and not attempt.summary.is_blank]
    if not telling:
        telling = [attempt for attempt in matching if attempt.chapter]
    chapters = sorted({attempt.chapter for attempt in telling})
    assignments = {}
    for chapter in chapters:
        assignment = settings.assignment_of(chapter)
        assignments[assignment.name] = assignment

    if len(assignments) == 1:
        [assignment] = assignments.values()
        return assignment.chapters

    # Several undeclared chapters are taken as one assignment if everybody submitted all of them,
    # and none of them was submitted to another assignment, of which it might be a leftover.
    is_any_declared = any(assignment.is_declared for assignment in assignments.values())
    is_any_elsewhere = any(attempt.chapter in chapters for attempt in others)
    if chapters and not is_any_declared and not is_any_elsewhere:
        chapters_by_submitter = defaultdict(set)
        for attempt in telling:
            chapters_by_submitter[attempt.submitter.ref].add(attempt.chapter)
        if all(submitted == set(chapters) for submitted in chapters_by_submitter.values()):
            return chapters

    if chapters:
        reason = f"its participants have handed in {', '.join(chapters)}"
    else:
        reason = "none of its participants has a submission"
    if is_any_declared:
        options = [f"--assignment {toml_string(name)}" for name in assignments]
        fix = f"Export with {' or '.join(options)}"
    else:
        fix = (
            'Declare them with `release --assignment "NAME" --chapters ...`, and export with '
            '`--assignment "NAME"`'
        )
    raise CourseError(f"Cannot tell which chapters {sheet.path} is for: {reason}. {fix}.")
