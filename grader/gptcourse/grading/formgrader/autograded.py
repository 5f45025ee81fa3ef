"""The notebooks in the course's folder autograded/, which formgrader shows as its pages."""

import json
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gptcourse.files import write_whole
from gptcourse.grading.formgrader.displayed import UNKNOWN_SIZE, DisplayedState
from gptcourse.grading.formgrader.graded_notebook import graded_notebook
from gptcourse.grading.formgrader.rubrics import Rubrics
from gptcourse.grading.ledger.store import Ledger
from gptcourse.grading.scoring.grade import Grade
from gptcourse.hashing import digest
from gptcourse.notebook.master import Master
from gptcourse.notebook.student_work import extract_work


def page_path(course: Path, student: str, chapter: str) -> Path:
    """Return where nbgrader, and so formgrader, looks for a graded submission."""
    return course / "autograded" / student / chapter / f"{chapter}.ipynb"


def file_size(path: Path) -> int | None:
    """Return a file's size in bytes, or None if there is no such file."""
    try:
        return path.stat().st_size
    except (OSError, UnicodeEncodeError):  # The name may be from a run in another locale.
        return None


def remove_page(course: Path, student: str, chapter: str) -> None:
    """Delete a page, and its chapter's and its student's folder if that leaves them empty."""
    page = page_path(course, student, chapter)
    page.unlink(missing_ok=True)
    for folder in (page.parent, page.parent.parent):
        with suppress(OSError):
            folder.rmdir()


@dataclass
class PageWriter:
    course: Path
    ledger: Ledger
    masters: dict[str, Master]
    rubrics: Rubrics

    def write(self, grade: Grade, displayed: DisplayedState, before: DisplayedState | None) -> None:
        """Write a grade's page, unless it is up to date, and note its id and size in `displayed`.

        `before` is what the last run displayed, if anything.
        """
        attempt = grade.attempt
        assert attempt and attempt.result
        master = self.masters.get(grade.chapter)
        path = page_path(self.course, grade.person.id, grade.chapter)
        notice = _describe_flags(grade)

        edition = (master.version, self.rubrics.version(master)) if master else None
        displayed.page_id = digest(
            attempt.content_id, attempt.run_ids, edition, displayed.points, notice
        )
        displayed.page_size = file_size(path) or UNKNOWN_SIZE
        has_same_parts = before and before.page_id == displayed.page_id
        has_same_size = before and before.page_size == displayed.page_size
        if has_same_parts and has_same_size:
            return

        if master and (notebook := self.ledger.notebook(attempt)):
            work = extract_work(notebook, master)
            page = graded_notebook(work, attempt.result, displayed.points, notice, self.rubrics)
            content = json.dumps(page).encode()
            write_whole(path, content)
            displayed.page_size = len(content)


def _describe_flags(grade: Grade) -> str:
    """Return Markdown that says why a grade is flagged, and quotes any earlier, marked answer."""
    paragraphs = [f"**Flagged:** {flag.text}." for flag in grade.flags]
    for score in grade.question_scores:
        if score.marked_text:
            paragraphs += ["**The mark was given to:**", textwrap.indent(score.marked_text, "> ")]
    return "\n\n".join(paragraphs)
