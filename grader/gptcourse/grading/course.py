"""Opening a course folder, and keeping its ledger, its gradebook and its chapters in step.

`release`, `grade` and `mark` all work on the `Course` that `open_course` gives them.
"""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from nbgrader.coursedir import CourseDirectory

from gptcourse.files import exclusive
from gptcourse.grading.chapters import Chapters
from gptcourse.grading.common.times import format_local_time, to_utc
from gptcourse.grading.config import SETTINGS, Assignment, Settings, begin_settings, toml_string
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
from gptcourse.grading.nbgrader_config import CONFIG_FILE, course_config
from gptcourse.grading.scoring.flags.changed_points import add_original_points
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.notebook.master import Master

KEPT_ROSTER = "roster.csv"  # A copy of the last roster that `grade` was given.
LOCK_FILE = ".grading.lock"


@dataclass
class Course:
    """An open course. No other run can use its folder meanwhile, but markers in formgrader can."""

    folder: Path
    settings: Settings  # From course.toml.
    directory: CourseDirectory  # nbgrader's view of the folder.
    gradebook: Gradebook
    chapters: Chapters
    ledger: Ledger
    state: CourseState  # Call `save` after changing it.
    # These two have an item for each chapter that the course has, by its name.
    layouts: dict[str, ChapterLayout] = field(default_factory=dict)
    masters: dict[str, Master] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    rows_at_opening: GradebookRows = field(init=False)  # The gradebook, as `open_course` read it.

    @property
    def handed_out(self) -> list[str]:
        """The course's chapters, but for those that it has only because somebody sent one in."""
        return [chapter for chapter in self.masters if chapter not in self.state.unreleased]

    def load_chapters(
        self, wanted: Collection[str] = (), handing_out: Collection[str] = ()
    ) -> None:
        """Read the chapters into `layouts` and `masters`, and bring their due dates up to date.

        A chapter is generated first if the course lacks it, and it is in one assignment with any
        that is wanted, is being handed out, or has submissions.
        """
        submitted = self._list_submitted_chapters()
        needed = set()
        for chapter in {*wanted, *handing_out, *submitted}:
            needed.update(self.settings.assignment_of(chapter).chapters)

        layouts = self.gradebook.layouts()
        new_chapters = needed - {*layouts, *self.masters, *submitted}
        # This is saved before they are generated, so that a killed run cannot release them.
        self._update_unreleased(new_chapters, handing_out)
        self.layouts, self.masters = self.chapters.load(needed, layouts)
        self._copy_due_dates()

    def import_manual_entries(self) -> GradebookRows:
        """Take what markers have entered into the ledger. Returns the rows that were read."""
        rows = self.gradebook.contents(self.layouts)
        import_manual_entries(self.folder, rows, self.ledger, self.layouts, self.masters)
        return rows

    def store_original_points(self) -> None:
        """Store the points of each of the instructor's tests whose text is new."""
        original_points = add_original_points(self.state.original_test_points, self.masters)
        if original_points != self.state.original_test_points:
            self.state.original_test_points = original_points
            self.save()

    def save(self) -> None:
        """Write the course's state to records/, and then its copy to the gradebook."""
        content = save_state(self.folder, self.state)
        copy_state(content, self.state.revision, self.gradebook)

    def warn(self, text: str) -> None:
        """Add a warning to the run's summary and report, once."""
        if text not in self.warnings:
            self.warnings.append(text)

    def _list_submitted_chapters(self) -> set[str]:
        """Return the chapters of which the ledger has attempts, in any format."""
        chapters = {
            record.chapter
            for record in self.ledger.records.values()
            if record.attempts and not record.removed_refs
        }
        chapters |= {str(stored.get("chapter", "")) for stored in self.ledger.older.values()}
        chapters.discard("")
        return chapters

    def _update_unreleased(self, new_chapters: set[str], handing_out: Collection[str]) -> None:
        """Keep chapters that nobody has released out of the handouts, until they are handed out.

        In a course that has never used `release`, every chapter counts as handed out.
        """
        unreleased = set(self.state.unreleased)
        if self.state.has_released:
            unreleased |= new_chapters
        unreleased -= set(handing_out)
        if sorted(unreleased) != self.state.unreleased:
            self.state.unreleased = sorted(unreleased)
            self.save()

    def _copy_due_dates(self) -> None:
        """Copy into the gradebook each declared due date that has changed since it was last copied.

        The gradebook's date is the one that counts, so one that was set in nbgrader stays until
        course.toml is next changed.
        """
        for chapter, layout in self.layouts.items():
            assignment = self.settings.assignment_of(chapter)
            declared = assignment.due or self.state.typed_due_dates.get(chapter)
            due = to_utc(declared, self.settings.zone) if declared else None
            # The row's id is included, so that a gradebook that is made anew gets the date too.
            copied = f"{layout.assignment} {due}" if due else ""
            if copied != self.state.copied_due_dates.get(chapter, ""):
                self.gradebook.set_due(layout, due)
                self.state.copied_due_dates[chapter] = copied
                self.save()
            elif assignment.due and due != layout.due:
                self._warn_of_other_due_date(chapter, layout, assignment)

    def _warn_of_other_due_date(
        self, chapter: str, layout: ChapterLayout, assignment: Assignment
    ) -> None:
        time = format_local_time(layout.due, self.settings.zone) if layout.due else "no time"
        self.warn(
            f"{chapter} is due at {time}, as was set in nbgrader, and not as {SETTINGS} "
            f"says for {toml_string(assignment.name)}."
        )


@contextmanager
def open_course(folder: Path, settings: Settings) -> Iterator[Course]:
    """Lock and open a course, or begin one, and take all that has been marked into the ledger."""
    with lock_course(folder):
        config = course_config(folder)
        directory = CourseDirectory(config=config)
        ledger = Ledger(folder)
        stored_state = load_state(folder)
        begin_settings(folder)
        with open_gradebook(directory) as gradebook:
            state = newest_state(stored_state, gradebook)
            chapters = Chapters(folder, config, gradebook)
            course = Course(folder, settings, directory, gradebook, chapters, ledger, state)

            is_new_or_of_format_1 = (
                not state.revision and not (folder / RECORDS / STATE_FILE).exists()
            )
            if is_new_or_of_format_1:
                format_1.remember_format_1(folder, ledger, state)
                course.save()
            course.load_chapters()
            if ledger.older:
                format_1.migrate(folder, ledger, gradebook, course.layouts, course.masters)
            course.rows_at_opening = course.import_manual_entries()
            yield course


def import_manual_entries(
    folder: Path,
    rows: GradebookRows,
    ledger: Ledger,
    layouts: dict[str, ChapterLayout],
    masters: dict[str, Master],
) -> None:
    """Leave the ledger with all that the gradebook knows, and the gradebook with a copy of it."""
    # The last step writes over the gradebook's copy, so whatever only that has must come out first.
    restore_from_gradebook(ledger, rows.gradebook)
    upgraded = upgrade_gradebook(folder, rows, ledger, layouts)
    import_entries(folder, rows, ledger, layouts, masters, upgraded)


def lock_course(folder: Path) -> AbstractContextManager[None]:
    """Keep other runs out of a course. Entering raises CourseError if one is under way."""
    return exclusive(folder / LOCK_FILE, f"{folder} is being graded by another run: wait for it.")


def is_course(folder: Path) -> bool:
    """Return whether a course has been begun in a folder."""
    return (folder / CONFIG_FILE).exists()


def has_records(folder: Path) -> bool:
    """Return whether `grade` has taken any work into a course."""
    if any(folder.glob(f"{RECORDS}/*/*.json")):
        return True
    # records/ may be lost. Then the gradebook has a copy, and submitted/ still shows the work.
    return any(folder.glob(f"submitted/*/*/{OUR_TIMESTAMP}"))
