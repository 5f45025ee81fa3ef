"""What a class got right and wrong, for the report, and lesson.html, which is for the projector."""

import difflib
import textwrap
import tomllib
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from gptcheck.catalogue import variants_of
from gptcheck.notebooks import grade_ids
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES
from gptcourse.files import write_if_changed
from gptcourse.grading.config import EARN_NOTHING
from gptcourse.grading.public.views import ClassView, MistakeView, render
from gptcourse.grading.scoring.grade import Grade
from gptcourse.grading.students.people import Person
from gptcourse.sandbox.job import Verdict

MOST_MISTAKES = 12


@cache
def class_questions() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("class_questions.toml").read_text("utf-8"))


@dataclass
class CommonMistake:
    """One cause, across a class's work on one chapter."""

    cause: str
    # The plainest failure with this cause so far, and its test. It holds a student's own code.
    example: Verdict
    test: str
    students: set[Person] = field(default_factory=set)
    tests: set[str] = field(default_factory=set)

    def add(self, test: str, verdict: Verdict, person: Person) -> None:
        self.students.add(person)
        self.tests.add(test)
        if _complexity(verdict) < _complexity(self.example):
            self.example, self.test = verdict, test

    def view(self) -> MistakeView:
        exercise = self.test.removeprefix(grade_ids.CHECK)
        explanation, example = catalogue_example(self.cause, exercise)
        question = ""
        if self.cause == "unexplained" or self.cause not in EARN_NOTHING:
            about_the_exercise = class_questions()["exercises"].get(exercise, "")
            question = class_questions()["causes"].get(self.cause, about_the_exercise)
        return MistakeView(
            self.cause, len(self.students), sorted(self.tests), explanation, example, question
        )


def _complexity(verdict: Verdict) -> tuple[bool, int, bool, int]:
    """Smaller for a failure that is easier to learn from."""
    involves_a_helper = len(verdict.faults) > 1
    has_no_line = not verdict.exhibits.get("places")
    return involves_a_helper, len(verdict.causes), has_no_line, len(verdict.message)


@cache
def catalogue_example(cause: str, exercise: str) -> tuple[str, str]:
    """What the check says of a known mistake, and lines of code that make it.

    Both are empty if the catalogue does not have that mistake for this exercise.
    """
    for variant in variants_of(exercise) if exercise in EXERCISES else ():
        right = reference_source(variant.target)
        wrong = variant.edit.apply(right)
        if variant.mistake.id == cause and wrong:
            number = variant.edit.fit  # Some mistakes have a number in them, such as a wrong eps.
            lines = _changed_lines(right, wrong).replace("FIT", f"{number or 0:g}")
            return variant.mistake.message.format(fit=number), lines
    return "", ""


def _changed_lines(right: str, wrong: str) -> str:
    """Only those, since the rest of the text is the solution."""
    right_lines, wrong_lines = right.splitlines(), wrong.splitlines()
    shown = []
    matcher = difflib.SequenceMatcher(None, right_lines, wrong_lines)
    for kind, right_start, _, start, end in matcher.get_opcodes():
        if kind == "delete":
            indent = len(right_lines[right_start]) - len(right_lines[right_start].lstrip())
            shown.append(" " * indent + "# A step is missing here.")
        elif kind != "equal":
            shown += wrong_lines[start:end]
    return textwrap.dedent("\n".join(shown))


@dataclass
class Summary:
    """How a class did on one chapter."""

    chapter: str
    out_of: float
    graded: int = 0
    late: int = 0
    scores: Counter[float] = field(default_factory=Counter)
    passes: Counter[str] = field(default_factory=Counter)
    mistakes: dict[str, CommonMistake] = field(default_factory=dict)

    def add(self, grade: Grade) -> None:
        assert grade.attempt and grade.attempt.result
        self.graded += 1
        self.late += grade.lateness.is_late
        self.scores[round(grade.score(is_manual=False) or 0, 2)] += 1
        in_part = {
            x.question.name
            for x in grade.question_scores
            if (x.auto_score or 0) < x.question.points
        }
        for test, verdict in grade.attempt.result.verdicts.items():
            self.passes[test] += verdict.passed and test not in in_part
            for cause in [] if verdict.passed else verdict.causes or ["unexplained"]:
                mistake = self.mistakes.setdefault(cause, CommonMistake(cause, verdict, test))
                mistake.add(test, verdict, grade.person)

    def view(self) -> ClassView:
        ranked = sorted(self.mistakes.values(), key=lambda each: (-len(each.students), each.cause))
        return ClassView(
            self.chapter,
            self.graded,
            self.out_of,
            sorted(self.scores.items(), reverse=True),
            list(self.passes.items()),
            [mistake.view() for mistake in ranked[:MOST_MISTAKES]],
        )


def summarise(grades: list[Grade]) -> list[Summary]:
    """A summary of each chapter that has automatic scores, in the chapters' order."""
    summaries: dict[str, Summary] = {}
    for each in grades:
        has_scores = each.score(is_manual=False) is not None
        if each.layout and each.attempt and each.attempt.result and has_scores:
            out_of = each.layout.maximum(is_manual=False)
            summaries.setdefault(each.chapter, Summary(each.chapter, out_of)).add(each)
    return [summaries[chapter] for chapter in sorted(summaries)]


def write_lesson(course: Path, summaries: list[Summary]) -> None:
    page = render("lesson.html", chapters=[summary.view() for summary in summaries])
    write_if_changed(course / "lesson.html", page.encode(errors="replace"))
