"""Computing every grade from the ledger's records, today's points and course.toml.

No grade is ever stored. Each run computes them all afresh, so a change of points, of settings or of
who is who applies to all the work that has been graded.
"""

from dataclasses import dataclass, replace
from datetime import timedelta

from gptcourse.grading.config import Settings
from gptcourse.grading.ledger.records import CourseState, Flag
from gptcourse.grading.scoring.extensions import (
    DeclaredExtensions,
    find_extension,
    find_nbgrader_extension,
    resolve_declared_extensions,
)
from gptcourse.grading.scoring.flags.changed_points import find_changed_points, note_changed_points
from gptcourse.grading.scoring.flags.dismissal import Dismissals, find_dismissals
from gptcourse.grading.scoring.flags.ledger_conflicts import (
    find_disputed_marks,
    note_ledger_conflicts,
)
from gptcourse.grading.scoring.flags.moodle_status import flag_moodle_status
from gptcourse.grading.scoring.flags.replacement import flag_replacement
from gptcourse.grading.scoring.flags.similarity import find_similar_answers, note_similarity
from gptcourse.grading.scoring.flags.submission import list_repairs, note_submission
from gptcourse.grading.scoring.flags.unreadable import list_next_steps, note_unreadable
from gptcourse.grading.scoring.grade import ClassGrades, Grade, Lateness, Notes
from gptcourse.grading.scoring.history import (
    History,
    Records,
    collect_histories,
    find_removed_people,
)
from gptcourse.grading.scoring.late_penalty import compute_share_lost
from gptcourse.grading.scoring.lateness import KnownTimes, assess_lateness, collect_known_times
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.grading.scoring.manual_marks import find_comments, find_last_marking_time
from gptcourse.grading.scoring.question_scores import ChapterScores, score_questions
from gptcourse.grading.students.people import People
from gptcourse.notebook.master import Master


@dataclass(frozen=True)
class ClassFacts:
    """What a grade depends on, besides one person's own attempts and marks."""

    people: People
    layouts: dict[str, ChapterLayout]
    settings: Settings
    moodle_statuses: dict[str, str]  # By a worksheet's row.
    known_times: KnownTimes
    extensions: DeclaredExtensions
    # These two come from comparing the answers of the whole class.
    similar_answers: dict[History, list[Flag]]
    changed_points: dict[History, dict[str, Flag]]  # By test.


def compute_grades(
    records: Records,
    people: People,
    layouts: dict[str, ChapterLayout],
    settings: Settings,
    state: CourseState,
    masters: dict[str, Master],
) -> ClassGrades:
    """Return a grade for each person and chapter that has an attempt."""
    histories = collect_histories(records, people, settings)
    facts = ClassFacts(
        people=people,
        layouts=layouts,
        settings=settings,
        moodle_statuses=state.worksheet_statuses,
        known_times=collect_known_times(records, people, settings, state),
        extensions=resolve_declared_extensions(people, settings),
        similar_answers=find_similar_answers(histories, masters),
        changed_points=find_changed_points(histories, masters, state.original_test_points),
    )
    return ClassGrades(
        grades=[_compute_grade(history, facts) for history in histories],
        removed=find_removed_people(records, people, histories),
        problems=people.problems + facts.extensions.problems,
    )


def _compute_grade(history: History, facts: ClassFacts) -> Grade:
    """Apply each rule to one person's chapter, and put the parts together."""
    layout = facts.layouts.get(history.chapter)
    dismissals = find_dismissals(history, facts.settings)

    extension = find_extension(history, facts.extensions, facts.people)
    lateness = _assess_lateness(history, extension, facts)
    share_lost = compute_share_lost(lateness, facts.settings)

    disputed = find_disputed_marks(history, dismissals)
    questions = score_questions(history, layout, facts.settings.credit, disputed)

    notes = _collect_notes(history, questions, lateness, extension, dismissals, facts)
    return Grade(
        person=history.person,
        chapter=history.chapter,
        layout=layout,
        attempt=history.attempt,
        attempts=history.attempts,
        question_scores=questions.scores,
        comments=find_comments(history),
        last_marked_at=find_last_marking_time(history),
        extension=find_nbgrader_extension(history, history.person),
        lateness=lateness,
        share_lost=share_lost,
        flags=notes.flags,
        repairs=list_repairs(history),
        remarks=notes.remarks,
        next_steps=list_next_steps(history),
        is_suspected=history in facts.similar_answers,
    )


def _assess_lateness(history: History, extension: timedelta, facts: ClassFacts) -> Lateness:
    """Return the lateness of the attempt that counts, with what Moodle's status adds to it."""
    layout = facts.layouts.get(history.chapter)
    due = layout.due if layout else None
    lateness = assess_lateness(history.choice, due, extension, facts.known_times, facts.settings)
    moodle_flags = flag_moodle_status(
        history, lateness, extension, facts.moodle_statuses, facts.people, facts.settings
    )
    return replace(lateness, flags=lateness.flags + moodle_flags)


def _collect_notes(
    history: History,
    questions: ChapterScores,
    lateness: Lateness,
    extension: timedelta,
    dismissals: Dismissals,
    facts: ClassFacts,
) -> Notes:
    """Return a grade's flags and remarks, in the order in which they are shown."""
    if history.was_run:
        layout = facts.layouts.get(history.chapter)
        due = layout.due if layout else None
        replacement = flag_replacement(
            history, lateness, due, extension, facts.known_times, facts.settings
        )
        notes = questions.notes
        notes += note_submission(history, questions.scores, lateness, replacement, dismissals)
    else:
        notes = note_unreadable(history)
    notes += note_similarity(facts.similar_answers.get(history, []), dismissals)
    notes += note_ledger_conflicts(history, dismissals)
    notes += note_changed_points(
        facts.changed_points.get(history, {}), questions.scores, dismissals
    )
    return notes
