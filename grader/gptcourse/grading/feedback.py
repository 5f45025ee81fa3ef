"""Each student's feedback: a page for the term, one for each assignment, and nbgrader's layout."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from markupsafe import Markup

from gptcourse.files import write_if_changed
from gptcourse.grading import credit
from gptcourse.grading.course import Course
from gptcourse.grading.filling import total_of
from gptcourse.grading.lms.folders import SECRET, TIMESTAMP
from gptcourse.grading.masters import Master, digest
from gptcourse.grading.pages import GENERATOR, PAGES
from gptcourse.grading.people import Person
from gptcourse.grading.scores import Line, Standing, by_person
from gptcourse.grading.settings import Assignment

FEEDBACK = "feedback"


@dataclass
class Box:
    line: Line
    question: str
    comments: list[str]
    is_code: bool


@dataclass
class Feedback:
    course: Course
    standings: list[Standing]
    sections: dict[tuple[Person, str], Markup] = field(default_factory=dict)

    def write(self) -> None:
        files = {
            self.course.folder / FEEDBACK / path: text
            for person, own in by_person([each for each in self.standings if each.attempt]).items()
            for path, text in self._files(person, own)
        }
        _remove_others(self.course.folder / FEEDBACK, {*files})
        for path, text in files.items():
            write_if_changed(path, text.encode(errors="replace"))

    def page(self, own: dict[str, Standing], assignment: Assignment, name: str = "") -> str:
        """One person's, for one assignment. `name` takes the place of theirs, for a group."""
        chosen = [own[c] for c in assignment.chapters if c in own and own[c].attempt]
        layouts, total = self.course.layouts, total_of(own, assignment.chapters)
        return self._page(
            chosen,
            name,
            assignment=assignment.name,
            total=total,
            maximum=sum(layouts[c].maximum() for c in assignment.chapters if c in layouts),
        )

    def _files(self, person: Person, own: dict[str, Standing]) -> Iterator[tuple[str, str]]:
        yield f"{person.id}.html", self._page(list(own.values()))
        assignments = map(self.course.settings.assignment_of, filter(None, own))
        for assignment in {each.name: each for each in assignments}.values():
            yield f"{person.id}/{assignment.filename}.html", self.page(own, assignment)
        for chapter in filter(None, own):
            # `nbgrader release_feedback` needs all three. The secret is how a student finds theirs.
            attempt, folder = own[chapter].attempt, f"{person.id}/{chapter}"
            assert attempt
            stand_in = digest(self.course.ledger.record_of(attempt).born)
            yield f"{folder}/{SECRET}", attempt.secret or stand_in
            yield f"{folder}/{TIMESTAMP}", attempt.time
            yield f"{folder}/{chapter}.html", self._page([own[chapter]])

    def _page(self, chosen: list[Standing], name: str = "", **about: object) -> str:
        person = chosen[0].person
        return PAGES.get_template("feedback.html").render(
            {"assignment": "", "total": None} | about,
            student=name or person.name or person.label,
            sections=list(map(self._section, chosen)),
        )

    def _section(self, standing: Standing) -> Markup:
        key = standing.person, standing.chapter
        if key not in self.sections:
            boxes = list(self._boxes(standing, self.course.masters.get(standing.chapter)))
            html = PAGES.get_template("chapter.html").render(standing=standing, boxes=boxes)
            self.sections[key] = Markup(html)
        return self.sections[key]

    def _boxes(self, standing: Standing, master: Master | None) -> Iterator[Box]:
        """Each graded cell in the notebook's order, with the comments on it and on its answer."""
        lines = {line.question.name: line for line in standing.lines}
        result = standing.attempt and standing.attempt.result
        comments: list[str] = []
        for name in master.graded if master else lines:
            comments += filter(None, [standing.comments.get(name)])
            if line := lines.get(name):
                if result and name in result.verdicts and line.by_hand is None:
                    comments += credit.comments(result.verdicts[name], self.course.settings.credit)
                question = master.question(name) if master and line.question.by_a_person else ""
                yield Box(line, question, comments, bool(master and name in master.answers))
                comments = []


def _remove_others(folder: Path, wanted: set[Path]) -> None:
    """A page for work that no longer counts, or is another's, must not be sent."""
    for path in [*folder.glob("*.html"), *folder.glob("*/*.html"), *folder.glob("*/*/*.html")]:
        if path not in wanted and path.is_file() and GENERATOR.encode() in path.read_bytes():
            path.unlink()
            if path.parent.parent.parent == folder:
                for name in (SECRET, TIMESTAMP):
                    path.with_name(name).unlink(missing_ok=True)
            for above in takewhile(lambda each: each != folder, path.parents):
                with suppress(OSError):  # It is not empty.
                    above.rmdir()
