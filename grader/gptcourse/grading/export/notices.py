"""What an instructor should know about the class as a whole, beyond any one grade."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from gptcheck.topics import MISTAKES
from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.common.names import normalize_name
from gptcourse.grading.config import EARN_NOTHING, SETTINGS, line_to_add, toml_string
from gptcourse.grading.course import Course
from gptcourse.grading.gradescope.packing import with_other_credit
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.scoring.lateness import WIDEST_OFFSET
from gptcourse.grading.students.class_list import ClassList
from gptcourse.grading.students.people import People, explain_missing_row
from gptcourse.grading.submissions.batch import checker_version
from gptcourse.notebook.master import tests_in
from gptcourse.wording import list_some
from gptref import CourseError


def notices(
    course: Course, people: People, grades: list[Grade], roster: ClassList | None
) -> Iterator[str]:
    for path in course.ledger.damaged:
        yield f"{path} is damaged, and left out. Restore it, or grade its download again."
    for path in course.ledger.strays:
        yield f"{path} does not belong in records/, and was not read. Move it out of there."
    yield from course.ledger.warnings
    yield from _edits(course)
    for path in with_other_credit(course.folder):
        yield f"{path} gives other credit than {SETTINGS} now does. Run `release` to refresh it."
    yield from _unused_lines(course)
    yield from _idle_checks(course, grades)
    yield from _two_checkers(grades)
    yield from _who(people, grades, roster)
    yield from _groups(course, grades)
    yield from _split_groups(grades)
    yield from _times(course, grades)


def _edits(course: Course) -> Iterator[str]:
    chapters = course.chapters
    for chapter, layout in course.layouts.items():
        source, released = chapters.source(chapter), chapters.released(chapter)
        try:
            if chapter in chapters.fallen_back:
                raise CourseError(chapters.fallen_back[chapter])
            is_newer = source.exists() and source.stat().st_mtime > released.stat().st_mtime
            # An older copy of the gradebook brings older hidden tests, whatever the files' times.
            master = course.masters[chapter]
            has_other_tests = source.exists() and tests_in(master.solved[-1]) != master.tests
            if (is_newer or has_other_tests) and chapters.is_edited(chapter, layout):
                command = f"release --chapters {chapter[:2]}"
                yield f"Your edits to {source} do not count until you run `{command}`."
        except CourseError as refusal:
            yield f"{refusal.message} The grades go by the edition that was last released."


def _unused_lines(course: Course) -> Iterator[str]:
    settings = course.settings
    ids = {each for a in course.ledger.attempts() for each in (a.handle, *a.downloads)}
    if unknown := sorted({*settings.ignored, *settings.checked, *settings.handed_in} - ids):
        yield f"{SETTINGS} has lines for {list_some(unknown)}, but no hand-in or download has that id."
    results = (attempt.result for attempt in course.ledger.attempts() if attempt.result)
    causes = {c for result in results for v in result.verdicts.values() for c in v.causes}
    causes |= {*EARN_NOTHING, *(mistake.id for mistake in MISTAKES)}
    for cause in sorted(settings.credit.causes.keys() - causes):
        alike = "".join(
            f" Is it {toml_string(each)}?" for each in get_close_matches(cause, causes, 1)
        )
        yield f"{SETTINGS} gives credit for {toml_string(cause)}, which no answer has been told.{alike}"


def _idle_checks(course: Course, grades: list[Grade]) -> Iterator[str]:
    """Lines under [checked] that cannot do what the instructor must have hoped."""
    for each in grades:
        if each.attempt and each.attempt.handle in course.settings.checked:
            if each.status == "unreadable":
                reason = "the file cannot be read, so there is no grade to accept"
            elif remaining := [flag.text for flag in each.flags if flag.needs_a_fix]:
                reason = remaining[0]
            else:
                continue
            yield (
                f"The line under [checked] in {SETTINGS} does not settle {each.person.label}'s "
                f"{each.chapter or 'hand-in'}: {reason}. The report says what would."
            )


def _two_checkers(grades: list[Grade]) -> Iterator[str]:
    """`grade` runs old work again after an update. That can be cut short, or lack a notebook."""
    students: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in grades:
        if each.attempt and each.attempt.result:
            students[each.chapter][each.attempt.checker_version].append(each.person.label)
    for chapter, by_checker in students.items():
        if len(by_checker) > 1:
            by_checker.pop(checker_version(), None)
            labels = sorted(label for each in by_checker.values() for label in each)
            yield (
                f"{chapter} has been graded by two versions of the checks, and these have an older "
                f"one: {list_some(labels)}. Run `grade`. If this stays, grade their download again."
            )


def _who(people: People, grades: list[Grade], roster: ClassList | None) -> Iterator[str]:
    listed = {people.person_for(who) for who in roster.people} if roster else set()
    submitters = dict.fromkeys(each.person for each in grades if each.attempt)
    namesakes: dict[str, list[str]] = defaultdict(list)
    for person in submitters:
        if roster and person not in listed:
            yield f"Not found on the roster: {person.label} {explain_missing_row(person)}."
        elif any(other in submitters for other in person.may_be):
            namesakes[normalize_name(person.name or person.label)].append(person.label)
    for labels in namesakes.values():
        fix = line_to_add("same", labels[-1], toml_string("THE OTHER NAME"))
        yield (
            f"Some of {list_some(labels)} may be one person, and all are kept apart. In Moodle, giving "
            f"each week's worksheet settles it. Otherwise {fix}."
        )


def _groups(course: Course, grades: list[Grade]) -> Iterator[str]:
    """A roster's groups may be tutorial groups, so a hand-in in one name is that person's alone."""
    statuses = defaultdict(set)
    for each in grades:
        if not (each.attempt and each.attempt.members):
            for group in each.person.groups:
                statuses[course.settings.assignment_of(each.chapter).name, group].add(
                    (each.person, bool(each.attempt))
                )
    alone, together = defaultdict(list), set()
    for (name, group), members in statuses.items():
        submitters = {person for person, has_work in members if has_work}
        if len(submitters) == 1 < len({person for person, _ in members}):
            alone[name].append(group)
        elif len(submitters) > 1:
            together.add(name)
    for name in sorted(alone.keys() - together):
        yield (
            f"In {list_some(alone[name])}, one member handed in {name}. If it is group work, put "
            f"`groups = true` under [assignments.{toml_string(name)}] in {SETTINGS}."
        )


def _split_groups(grades: list[Grade]) -> Iterator[str]:
    """A marker who corrects one member's copy may believe that the whole group follows."""
    by_attempt = defaultdict(list)
    for each in grades:
        if each.attempt and each.attempt.members:
            by_attempt[each.attempt.id].append(each)
    for members in by_attempt.values():
        if len({each.earned for each in members}) > 1:
            scores = ", ".join(
                f"{x.person.label} has {format_number(x.earned) or 'none'}" for x in members
            )
            yield (
                f"The members of a group have different marks on {members[0].chapter}: {scores}. "
                "If that is not meant, correct the others' copies in formgrader too."
            )


def _times(course: Course, grades: list[Grade]) -> Iterator[str]:
    undated, close = defaultdict(set), []
    for each in grades:
        due, time = each.lateness.due, each.lateness.time
        if due and time and abs(time - due) <= WIDEST_OFFSET:
            close.append(each.person.label)
        elif due and not time and each.attempt and not each.lateness.flags:
            undated[each.attempt.submitter.source].add(each.person.label)
    if labels := sorted(undated["moodle"]):
        yield (
            f"Nothing says when these handed in, so they are not shown as late: {list_some(labels)}. "
            "Moodle's times come with its worksheet."
        )
    if close and not course.settings.has_zone:
        yield (
            f"Times were read as UTC, and these handed in close to a due date: "
            f'{list_some(sorted({*close}))}. Set `time_zone = "..."` in {SETTINGS}.'
        )
