"""Writing grades.csv, totals.csv, the feedback pages and the class report."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from gptcheck import picturing
from gptcourse.files import write_if_changed
from gptcourse.grading.filling import total_of
from gptcourse.grading.masters import Master
from gptcourse.grading.names import student_id
from gptcourse.grading.scores import Line, Standing, by_person
from gptcourse.grading.settings import Assignment, Settings, line_to_add
from gptcourse.grading.sheets import as_text, number, read_sheet, write_sheet
from gptcourse.grading.times import by_the_clock

NOT_GRADED = "not-graded.csv"
COLUMNS = ["student", "chapter", "auto_score", "auto_max", "written_score", "written_max"]
COLUMNS += ["status", "notes", "total", "late", "submitted", "name"]
COLUMNS += ["assignment", "days_late", "late_penalty", "handin"]

PAGES = Environment(
    loader=PackageLoader("gptcourse.grading"), autoescape=True, undefined=StrictUndefined
)
PAGES.filters |= {
    "number": lambda value: number(value) or "–",
    "with_code": lambda text: Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(text)))),
    "pictured": lambda verdict: Markup(picturing.failure(verdict.message, verdict.exhibits)),
    "title_of": lambda name: re.sub("^check-", "", re.sub("^written-.*", "written answer", name)),
    "to_check": lambda handle: line_to_add("checked", handle, '"why"'),
    "feedback_link": lambda person: f"feedback/{quote(person.id)}.html",
}


@dataclass
class Summary:
    """How a class did on one chapter."""

    out_of: float
    graded: int = 0
    scores: Counter[float] = field(default_factory=Counter)
    passes: Counter[str] = field(default_factory=Counter)
    mistakes: Counter[str] = field(default_factory=Counter)  # Students, by cause.
    exercises: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    examples: dict[str, tuple[int, str]] = field(default_factory=dict)

    def add(self, standing: Standing) -> None:
        assert standing.attempt and standing.attempt.result
        self.graded += 1
        self.scores[standing.score(by_a_person=False) or 0] += 1
        in_part = {
            x.question.name for x in standing.lines if (x.automatic or 0) < x.question.points
        }
        causes = set()
        for name, verdict in standing.attempt.result.verdicts.items():
            self.passes[name] += verdict.passed and name not in in_part
            for cause in [] if verdict.passed else verdict.causes or ["unexplained"]:
                causes.add(cause)
                self.exercises[cause].add(name)
                # The shortest message is about this mistake alone.
                lines = verdict.message.splitlines()
                example = len(verdict.causes) * 100 + len(lines), "".join(lines[1:2] or lines)
                self.examples[cause] = min(self.examples.get(cause, example), example)
        self.mistakes.update(causes)


def write_grades(course: Path, standings: list[Standing], settings: Settings) -> None:
    write_sheet(course / "grades.csv", [COLUMNS, *(_cells(each, settings) for each in standings)])


def _cells(standing: Standing, settings: Settings) -> list[str]:
    layout, late, attempt = standing.layout, standing.lateness, standing.attempt
    scores = [
        value
        for by_a_person in (False, True)
        for value in (standing.score(by_a_person), layout.maximum(by_a_person) if layout else None)
    ]
    return [
        as_text(standing.person.label),
        standing.chapter,
        *map(number, scores),
        standing.status,
        as_text("; ".join(standing.notes)),
        number(standing.total),
        "late" if late.is_late else "",
        by_the_clock(late.time, settings.zone) if late.time else "",
        as_text(standing.person.name),
        as_text(settings.assignment_of(standing.chapter).name),
        number(late.days) if late.is_late else "",
        number(standing.penalty) if settings.share_per_day and attempt else "",
        f"#{attempt.handle}" if attempt else "",  # Without the #, a spreadsheet may see a number.
    ]


def write_totals(
    course: Path, standings: list[Standing], assignments: list[Assignment], maxima: dict[str, float]
) -> None:
    """A row for each student and a column for each assignment, for any other gradebook."""
    titles = [f"{a.name} (of {number(sum(maxima[c] for c in a.chapters))})" for a in assignments]
    rows = [["student", "name", *map(as_text, titles)]]
    for person, own in by_person(standings).items():
        totals = [total_of(own, assignment.chapters) for assignment in assignments]
        cells = [number(total.value) if total and not total.obstacle else "" for total in totals]
        rows.append([as_text(person.label), as_text(person.name), *cells])
    write_sheet(course / "totals.csv", rows)


def remove_feedback(course: Path, labels: Iterable[str]) -> None:
    """The page of a name that is nobody's now must not be sent."""
    for label in labels:
        (course / "feedback" / f"{student_id(label)}.html").unlink(missing_ok=True)


def write_feedback(course: Path, standings: list[Standing], masters: dict[str, Master]) -> None:
    for person, own in by_person([each for each in standings if each.attempt]).items():
        sections = [(each, list(_boxes(each, masters.get(each.chapter)))) for each in own.values()]
        page = PAGES.get_template("feedback.html").render(
            student=person.name or person.label, sections=sections
        )
        write_if_changed(course / "feedback" / f"{person.id}.html", page.encode(errors="replace"))


def _boxes(standing: Standing, master: Master | None) -> Iterator[tuple[Line, list[str]]]:
    """Each graded cell in the notebook's order, with the comments on it and on its answer."""
    lines = {line.question.name: line for line in standing.lines}
    comments: list[str] = []
    for name in master.graded if master else lines:
        comments += filter(None, [standing.comments.get(name)])
        if name in lines:
            yield lines[name], comments
            comments = []


def write_report(course: Path, standings: list[Standing], **news: Any) -> None:
    summaries: dict[str, Summary] = {}
    not_isolated = set()
    for each in standings:
        if each.layout and each.attempt and each.attempt.result:
            if each.score(by_a_person=False) is not None:
                summaries.setdefault(each.chapter, Summary(each.layout.maximum(False))).add(each)
            not_isolated.update(each.attempt.result.not_isolated)
    listing = course / NOT_GRADED
    report = PAGES.get_template("report.html").render(
        standings=standings,
        statuses=Counter(each.status for each in standings),
        unmarked=sum(each.to_mark for each in standings),
        summaries=dict(sorted(summaries.items())),
        not_isolated=sorted(not_isolated),
        not_graded=read_sheet(listing).rows[1:] if listing.exists() else [],
        **news,
    )
    write_if_changed(course / "report.html", report.encode(errors="replace"))
