"""A course's own editions of the chapters: generating them with nbgrader, and reading them."""

import base64
import copy
import logging
import os
import re
from collections.abc import Collection, Iterator
from contextlib import chdir
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

import nbformat
from nbgrader.converters import GenerateAssignment, NbGraderException
from nbgrader.coursedir import CourseDirectory
from nbgrader.preprocessors import SaveCells
from traitlets import import_item
from traitlets.config import Config

from gptcheck.notebooks.grade_ids import grade_id, grading
from gptcheck.notebooks.reading import read_notebook
from gptcourse.files import copy_whole, write_if_absent
from gptcourse.grading.formgrader.gradebook import Gradebook, patient
from gptcourse.grading.public.files import files_beside
from gptcourse.grading.scoring.layout import ChapterLayout
from gptcourse.hashing import digest
from gptcourse.notebook.cells import Notebook, substance
from gptcourse.notebook.locations import chapter_names, notebooks
from gptcourse.notebook.master import Master, notebook_if_whole, packaged_masters, tests_in
from gptcourse.notebook.stamps import edition
from gptref import CourseError

EDITIONS = "editions"  # Every edition that has gone out, since students may hand in any of them.
LARGEST_DATA = 20_000_000


class GenerateChapter(GenerateAssignment):
    """nbgrader's own class finds notebooks by using their path as a pattern.

    That fails below a folder such as `Teaching [Fall 2026]`, so this one is told the path.
    """

    def init_notebooks(self) -> None:
        chapter = self.coursedir.assignment_id
        folder = self._format_source(chapter, self.coursedir.student_id)
        self.assignments = {folder: [f"{folder}{os.sep}{chapter}.ipynb"]}  # As it would spell it.
        self.notebooks: list[str] = []


@dataclass
class Chapters:
    course: Path
    config: Config
    gradebook: Gradebook
    fallen_back: dict[str, str] = field(default_factory=dict)  # Why a chapter cannot be generated.

    def source(self, chapter: str) -> Path:
        return self.course / "source" / chapter / f"{chapter}.ipynb"

    def released(self, chapter: str) -> Path:
        return self.course / "release" / chapter / f"{chapter}.ipynb"

    def load(self, wanted: Collection[str]) -> tuple[dict[str, ChapterLayout], dict[str, Master]]:
        """The chapters that the course has. Any that is wanted and is not whole is generated."""
        layouts, masters = self.gradebook.layouts(), {}
        for chapter in chapter_names():
            released = notebook_if_whole(self.released(chapter))
            if not _agree(released, layouts.get(chapter)):
                if chapter not in wanted and chapter not in layouts:
                    continue
                released = self._recover(chapter, layouts.get(chapter))
                layouts = self.gradebook.layouts()
            assert released
            masters[chapter] = self._master(chapter, released, layouts[chapter])
        return {chapter: layouts[chapter] for chapter in masters}, masters

    def _recover(self, chapter: str, layout: ChapterLayout | None) -> Notebook:
        """nbgrader deletes a chapter's release when it refuses an edit. That must cost no grade."""
        try:
            self.generate(chapter)
        except CourseError as refusal:
            kept = [each for each in self._editions(chapter) if _agree(each, layout)]
            if not kept:
                raise
            self.fallen_back[chapter] = refusal.message
            return kept[-1]
        return read_notebook(self.released(chapter))

    def _editions(self, chapter: str) -> list[Notebook]:
        paths = sorted((self.course / EDITIONS / chapter).glob("*.ipynb"))
        return list(filter(None, map(notebook_if_whole, paths)))

    def _master(self, chapter: str, released: Notebook, layout: ChapterLayout) -> Master:
        stock, editions = packaged_masters()[chapter], self._editions(chapter)
        if chapter not in self.fallen_back and editions[-1:] != [released]:
            name = f"{len(editions) + 1:04}-{digest(released['cells'])[:8]}.ipynb"
            copy_whole(self.released(chapter), self.course / EDITIONS / chapter / name)
        tests = {name: layout.sources.get(name, text) for name, text in tests_in(released).items()}
        solved = [*stock.solved, *filter(None, [notebook_if_whole(self.source(chapter))])]
        files = {
            name: base64.b64encode(path.read_bytes()).decode() for name, path in self.data(chapter)
        }
        return Master(chapter, released, tests, [stock.notebook, *editions], solved, files)

    def data(self, chapter: str) -> list[tuple[str, Path]]:
        """The instructor's files that are there when a chapter is graded, public or not."""
        folder = self.source(chapter).parent
        # A backup of the source holds every solution, and no test has a use for it.
        ignored = [*CourseDirectory(config=self.config).ignore, "*.ipynb", "*.ipynb[.~]*"]
        files = [
            (name, path)
            for name, path in files_beside(folder).items()
            if not any(fnmatch(part, pattern) for part in name.split("/") for pattern in ignored)
        ]
        if sum(path.stat().st_size for _, path in files) > LARGEST_DATA:
            raise CourseError(f"The files in {folder} are over 20 MB: keep them elsewhere.")
        return files

    def others(self) -> Iterator[Master]:
        """The instructor's own nbgrader assignments."""
        for path in sorted(
            [*self.course.glob("release/*/*.ipynb"), *self.course.glob("source/*/*.ipynb")]
        ):
            is_chapter = path.stem in packaged_masters() and path.stem == path.parent.name
            if not is_chapter and (notebook := notebook_if_whole(path)):
                yield Master(f"{path.parent.name}/{path.name}", notebook, {})

    def is_edited(self, chapter: str, layout: ChapterLayout) -> bool:
        """Whether the source would now give another notebook, or other tests, than it did."""
        released = notebook_if_whole(self.released(chapter))
        with_tests, notebook = self._preview(chapter)
        sources = {
            grade_id(cell): cell["source"] for cell in with_tests["cells"] if _is_stored(cell)
        }
        return (
            released is None
            or sources != layout.sources
            or _content(released) != _content(notebook)
            or edition(released) != edition(notebook)
        )

    def _converter(self, chapter: str, **where: str) -> GenerateAssignment:
        directory = CourseDirectory(
            config=self.config, assignment_id=chapter, notebook_id=chapter, **where
        )
        directory.db_url = patient(directory.db_url)
        converter = GenerateChapter(coursedir=directory, config=self.config, force=True)
        converter.log.setLevel(logging.CRITICAL)
        return converter

    def _preview(self, chapter: str) -> tuple[Notebook, Notebook]:
        """What generating would store and hand out, without touching the gradebook."""
        write_if_absent(self.source(chapter), notebooks("solutions")[chapter].read_bytes())
        converter, path = self._converter(chapter), self.source(chapter).resolve()
        names = {"student": ".", "assignment": chapter, "notebook": chapter}
        resources = {"nbgrader": names, "metadata": {"path": str(path.parent)}}
        try:
            notebook = with_tests = nbformat.read(path, 4)
            with chdir(self.course):
                for step in converter.preprocessors:
                    step = import_item(step) if isinstance(step, str) else step
                    if step is SaveCells:
                        with_tests = copy.deepcopy(notebook)
                    else:
                        notebook, resources = step(parent=converter).preprocess(notebook, resources)
        except CourseError:
            raise
        except Exception as error:  # nbgrader's steps raise many kinds.
            reason = re.sub(r"\s+", " ", str(error))[:200]
            raise CourseError(f"nbgrader cannot release {self.source(chapter)}: {reason}") from None
        return with_tests, notebook

    def generate(self, chapter: str) -> None:
        """As `nbgrader generate_assignment`, but the old release stands until the new is whole."""
        layout = self.gradebook.layouts().get(chapter)
        with_tests, _ = self._preview(chapter)
        names = {grade_id(cell) for cell in with_tests["cells"] if _is_stored(cell)}
        if layout and names != layout.sources.keys() and self.gradebook.has_submissions(layout):
            cells = ", ".join(sorted(names ^ layout.sources.keys()))
            raise CourseError(
                f"{self.source(chapter)} adds or removes {cells}, "
                "which nbgrader refuses once a chapter has hand-ins. Undo that edit."
            )
        with TemporaryDirectory(prefix=".release-", dir=self.course) as scratch:
            try:
                self._converter(chapter, release_directory=Path(scratch).name).start()
            except NbGraderException as error:
                raise CourseError(
                    f"nbgrader could not release {chapter}. `nbgrader generate_assignment` in "
                    f"{self.course} shows why. {error}"
                ) from None
            # The notebook alone. Which other files go with it is for the gate to say.
            copy_whole(Path(scratch, chapter, f"{chapter}.ipynb"), self.released(chapter))


def _is_stored(cell: dict[str, object]) -> bool:
    """Whether nbgrader keeps a cell in its gradebook."""
    return any(grading(cell).get(kind) for kind in ("grade", "solution", "locked", "task"))


def _agree(released: Notebook | None, layout: ChapterLayout | None) -> bool:
    """Whether a notebook has just the cells and the points that the gradebook has.

    It may not if either has been replaced by an older copy.
    """
    if not released or not layout:
        return False
    stored = {grade_id(cell): grading(cell) for cell in released["cells"] if _is_stored(cell)}
    if stored.keys() != layout.sources.keys():
        return False
    return all(stored[q.name].get("points") == q.points for q in layout.questions.values())


def _content(notebook: Notebook) -> list[object]:
    return [
        (substance(c), c["source"], grade_id(c), list(c.get("attachments", {})))
        for c in notebook["cells"]
    ]
