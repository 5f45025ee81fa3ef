"""Each student's feedback: a page for the term, one for each assignment, and nbgrader's layout."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path

from markupsafe import Markup

from gptcourse.files import write_if_changed
from gptcourse.grading.common.html_pages import GENERATOR
from gptcourse.grading.config import Assignment
from gptcourse.grading.course import Course
from gptcourse.grading.lms.folders import SECRET, TIMESTAMP
from gptcourse.grading.public.views import AssignmentView, chapter_view, render
from gptcourse.grading.scoring.grade import Grade, group_by_person
from gptcourse.grading.scoring.totals import assignment_total
from gptcourse.grading.students.people import Person
from gptcourse.hashing import digest

FEEDBACK = "feedback"


@dataclass
class Feedback:
    course: Course
    grades: list[Grade]
    sections: dict[tuple[Person, str], Markup] = field(default_factory=dict)

    def write(self) -> None:
        files = {
            self.course.folder / FEEDBACK / path: text
            for person, own in group_by_person(
                [each for each in self.grades if each.attempt]
            ).items()
            for path, text in self._files(person, own)
        }
        _remove_others(self.course.folder / FEEDBACK, {*files})
        for path, text in files.items():
            write_if_changed(path, text.encode(errors="replace"))

    def page(self, own: dict[str, Grade], assignment: Assignment, name: str = "") -> str:
        """One person's, for one assignment. `name` takes the place of theirs, for a group."""
        chosen = [own[c] for c in assignment.chapters if c in own and own[c].attempt]
        layouts, total = self.course.layouts, assignment_total(own, assignment.chapters)
        view = AssignmentView(
            assignment.name,
            total=total.value if total else None,
            maximum=sum(layouts[c].maximum() for c in assignment.chapters if c in layouts),
            is_settled=not (total and total.obstacle),
            lacking=total.lacking if total else [],
        )
        return self._page(chosen, name, view)

    def _files(self, person: Person, own: dict[str, Grade]) -> Iterator[tuple[str, str]]:
        yield f"{person.id}.html", self._page(list(own.values()))
        assignments = map(self.course.settings.assignment_of, filter(None, own))
        for assignment in {each.name: each for each in assignments}.values():
            yield f"{person.id}/{assignment.filename}.html", self.page(own, assignment)
        for chapter, grade in own.items():
            # `nbgrader release_feedback` sends every page that it finds in this layout.
            if chapter and is_ready_to_return(grade):
                attempt, folder = grade.attempt, f"{person.id}/{chapter}"
                assert attempt
                # It needs all three files. The secret is how a student finds their page.
                stand_in = digest(self.course.ledger.record_of(attempt).creation_id)
                yield f"{folder}/{SECRET}", attempt.secret or stand_in
                yield f"{folder}/{TIMESTAMP}", attempt.time
                yield f"{folder}/{chapter}.html", self._page([grade])

    def _page(
        self, chosen: list[Grade], name: str = "", assignment: AssignmentView | None = None
    ) -> str:
        person = chosen[0].person
        return render(
            "feedback.html",
            student=name or person.name or person.label,
            assignment=assignment,
            sections=list(map(self._section, chosen)),
        )

    def _section(self, grade: Grade) -> Markup:
        key = grade.person, grade.chapter
        if key not in self.sections:
            master = self.course.masters.get(grade.chapter)
            view = chapter_view(grade, master, self.course.settings.credit)
            self.sections[key] = render("chapter.html", view=view)
        return self.sections[key]


def is_ready_to_return(grade: Grade) -> bool:
    """Whether it is marked and settled. A student whose file is unreadable must hear so at once."""
    if grade.status == "unreadable":
        return True
    return grade.total is not None and not any(flag.holds_grade for flag in grade.flags)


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
