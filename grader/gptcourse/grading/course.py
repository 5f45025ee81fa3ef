"""An open course folder: its ledger, its gradebook and its chapters, kept in step."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from gptcourse.files import exclusive
from gptcourse.grading.chapters import Chapters
from gptcourse.grading.common.times import by_the_clock, instant
from gptcourse.grading.config import SETTINGS, Settings, begin_settings, quoted
from gptcourse.grading.formgrader.gradebook import Contents, Gradebook, open_gradebook
from gptcourse.grading.formgrader.ledger_copy import (
    copy_memory,
    newest_memory,
    restore_from_gradebook,
)
from gptcourse.grading.formgrader.reading import import_entries
from gptcourse.grading.ledger.records import Memory
from gptcourse.grading.ledger.store import MEMORY, RECORDS, Ledger, load_memory, save_memory
from gptcourse.grading.lms.folders import OUR_TIMESTAMP
from gptcourse.grading.migrations import format_1
from gptcourse.grading.migrations.format_2 import upgrade_gradebook
from gptcourse.grading.nbgrader_config import course_config
from gptcourse.grading.scoring.changed_points import points_written_for
from gptcourse.grading.scoring.layout import Layout
from gptcourse.notebook.master import Master


@dataclass
class Course:
    folder: Path
    settings: Settings
    directory: CourseDirectory
    gradebook: Gradebook
    chapters: Chapters
    ledger: Ledger
    memory: Memory
    layouts: dict[str, Layout] = field(default_factory=dict)
    masters: dict[str, Master] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def handed_out(self) -> list[str]:
        return [chapter for chapter in self.masters if chapter not in self.memory.unreleased]

    def load(self, wanted: Collection[str] = (), handing_out: Collection[str] = ()) -> None:
        """Read the chapters, having made whole any that is wanted, or that has hand-ins."""
        in_use = {r.chapter for r in self.ledger.records.values() if r.attempts and not r.removed}
        in_use |= {str(stored.get("chapter", "")) for stored in self.ledger.older.values()}
        known = {*self.memory.unreleased, *self.masters, *in_use, *self.gradebook.layouts()}
        assignments = map(self.settings.assignment_of, {*wanted, *handing_out, *in_use} - {""})
        needed = {chapter for assignment in assignments for chapter in assignment.chapters}
        unasked = needed - known if self.memory.has_released else set()
        unreleased = sorted({*self.memory.unreleased, *unasked} - {*handing_out})
        if unreleased != self.memory.unreleased:
            self.memory.unreleased = unreleased
            self.save()
        self.layouts, self.masters = self.chapters.load(needed)
        self._copy_due_dates()

    def take_marks(self) -> Contents:
        contents = self.gradebook.contents(self.layouts)
        take_marks(self.folder, contents, self.ledger, self.layouts, self.masters)
        return contents

    def remember_points(self) -> None:
        """Note the points that each of the instructor's tests has when its text is new."""
        known = points_written_for(self.masters, self.memory.written_for)
        if known != self.memory.written_for:
            self.memory.written_for = known
            self.save()

    def save(self) -> None:
        content = save_memory(self.folder, self.memory)
        copy_memory(content, self.memory.revision, self.gradebook)

    def _copy_due_dates(self) -> None:
        """A due date is nbgrader's own. course.toml sets it whenever the one there changes."""
        for chapter, layout in self.layouts.items():
            assignment = self.settings.assignment_of(chapter)
            typed = assignment.due or self.memory.typed_dues.get(chapter)
            due = instant(typed, self.settings.zone) if typed else None
            copied = f"{layout.assignment} {due}" if due else ""
            if copied != self.memory.dues.get(chapter, ""):
                self.gradebook.set_due(layout, due)
                self.memory.dues[chapter] = copied
                self.save()
            elif assignment.due and due != layout.due:
                time = by_the_clock(layout.due, self.settings.zone) if layout.due else "no time"
                self.warn(
                    f"{chapter} is due at {time}, as was set in nbgrader, and not as {SETTINGS} "
                    f"says for {quoted(assignment.name)}."
                )

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


def take_marks(
    folder: Path,
    contents: Contents,
    ledger: Ledger,
    layouts: dict[str, Layout],
    masters: dict[str, Master],
) -> None:
    """Leave the ledger with all that the gradebook knows, and the gradebook with a copy of it."""
    restore_from_gradebook(ledger, contents.gradebook)
    upgraded = upgrade_gradebook(folder, contents, ledger, layouts)
    import_entries(folder, contents, ledger, layouts, masters, upgraded)


def is_course(folder: Path) -> bool:
    return (folder / "nbgrader_config.py").exists()


def locked(folder: Path) -> AbstractContextManager[None]:
    return exclusive(
        folder / ".grading.lock", f"{folder} is being graded by another run: wait for it."
    )


@contextmanager
def open_course(folder: Path, settings: Settings) -> Iterator[Course]:
    """Open a course, or begin one, with all that has been marked taken into the ledger."""
    with locked(folder):
        config = course_config(folder)
        directory = CourseDirectory(config=config)
        ledger, memory = Ledger(folder), load_memory(folder)
        begin_settings(folder)
        with open_gradebook(directory) as gradebook:
            memory = newest_memory(memory, gradebook)
            chapters = Chapters(folder, config, gradebook)
            course = Course(folder, settings, directory, gradebook, chapters, ledger, memory)
            if not memory.revision and not (folder / RECORDS / MEMORY).exists():
                format_1.remember_format_1(folder, ledger, memory)
                course.save()
            course.load()
            if ledger.older:
                format_1.migrate(folder, ledger, gradebook, course.layouts, course.masters)
            course.take_marks()
            yield course


def has_records(course: Path) -> bool:
    """Whether `grade` has taken anything in. If records/ is lost, the gradebook has a copy."""
    if any(course.glob(f"{RECORDS}/*/*.json")):
        return True
    return any(course.glob(f"submitted/*/*/{OUR_TIMESTAMP}"))
