"""The class report: who needs a look, and what to teach from the class's mistakes."""

import re
import tomllib
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from gptcheck.judging.findings import Place
from gptcheck.notebooks import grade_ids
from gptcourse.files import write_if_changed
from gptcourse.grading.credit import EARN_NOTHING
from gptcourse.grading.names import words
from gptcourse.grading.pages import PAGES
from gptcourse.grading.people import Person
from gptcourse.grading.results import NOT_GRADED
from gptcourse.grading.scores import Standing
from gptcourse.grading.settings import Settings, line_to_add
from gptcourse.grading.sheets import read_sheet
from gptcourse.grading.times import by_the_clock
from gptcourse.sandbox.job import Verdict

MOST_MISTAKES = 12
COMMENT_OR_STRING = re.compile(r"""("[^"]*"|'[^']*')|\s*#.*""")


@cache
def _questions() -> dict[str, dict[str, str]]:
    return tomllib.loads(Path(__file__).with_name("class_questions.toml").read_text("utf-8"))


@dataclass
class CommonMistake:
    """One cause, across a class's work on one chapter."""

    cause: str
    students: set[Person] = field(default_factory=set)
    exercises: set[str] = field(default_factory=set)
    # The plainest example so far: its rank, its test, its verdict, and whose it is.
    best: tuple[tuple[int, ...], str, Verdict, Person] | None = None

    def add(self, name: str, verdict: Verdict, person: Person) -> None:
        self.students.add(person)
        self.exercises.add(name)
        is_second_hand = len(verdict.faults) > 1
        has_no_line = not verdict.exhibits.get("places")
        rank = is_second_hand, len(verdict.causes), has_no_line, len(verdict.message)
        if not self.best or rank < self.best[0]:
            self.best = rank, name, verdict, person

    @property
    def example(self) -> Verdict:
        assert self.best
        return _nameless(*self.best[2:])

    @property
    def question(self) -> str:
        if self.cause in EARN_NOTHING - {"unexplained"} or not self.best:
            return ""
        of_exercise = _questions()["exercises"].get(self.best[1].removeprefix(grade_ids.CHECK), "")
        return _questions()["causes"].get(self.cause, of_exercise)

    @property
    def credit_line(self) -> str:
        line = line_to_add("credit", self.cause, '{ share = 0.5, comment = "" }')
        return "" if self.cause in EARN_NOTHING else line


def _nameless(verdict: Verdict, person: Person) -> Verdict:
    """An example that can be put on a screen: with no comment, and none of its author's names."""
    known = (text for who in person.identities for text in (who.name, who.label))
    names = {word for text in known for word in words(text) if len(word) > 2 and word.isalpha()}

    def hidden(code: str) -> str:
        return re.sub(
            r"[^\W\d_]+", lambda m: "x" * len(m[0]) if {*words(m[0])} & names else m[0], code
        )

    message, places = verdict.message, []
    for place in (Place(**each) for each in verdict.exhibits.get("places", [])):
        bare = replace(place, text=COMMENT_OR_STRING.sub(lambda m: m[1] or "", place.text))
        message = message.replace(str(place), str(bare))
        places.append(vars(bare) | {"text": hidden(bare.text), "function": hidden(bare.function)})
    message = re.sub(r"`[^`\n]*`|(?m:^It raises .*)", lambda m: hidden(m[0]), message)
    return replace(verdict, message=message, exhibits=verdict.exhibits | {"places": places})


@dataclass
class Summary:
    """How a class did on one chapter."""

    out_of: float
    graded: int = 0
    late: int = 0
    scores: Counter[float] = field(default_factory=Counter)
    passes: Counter[str] = field(default_factory=Counter)
    mistakes: dict[str, CommonMistake] = field(default_factory=dict)

    def add(self, standing: Standing) -> None:
        assert standing.attempt and standing.attempt.result
        self.graded += 1
        self.late += standing.lateness.is_late
        self.scores[round(standing.score(by_a_person=False) or 0, 2)] += 1
        in_part = {
            x.question.name for x in standing.lines if (x.automatic or 0) < x.question.points
        }
        for name, verdict in standing.attempt.result.verdicts.items():
            self.passes[name] += verdict.passed and name not in in_part
            for cause in [] if verdict.passed else verdict.causes or ["unexplained"]:
                self.mistakes.setdefault(cause, CommonMistake(cause)).add(
                    name, verdict, standing.person
                )

    @property
    def commonest(self) -> list[CommonMistake]:
        ranked = sorted(self.mistakes.values(), key=lambda each: (-len(each.students), each.cause))
        return ranked[:MOST_MISTAKES]


def write_report(course: Path, standings: list[Standing], settings: Settings, **news: Any) -> None:
    summaries: dict[str, Summary] = {}
    not_isolated = set()
    with_markers = defaultdict(list)
    for each in standings:
        if each.layout and each.attempt and each.attempt.result:
            if each.score(by_a_person=False) is not None:
                summaries.setdefault(each.chapter, Summary(each.layout.maximum(False))).add(each)
            not_isolated.update(each.attempt.result.not_isolated)
            if each.attempt.reading and each.attempt.reading.has_solution_markers:
                with_markers[each.chapter].append(each.person.label)
    listing = course / NOT_GRADED
    report = PAGES.get_template("report.html").render(
        standings=standings,
        statuses=Counter(each.status for each in standings),
        unmarked=sum(each.to_mark for each in standings),
        summaries=dict(sorted(summaries.items())),
        not_isolated=sorted(not_isolated),
        not_graded=read_sheet(listing).rows[1:] if listing.exists() else [],
        with_markers=dict(sorted(with_markers.items())),
        credit=settings.credit,
        is_for_the_class=False,
        clock=lambda time: by_the_clock(time, settings.zone).replace("T", " ")[:16],
        **news,
    )
    write_if_changed(course / "report.html", report.encode(errors="replace"))
    lesson = PAGES.get_template("lesson.html").render(
        summaries=dict(sorted(summaries.items())), credit=settings.credit, is_for_the_class=True
    )
    write_if_changed(course / "lesson.html", lesson.encode(errors="replace"))
