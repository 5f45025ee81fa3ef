"""How a class did on each chapter: its scores, its pass rates and its commonest mistakes.

The report shows all of this. The lesson page shows only `ChapterStatistics.view`, which has no
student's name or code in it.
"""

import difflib
import textwrap
import tomllib
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from gptcheck.notebooks.grade_ids import CHECK
from gptcourse.grading.config import EARN_NOTHING
from gptcourse.grading.public.views import ClassView, MistakeView
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.students.people import Person
from gptcourse.sandbox.job import Verdict

MOST_MISTAKES = 12  # That are shown for one chapter.
UNEXPLAINED = "unexplained"  # The cause under which a failure with no known cause is counted.


@dataclass(frozen=True)
class ChapterStatistics:
    """How a class did on one chapter."""

    view: ClassView  # The part that students may see.
    late_count: int
    examples: dict[str, Verdict]  # By cause: one student's failure, which holds their own code.


@dataclass(frozen=True)
class _Failure:
    """One student's failure of one test."""

    person: Person
    test: str
    verdict: Verdict


class _Complexity(NamedTuple):
    """How hard a failure is to learn from. These are compared in order, and less is plainer."""

    involves_a_helper: bool
    cause_count: int
    points_at_no_line: bool
    message_length: int


class CatalogueExample(NamedTuple):
    """The course's own example of a known mistake."""

    explanation: str  # What the check says of it.
    code: str  # The lines that make it.


def collect_statistics(grades: list[Grade]) -> list[ChapterStatistics]:
    """Return the statistics of each chapter that has automatic scores, in the chapters' order."""
    by_chapter = defaultdict(list)
    for grade in grades:
        has_run = grade.layout and grade.attempt and grade.attempt.result
        if has_run and grade.score(is_manual=False) is not None:
            by_chapter[grade.chapter].append(grade)
    return [_summarize_chapter(by_chapter[chapter]) for chapter in sorted(by_chapter)]


def _summarize_chapter(grades: list[Grade]) -> ChapterStatistics:
    """Return the statistics of some grades, which are all on one chapter and have all run."""
    layout = grades[0].layout
    assert layout
    scores = Counter(round(grade.score(is_manual=False) or 0, 2) for grade in grades)

    failures = _group_failures_by_cause(grades)
    commonest = sorted(failures, key=lambda cause: (-_count_students(failures[cause]), cause))
    mistakes = []
    examples = {}
    for cause in commonest[:MOST_MISTAKES]:
        plainest = min(failures[cause], key=_measure_complexity)
        examples[cause] = plainest.verdict
        mistakes.append(_make_mistake_view(cause, failures[cause], plainest.test))

    view = ClassView(
        chapter=grades[0].chapter,
        graded=len(grades),
        out_of=layout.maximum(is_manual=False),
        scores=sorted(scores.items(), reverse=True),
        passes=list(_count_passes(grades).items()),
        mistakes=mistakes,
    )
    late_count = len([grade for grade in grades if grade.lateness.is_late])
    return ChapterStatistics(view, late_count, examples)


def _verdicts(grade: Grade) -> dict[str, Verdict]:
    assert grade.attempt and grade.attempt.result
    return grade.attempt.result.verdicts


def _count_passes(grades: list[Grade]) -> dict[str, int]:
    """Return how many students passed each test, with all its points.

    An instructor's own test can pass and yet give only part of them.
    """
    passes: dict[str, int] = {}
    for grade in grades:
        short_of_full_marks = {
            score.question.name
            for score in grade.question_scores
            if (score.auto_score or 0) < score.question.points
        }
        for test, verdict in _verdicts(grade).items():
            passes.setdefault(test, 0)
            if verdict.passed and test not in short_of_full_marks:
                passes[test] += 1
    return passes


def _group_failures_by_cause(grades: list[Grade]) -> dict[str, list[_Failure]]:
    failures = defaultdict(list)
    for grade in grades:
        for test, verdict in _verdicts(grade).items():
            if not verdict.passed:
                for cause in verdict.causes or [UNEXPLAINED]:
                    failures[cause].append(_Failure(grade.person, test, verdict))
    return failures


def _count_students(failures: list[_Failure]) -> int:
    return len({failure.person for failure in failures})


def _measure_complexity(failure: _Failure) -> _Complexity:
    verdict = failure.verdict
    return _Complexity(
        involves_a_helper=len(verdict.faults) > 1,
        cause_count=len(verdict.causes),
        points_at_no_line=not verdict.exhibits.get("places"),
        message_length=len(verdict.message),
    )


def _make_mistake_view(cause: str, failures: list[_Failure], example_test: str) -> MistakeView:
    exercise = example_test.removeprefix(CHECK)
    example = catalogue_example(cause, exercise)
    return MistakeView(
        cause=cause,
        students=_count_students(failures),
        exercises=sorted({failure.test for failure in failures}),
        explanation=example.explanation,
        example=example.code,
        question=_find_class_question(cause, exercise),
    )


def _find_class_question(cause: str, exercise: str) -> str:
    """Return a question to put to the class about a mistake, or else about its exercise."""
    if cause in EARN_NOTHING and cause != UNEXPLAINED:
        return ""  # Such as an answer that was never written, which leaves nothing to discuss.
    questions = class_questions()
    if cause in questions["causes"]:
        return questions["causes"][cause]
    return questions["exercises"].get(exercise, "")


@cache
def class_questions() -> dict[str, dict[str, str]]:
    """Return the tables "causes" and "exercises" of class_questions.toml."""
    return tomllib.loads(Path(__file__).with_name("class_questions.toml").read_text("utf-8"))


@cache
def catalogue_example(cause: str, exercise: str) -> CatalogueExample:
    """Return the course's own example of a mistake in an exercise. It is empty if there is none."""
    # These load torch and every chapter's checks, which nothing else in the export needs.
    from gptcheck.catalogue import variants_of
    from gptcheck.reference import reference_source
    from gptcheck.topics import EXERCISES

    variants = variants_of(exercise) if exercise in EXERCISES else []
    for variant in variants:
        if variant.mistake.id != cause:
            continue
        right = reference_source(variant.target)
        if wrong := variant.edit.apply(right):
            number = variant.edit.fit  # Some mistakes have a number in them, such as a wrong eps.
            code = _find_changed_lines(right, wrong).replace("FIT", f"{number or 0:g}")
            return CatalogueExample(variant.mistake.message.format(fit=number), code)
    return CatalogueExample(explanation="", code="")


def _find_changed_lines(right: str, wrong: str) -> str:
    """Return only the lines of `wrong` that differ from `right`, since the rest is the solution."""
    right_lines = right.splitlines()
    wrong_lines = wrong.splitlines()
    changed = []
    matcher = difflib.SequenceMatcher(None, right_lines, wrong_lines)
    for kind, right_start, _, wrong_start, wrong_end in matcher.get_opcodes():
        if kind == "delete":
            deleted = right_lines[right_start]
            indent = len(deleted) - len(deleted.lstrip())
            changed.append(" " * indent + "# A step is missing here.")
        elif kind != "equal":
            changed += wrong_lines[wrong_start:wrong_end]
    return textwrap.dedent("\n".join(changed))
