"""Warnings about the course or the class as a whole, for the summary and the report.

A warning about one grade is a `Flag`, and comes from scoring/. To add a notice, write a function
that yields its sentences, and list it in `find_notices`.
"""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.names import normalize_name
from gptcourse.grading.config import EARN_NOTHING, SETTINGS, line_to_add, toml_string
from gptcourse.grading.course import Course
from gptcourse.grading.gradescope.packing import find_zips_with_old_credit
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.lateness import WIDEST_OFFSET
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People, Person, explain_missing_row
from gptcourse.grading.submissions.batch import checker_version
from gptcourse.notebook.master import tests_in
from gptcourse.wording import list_some
from gptref import CourseError


def find_notices(
    course: Course, people: People, grades: list[Grade], roster: ClassList | None
) -> list[str]:
    """Return every warning that applies, each as one or two whole sentences."""
    return [
        *_check_ledger(course),
        *_check_unreleased_edits(course),
        *_check_autograders(course),
        *_check_ids_in_settings(course),
        *_check_causes_in_settings(course),
        *_check_accepted_submissions(course, grades),
        *_check_checker_versions(grades),
        *_check_identities(people, grades, roster),
        *_check_undeclared_group_work(course, grades),
        *_check_marks_within_groups(grades),
        *_check_unknown_times(grades),
        *_check_time_zone(course, grades),
    ]


def _check_ledger(course: Course) -> Iterator[str]:
    """Warn of files in records/ that could not be used."""
    for path in course.ledger.damaged:
        yield f"{path} is damaged, and left out. Restore it, or grade its download again."
    for path in course.ledger.strays:
        yield f"{path} does not belong in records/, and was not read. Move it out of there."
    yield from course.ledger.warnings


def _check_unreleased_edits(course: Course) -> Iterator[str]:
    """Warn of source notebooks that are not what the grades go by."""
    last_release = "The grades go by the edition that was last released."
    for chapter in course.layouts:
        if chapter in course.chapters.fallen_back:
            yield f"{course.chapters.fallen_back[chapter]} {last_release}"
            continue
        try:
            is_edited = _has_unreleased_edits(course, chapter)
        except CourseError as error:
            yield f"{error.message} {last_release}"
            continue
        if is_edited:
            source = course.chapters.source(chapter)
            command = f"release --chapters {chapter[:2]}"
            yield f"Your edits to {source} do not count until you run `{command}`."


def _has_unreleased_edits(course: Course, chapter: str) -> bool:
    """Return whether a chapter's source has changed since it was released."""
    chapters = course.chapters
    source = chapters.source(chapter)
    if not source.exists():
        return False
    is_newer = source.stat().st_mtime > chapters.released(chapter).stat().st_mtime
    # An older copy of the gradebook brings older hidden tests, whatever the files' times.
    master = course.masters[chapter]
    has_other_tests = tests_in(master.solved[-1]) != master.tests
    # The full comparison is slow, so it is made only on one of those signs.
    return (is_newer or has_other_tests) and chapters.is_edited(chapter, course.layouts[chapter])


def _check_autograders(course: Course) -> Iterator[str]:
    """Warn of zips for Gradescope that would give other marks than `grade` does."""
    for path in find_zips_with_old_credit(course.folder):
        yield f"{path} gives other credit than {SETTINGS} now does. Run `release` to refresh it."


def _check_ids_in_settings(course: Course) -> Iterator[str]:
    """Warn of ids under [ignore], [checked] and [handed_in] that name nothing, as after a typo."""
    settings = course.settings
    unknown = {*settings.ignore, *settings.checked, *settings.handed_in}
    if not unknown:
        return
    for attempt in course.ledger.attempts():
        unknown -= {attempt.handle, *attempt.downloads}
    if unknown:
        yield (
            f"{SETTINGS} has lines for {list_some(sorted(unknown))}, but no submission or download "
            "has that id."
        )


def _check_causes_in_settings(course: Course) -> Iterator[str]:
    """Warn of causes under [credit] that are in no verdict and not in the catalogue."""
    known = set(EARN_NOTHING)
    for attempt in course.ledger.attempts():
        if attempt.result:
            for verdict in attempt.result.verdicts.values():
                known.update(verdict.causes)
    unknown = course.settings.credit.causes.keys() - known
    if not unknown:
        return

    from gptcheck.topics import MISTAKES  # It loads torch and every chapter's checks.

    known.update(mistake.id for mistake in MISTAKES)
    for cause in sorted(unknown - known):
        warning = f"{SETTINGS} gives credit for {toml_string(cause)}, which is not a known cause."
        if similar := get_close_matches(cause, known, n=1):
            warning += f" Is it {toml_string(similar[0])}?"
        yield warning


def _check_accepted_submissions(course: Course, grades: list[Grade]) -> Iterator[str]:
    """Warn of lines under [checked] that cannot do what the instructor must have hoped."""
    for grade in grades:
        if not grade.attempt or grade.attempt.handle not in course.settings.checked:
            continue
        flags_to_fix = [flag for flag in grade.flags if flag.needs_a_fix]
        if grade.status == "unreadable":
            reason = "the file cannot be read, so there is no grade to accept"
        elif flags_to_fix:
            reason = flags_to_fix[0].text
        else:
            continue
        yield (
            f"The line under [checked] in {SETTINGS} does not settle {grade.person.label}'s "
            f"{grade.chapter or 'submission'}: {reason}. The report says what would."
        )


def _check_checker_versions(grades: list[Grade]) -> Iterator[str]:
    """Warn of chapters whose students were not all graded by one version of the checks.

    `grade` runs old work again after an update, but that can be cut short, or lack a notebook.
    """
    versions_by_chapter: dict[str, dict[str, str]] = defaultdict(dict)
    for grade in grades:
        if grade.attempt and grade.attempt.result:
            versions_by_chapter[grade.chapter][grade.person.label] = grade.attempt.checker_version
    for chapter, versions in versions_by_chapter.items():
        if len(set(versions.values())) > 1:
            behind = [label for label, version in versions.items() if version != checker_version()]
            yield (
                f"{chapter} has been graded by two versions of the checks, and these have an older "
                f"one: {list_some(sorted(behind))}. Run `grade`. If this stays, grade their "
                "download again."
            )


def _check_identities(
    people: People, grades: list[Grade], roster: ClassList | None
) -> Iterator[str]:
    """Warn of submitters who are not on the roster, and of namesakes who may be one person."""
    enrolled = {people.person_for(identity) for identity in roster.people} if roster else set()
    submitters = dict.fromkeys(grade.person for grade in grades if grade.attempt)
    namesakes = defaultdict(list)
    for person in submitters:
        if roster and person not in enrolled:
            yield f"Not found on the roster: {person.label} {explain_missing_row(person)}."
        elif any(other in submitters for other in person.may_be):
            namesakes[normalize_name(person.name or person.label)].append(person.label)
    for labels in namesakes.values():
        fix = line_to_add("same", labels[-1], toml_string("THE OTHER NAME"))
        yield (
            f"Some of {list_some(labels)} may be one person, and all are kept apart. In Moodle, "
            f"giving each week's worksheet settles it. Otherwise {fix}."
        )


def _check_undeclared_group_work(course: Course, grades: list[Grade]) -> Iterator[str]:
    """Warn of assignments that look like group work, since no group has two who submitted.

    A roster's groups may be tutorial groups. So work in one member's name is that member's alone,
    until the instructor says otherwise.
    """
    # Both are by the names of an assignment and of a group.
    members: dict[tuple[str, str], set[Person]] = defaultdict(set)
    submitters: dict[tuple[str, str], set[Person]] = defaultdict(set)
    for grade in grades:
        if grade.attempt and grade.attempt.members:  # It counts as a group's already.
            continue
        for group in grade.person.groups:
            assignment = course.settings.assignment_of(grade.chapter).name
            members[assignment, group].add(grade.person)
            if grade.attempt:
                submitters[assignment, group].add(grade.person)

    groups_with_one_submitter = defaultdict(list)  # By assignment.
    individual_assignments = set()
    for assignment, group in members:
        submitter_count = len(submitters[assignment, group])
        if submitter_count > 1:
            individual_assignments.add(assignment)
        elif submitter_count == 1 and len(members[assignment, group]) > 1:
            groups_with_one_submitter[assignment].append(group)

    for assignment in sorted(groups_with_one_submitter.keys() - individual_assignments):
        groups = list_some(groups_with_one_submitter[assignment])
        yield (
            f"In {groups}, one member handed in {assignment}. If it is group work, put "
            f"`groups = true` under [assignments.{toml_string(assignment)}] in {SETTINGS}."
        )


def _check_marks_within_groups(grades: list[Grade]) -> Iterator[str]:
    """Warn of groups whose members have different marks for one submission.

    A marker who corrects one member's copy may believe that the whole group follows.
    """
    by_attempt = defaultdict(list)
    for grade in grades:
        if grade.attempt and grade.attempt.members:
            by_attempt[grade.attempt.id].append(grade)
    for group_grades in by_attempt.values():
        if len({grade.earned for grade in group_grades}) > 1:
            scores = ", ".join(
                f"{grade.person.label} has {format_number(grade.earned) or 'none'}"
                for grade in group_grades
            )
            yield (
                f"The members of a group have different marks on {group_grades[0].chapter}: "
                f"{scores}. If that is not meant, correct the others' copies in formgrader too."
            )


def _check_unknown_times(grades: list[Grade]) -> Iterator[str]:
    """Warn of work from Moodle that has a due date but no time, unless a flag says so already."""
    students = set()
    for grade in grades:
        lateness = grade.lateness
        is_from_moodle = grade.attempt and grade.attempt.submitter.source == "moodle"
        if is_from_moodle and lateness.due and not lateness.time and not lateness.flags:
            students.add(grade.person.label)
    if students:
        yield (
            "Nothing says when these handed in, so they are not shown as late: "
            f"{list_some(sorted(students))}. Moodle's times come with its worksheet."
        )


def _check_time_zone(course: Course, grades: list[Grade]) -> Iterator[str]:
    """Warn if the course has no time zone, and its zone could decide whether somebody was late."""
    if course.settings.has_zone:
        return
    students = set()
    for grade in grades:
        lateness = grade.lateness
        if lateness.due and lateness.time and abs(lateness.time - lateness.due) <= WIDEST_OFFSET:
            students.add(grade.person.label)
    if students:
        yield (
            "Times were read as UTC, and these handed in close to a due date: "
            f'{list_some(sorted(students))}. Set `time_zone = "..."` in {SETTINGS}.'
        )
