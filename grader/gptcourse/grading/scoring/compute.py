"""Every grade, computed from the ledger's facts and today's points. Nothing here is stored."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import timedelta

from gptcourse.grading.common.csv_files import format_number
from gptcourse.grading.config import SETTINGS, Settings, toml_string
from gptcourse.grading.ledger.records import Attempt, CourseState, Entry, Flag
from gptcourse.grading.scoring import credit
from gptcourse.grading.scoring.attempts import (
    Choice,
    came_together,
    choose,
    is_ignored,
    outcome,
    to_ignore,
)
from gptcourse.grading.scoring.grade import ClassGrades, Grade, QuestionScore
from gptcourse.grading.scoring.history import Records, find_entries
from gptcourse.grading.scoring.lateness import Clock
from gptcourse.grading.scoring.layout import ChapterLayout, Question
from gptcourse.grading.scoring.moodle_times import datings, worksheet_rows
from gptcourse.grading.students.people import People, Person
from gptcourse.notebook.master import Master

IN_FORMGRADER = "mark it again, in a new sheet or in formgrader, or there press Resolve"
REWORDED = Flag(
    "the written answer is to an earlier wording of the question",
    "mark it as asked",
    is_public=True,
)
BY_HAND_AGAIN = "in formgrader, mark it again, clear the mark, or press Resolve to keep it"
ASK_AGAIN = (
    "ask the student for the .ipynb file. Put it in a folder `emailed/{submitter}/`, and grade the "
    "folder `emailed` as you would a download"
)


@dataclass(frozen=True)
class Context:
    """What a grade depends on besides one person's own attempts and marks."""

    people: People
    clock: Clock
    extensions: dict[tuple[Person, str], float]  # The days in course.toml, by person and chapter.
    statuses: dict[str, str]  # Moodle's, by a worksheet's row.


def compute_grades(
    records: Records,
    people: People,
    layouts: dict[str, ChapterLayout],
    settings: Settings,
    state: CourseState,
    masters: dict[str, Master],
) -> ClassGrades:
    attempts: dict[Person, dict[str, list[Attempt]]] = defaultdict(lambda: defaultdict(list))
    removed = set()
    for record in records.values():
        for attempt in record.attempts:
            for person in people.credited_with(attempt):
                if not person.refs.isdisjoint(record.removed_refs):
                    removed.add(person)
                elif not is_ignored(attempt, settings):
                    attempts[person][attempt.chapter].append(attempt)
    extensions, problems = _declared_extensions(people, settings)
    everything = [attempt for record in records.values() for attempt in record.attempts]
    clock = Clock(everything, datings(everything, people, state.worksheet_times), settings)
    context = Context(people, clock, extensions, state.worksheet_statuses)
    grades = []
    for person, chapters in attempts.items():
        for chapter, own in chapters.items():
            grade = Grade(person, chapter, layouts.get(chapter), attempts=own)
            if chapter or not _is_made_good(own, chapters):
                _fill_in(grade, find_entries(records, person, chapter, own), context)
                grades.append(grade)
    return ClassGrades(grades, removed - attempts.keys(), people.problems + problems)


def _declared_extensions(
    people: People, settings: Settings
) -> tuple[dict[tuple[Person, str], float], list[str]]:
    found: dict[tuple[Person, str], float] = {}
    problems = []
    for assignment in settings.declared:
        for student, days in assignment.extensions.items():
            if len(meant := people.find_by_name(student)) == 1:
                found |= {(meant[0], chapter): days for chapter in assignment.chapters}
            else:
                fits = ", ".join(person.label for person in meant) or "nobody yet"
                problems.append(
                    f"The extension for {toml_string(student)} in {SETTINGS} fits {fits}."
                )
    return found, problems


def _is_made_good(unknown: list[Attempt], chapters: dict[str, list[Attempt]]) -> bool:
    """Whether notebooks have come for what unreadable files of no known chapter stood in for."""
    readable = {c for c, attempts in chapters.items() if any(a.summary for a in attempts)}
    return all(readable & {*a.chapters} if a.chapters else readable for a in unknown)


def _latest(entries: list[Entry], person: Person) -> Entry | None:
    """A person's own latest entry. A group's member who has none follows the first one marked."""
    own = [entry for entry in entries if not person.refs.isdisjoint(entry.student_refs)]
    followed = [entry for entry in entries if {*entry.student_refs} & {*entries[0].student_refs}]
    return next(reversed(own or followed), None)


def _fill_in(grade: Grade, entries: list[Entry], context: Context) -> None:
    clock, settings = context.clock, context.clock.settings
    choice, layout = choose(grade.attempts, settings), grade.layout
    attempt = grade.attempt = choice.attempt
    marks = _sort_entries(grade, entries)
    extension = _longest_extension(grade, entries, context)
    lateness = grade.lateness = clock.lateness(choice, layout.due if layout else None, extension)
    if not lateness.is_settled:
        grade.share_lost = None
    elif settings.late.share_per_day:
        grade.share_lost = min(1, (lateness.days or 0) * settings.late.share_per_day)
    for question in layout.questions.values() if layout else ():
        grade.question_scores.append(_line(grade, question, marks[question.name], settings.credit))
    if attempt.summary and attempt.result:
        lateness.flags += _moodles_flags(grade, extension, context)
        replacement = _replacement(choice, grade, extension, clock)
        _add_flags(grade, choice, entries, replacement, attempt.handle in settings.checked)
        if attempt.summary.is_blank:
            grade.remark("nothing was attempted", is_public=True)
        notes = attempt.notes + attempt.summary.notes + attempt.result.notes
        grade.repairs = list(dict.fromkeys(notes))
    else:
        grade.remarks, grade.flags = choice.notes or attempt.notes, []
        submitter = attempt.group or grade.person.id
        grade.next_steps = [ASK_AGAIN.format(submitter=submitter), choice.fix]


def _longest_extension(grade: Grade, entries: list[Entry], context: Context) -> timedelta:
    """A group hands in one file, so an extension for any member covers them all."""
    assert grade.attempt
    granted = [entry for entry in entries if entry.kind == "extension"]
    lengths = []
    for member in context.people.credited_with(grade.attempt):
        lengths.append(timedelta(days=context.extensions.get((member, grade.chapter), 0)))
        if in_nbgrader := _latest(granted, member):
            lengths.append(timedelta(seconds=in_nbgrader.value or 0))
    return max(lengths)


def _moodles_flags(grade: Grade, extension: timedelta, context: Context) -> list[Flag]:
    """For what the Status column of Moodle's worksheet says of this submission."""
    attempt, lateness = grade.attempt, grade.lateness
    assert attempt
    if attempt.submitter.source != "moodle":
        return []
    rows = worksheet_rows([attempt], context.people)
    said = " ".join(context.statuses.get(row, "") for row in rows)
    is_penalised = lateness.is_late and bool(context.clock.settings.late.share_per_day)
    flags = []
    if "draft" in said:
        text = "Moodle says that it is a draft, which the student has not submitted"
        flags.append(
            Flag(text, f"if it is not to count, {to_ignore(attempt.handle)}", holds_grade=True)
        )
    if lateness.is_late and not extension and ("extension" in said or "unknown" in said):
        if "extension" in said:
            text = "Moodle says that an extension was granted, and the course does not have it"
        else:
            text = "its status in Moodle could not be read, and may be that of an extension"
        name = context.clock.settings.assignment_of(grade.chapter).name
        fix = (
            f"give its days under [assignments.{toml_string(name)}] in {SETTINGS}, as in "
            f"`extensions = {{ {toml_string(grade.person.label)} = 2 }}`"
        )
        flags.append(Flag(text, fix, holds_grade=is_penalised))
    return flags


def _sort_entries(grade: Grade, entries: list[Entry]) -> dict[str, list[Entry]]:
    """Take the comments and the extension, and return the marks, by cell."""
    by_kind: dict[str, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in entries:
        by_kind[entry.kind][entry.cell].append(entry)
    for cell, comments in by_kind["comment"].items():
        if (comment := _latest(comments, grade.person)) and comment.text:
            grade.comments[cell] = comment.text
    if extension := _latest(by_kind["extension"][""], grade.person):
        grade.extension = extension.value
    grade.last_marked_at = max(
        (entry.clock for entry in entries if entry.kind == "mark"), default=0
    )
    return by_kind["mark"]


def _add_flags(
    grade: Grade,
    choice: Choice,
    entries: list[Entry],
    replacement: Flag | None,
    is_checked: bool,
) -> None:
    """A flag that a person has taken off, or has answered by marking, is only a remark."""
    attempt, copies = choice.attempt, {copy.id for copy in choice.copies}
    assert attempt.summary and attempt.result
    marked = {e.cell for e in entries if e.kind == "mark" and e.attempt_id in copies}
    looked_at = {e.text for e in entries if e.kind == "looked" and e.attempt_id in copies}
    grade.is_dismissed = lambda flag: is_checked or flag.text in looked_at
    flags = [*attempt.flags, *choice.flags]
    flags += [Flag(text, is_public=True) for text in attempt.summary.flags + attempt.result.flags]
    flags += [Flag(text) for text in attempt.result.private_flags]
    is_settled = dict.fromkeys([*flags, *grade.lateness.flags], False)
    if fault := attempt.result.fault:
        text = f"some tests have no score yet, through no fault of the work: {fault}"
        fix = "run `grade` again, or mark them by hand"
        if any(x.score is None and not x.question.is_manual for x in grade.question_scores):
            grade.flags.append(Flag(text, fix, holds_grade=True, needs_a_fix=True))
    left_out = {path for each in choice.earlier for path in each.modules} - attempt.modules.keys()
    if left_out and not all(verdict.passed for verdict in attempt.result.verdicts.values()):
        text = f"an earlier hand-in came with {', '.join(sorted(left_out))}, and this one did not"
        fix = "if it still needs that, grade the notebook and the file together, as emailed work"
        is_settled[Flag(text, fix, holds_grade=True, is_public=True)] = False
    if attempt.summary.reworded:
        is_settled[REWORDED] = marked >= {*attempt.summary.reworded}
    unseen = [x for x in grade.question_scores if x.question.is_manual and x.auto_score == 0]
    if attempt.documents and unseen:
        text = f"the notebook has no written answer, but {', '.join(attempt.documents)} may"
        flag = Flag(text, "look there, and mark it in formgrader", holds_grade=True)
        is_settled[flag] = all(line.manual_score is not None for line in unseen)
    for line in grade.question_scores:
        if line.is_credit_in_doubt and line.manual_score is None:
            text = f"{line.question.name} has part marks for a mistake that may not be its only one"
            flag = Flag(text, "look at it in formgrader, and mark it by hand if need be")
            is_settled[flag] = False
    if replacement and not choice.flags:
        is_settled[replacement] = bool(marked)
    for flag, by_marking in is_settled.items():
        if not flag.needs_a_fix and (by_marking or grade.is_dismissed(flag)):
            grade.remark(flag.text, flag.is_public)
        else:
            grade.flags.append(flag)


def _replacement(choice: Choice, grade: Grade, extension: timedelta, clock: Clock) -> Flag | None:
    """With no assignment named, a resubmission cannot be told from next week's hand-in."""
    attempt, due = choice.attempt, grade.layout.due if grade.layout else None
    is_named = any(name for copy in choice.copies for name in copy.downloads.values())
    if is_named or not choice.earlier:
        return None
    before = choice.earlier[-1]
    was_late = clock.lateness(Choice(before), due, extension).is_late
    is_same = outcome(before, clock.settings) == outcome(attempt, clock.settings)
    is_same &= was_late == grade.lateness.is_late
    if is_same or any(came_together(before, copy) for copy in choice.copies):
        return None
    was_named = any(name for each in choice.earlier for name in each.downloads.values())
    download = min(attempt.downloads, default=attempt.handle)
    return Flag(
        f"the grade has changed: {attempt.file} replaced an earlier hand-in",
        f"if that download was another week's, {to_ignore(download)}, which sets all of it aside, "
        "and grade it again with --assignment",
        holds_grade=was_named
        or not attempt.chapters,  # With no chapters, others came along with it.
    )


def _line(
    grade: Grade, question: Question, marks: list[Entry], policy: credit.Credit
) -> QuestionScore:
    attempt, line, name = grade.attempt, QuestionScore(question), question.name
    assert attempt
    if attempt.summary and question.is_manual:
        line.auto_score = None if question.is_task or name in attempt.summary.written_answers else 0
    elif attempt.result and (verdict := attempt.result.verdicts.get(name)):
        line.auto_score = credit.earned(verdict, question.points, policy)
        line.partial_credit_share = 0 if verdict.passed else credit.share(verdict, policy)
        line.is_credit_in_doubt = credit.is_in_doubt(verdict, policy)
        if (verdict.points or 0) > question.points > 0 and not marks:
            text = f"the test {name} gave {format_number(verdict.points)} of {format_number(question.points)} points"
            fix = "mend the test or its points, or mark it by hand"
            grade.flags.append(Flag(text, fix, needs_a_fix=True))
    for_this_answer = [mark for mark in marks if mark.answer_id == attempt.answer_id(name)]
    mark = _latest(for_this_answer or marks, grade.person)
    if mark is None or (mark.value is None and not mark.extra):
        return line
    line.extra_credit = mark.extra
    what = "the written answer" if question.is_manual else f"the answer to {name}"
    given = f"{what} was marked {format_number(mark.value)} of {format_number(mark.points)}"
    if mark.value is not None and (mark.points or not question.points):
        share = min(max(mark.value / (mark.points or 1), 0), 1)
        is_as_given = mark.points == question.points and 0 <= mark.value <= mark.points
        line.manual_score = mark.value if is_as_given else round(share * question.points, 6)
        if not is_as_given:
            now = f"{format_number(line.manual_score)} of {format_number(question.points)}"
            grade.remark(f"{given}, which counts as {now}", is_public=True)
    if not for_this_answer and attempt.summary:
        line.is_stale = True
        texts = (
            a.summary.written_answers.get(name, "")
            for a in grade.attempts
            if a.summary and a.answer_id(name) == mark.answer_id
        )
        line.marked_text = next(texts, "")
        text = f"{what} has changed since it was marked"
        fix = IN_FORMGRADER if question.is_manual else BY_HAND_AGAIN
        flag = Flag(text, fix, holds_grade=True, needs_a_fix=True, is_public=True)
        grade.flags.append(flag)
    elif mark.other_points is not None:
        line.is_stale = True
        text = f"{given}, or of {format_number(mark.other_points)}: the points changed at about that time"
        grade.flags.append(Flag(text, IN_FORMGRADER, holds_grade=True, needs_a_fix=True))
    return line
