"""An open course folder: its ledger, its gradebook and its chapters, kept in step."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from gptcourse.files import exclusive
from gptcourse.grading.chapters import Chapters
from gptcourse.grading.common.times import format_local_time, to_utc
from gptcourse.grading.config import SETTINGS, Settings, begin_settings, toml_string
from gptcourse.grading.formgrader.gradebook import Gradebook, GradebookRows, open_gradebook
from gptcourse.grading.formgrader.ledger_copy import (
    copy_state,
    newest_state,
    restore_from_gradebook,
)
from gptcourse.grading.formgrader.reading import import_entries
from gptcourse.grading.ledger.records import CourseState
from gptcourse.grading.ledger.store import RECORDS, STATE_FILE, Ledger, load_state, save_state
from gptcourse.grading.lms.folders import OUR_TIMESTAMP
from gptcourse.grading.migrations import format_1
from gptcourse.grading.migrations.format_2 import upgrade_gradebook
from gptcourse.grading.nbgrader_config import course_config
from gptcourse.grading.scoring.changed_points import points_written_for
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.notebook.master import Master


@dataclass
class Course:
    folder: Path
    settings: Settings
    directory: CourseDirectory
    gradebook: Gradebook
    chapters: Chapters
    ledger: Ledger
    state: CourseState
    layouts: dict[str, ChapterLayout] = field(default_factory=dict)
    masters: dict[str, Master] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def handed_out(self) -> list[str]:
        return [chapter for chapter in self.masters if chapter not in self.state.unreleased]

    def load(self, wanted: Collection[str] = (), handing_out: Collection[str] = ()) -> None:
        """Read the chapters, having made whole any that is wanted, or that has hand-ins."""
        in_use = {
            r.chapter for r in self.ledger.records.values() if r.attempts and not r.removed_refs
        }
        in_use |= {str(stored.get("chapter", "")) for stored in self.ledger.older.values()}
        known = {*self.state.unreleased, *self.masters, *in_use, *self.gradebook.layouts()}
        assignments = map(self.settings.assignment_of, {*wanted, *handing_out, *in_use} - {""})
        needed = {chapter for assignment in assignments for chapter in assignment.chapters}
        unasked = needed - known if self.state.has_released else set()
        unreleased = sorted({*self.state.unreleased, *unasked} - {*handing_out})
        if unreleased != self.state.unreleased:
            self.state.unreleased = unreleased
            self.save()
        self.layouts, self.masters = self.chapters.load(needed)
        self._copy_due_dates()

    def import_manual_entries(self) -> GradebookRows:
        contents = self.gradebook.contents(self.layouts)
        import_manual_entries(self.folder, contents, self.ledger, self.layouts, self.masters)
        return contents

    def remember_points(self) -> None:
        """Note the points that each of the instructor's tests has when its text is new."""
        known = points_written_for(self.masters, self.state.original_test_points)
        if known != self.state.original_test_points:
            self.state.original_test_points = known
            self.save()

    def save(self) -> None:
        content = save_state(self.folder, self.state)
        copy_state(content, self.state.revision, self.gradebook)

    def _copy_due_dates(self) -> None:
        """A due date is nbgrader's own. course.toml sets it whenever the one there changes."""
        for chapter, layout in self.layouts.items():
            assignment = self.settings.assignment_of(chapter)
            typed = assignment.due or self.state.typed_due_dates.get(chapter)
            due = to_utc(typed, self.settings.zone) if typed else None
            copied = f"{layout.assignment} {due}" if due else ""
            if copied != self.state.copied_due_dates.get(chapter, ""):
                self.gradebook.set_due(layout, due)
                self.state.copied_due_dates[chapter] = copied
                self.save()
            elif assignment.due and due != layout.due:
                time = (
                    format_local_time(layout.due, self.settings.zone) if layout.due else "no time"
                )
                self.warn(
                    f"{chapter} is due at {time}, as was set in nbgrader, and not as {SETTINGS} "
                    f"says for {toml_string(assignment.name)}."
                )

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)


def import_manual_entries(
    folder: Path,
    contents: GradebookRows,
    ledger: Ledger,
    layouts: dict[str, ChapterLayout],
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
        ledger, state = Ledger(folder), load_state(folder)
        begin_settings(folder)
        with open_gradebook(directory) as gradebook:
            state = newest_state(state, gradebook)
            chapters = Chapters(folder, config, gradebook)
            course = Course(folder, settings, directory, gradebook, chapters, ledger, state)
            if not state.revision and not (folder / RECORDS / STATE_FILE).exists():
                format_1.remember_format_1(folder, ledger, state)
                course.save()
            course.load()
            if ledger.older:
                format_1.migrate(folder, ledger, gradebook, course.layouts, course.masters)
            course.import_manual_entries()
            yield course


def has_records(course: Path) -> bool:
    """Whether `grade` has taken anything in. If records/ is lost, the gradebook has a copy."""
    if any(course.glob(f"{RECORDS}/*/*.json")):
        return True
    return any(course.glob(f"submitted/*/*/{OUR_TIMESTAMP}"))
