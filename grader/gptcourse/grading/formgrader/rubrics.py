"""The model answer and rubric for each wording that a written question has had.

An instructor may reword a question after it has gone out, and answers to the old wording still come
in. The edition that went out holds no rubric, and the instructor's source holds only the latest.
So the gradebook stores each rubric under a digest of the wording that it belongs to.
"""

from collections.abc import Iterable

from gptcheck.notebooks.grade_ids import grade_id
from gptcourse.grading.formgrader.gradebook import Gradebook
from gptcourse.hashing import digest
from gptcourse.notebook.cells import Notebook, without_whitespace
from gptcourse.notebook.master import DELIMITER, Master, questions_in


class Rubrics:
    """The known rubrics. Making this also stores those of the source in the gradebook."""

    def __init__(self, masters: Iterable[Master], gradebook: Gradebook | None = None) -> None:
        # A master's first solved notebook is the one that comes with gptcourse. Any after it is
        # the course's own source.
        packaged: dict[str, str] = {}
        in_source: dict[str, str] = {}
        for master in masters:
            for solved in master.solved[:1]:
                packaged |= _extract_rubrics(solved, master)
            for solved in master.solved[1:]:
                in_source |= _extract_rubrics(solved, master)

        stored = {}
        if gradebook:
            stored = gradebook.read_rubrics()
            gradebook.store_rubrics(
                {key: rubric for key, rubric in in_source.items() if stored.get(key) != rubric}
            )
        self._by_wording = packaged | stored | in_source
        # These two keep results that the page of every student needs.
        self._released: dict[tuple[str, str], str] = {}
        self._versions: dict[str, str] = {}

    def for_wording(self, chapter: str, cell: str, wording: str) -> str:
        """Return the rubric for one wording of a cell's question, or "" if it is not known."""
        return self._by_wording.get(_wording_id(chapter, cell, wording), "")

    def for_released_wording(self, master: Master, cell: str) -> str:
        """Return the rubric for the wording that students were given.

        The source may already have a newer question, which has not gone out.
        """
        key = (master.chapter, cell)
        if key not in self._released:
            rubric = self.for_wording(master.chapter, cell, master.question(cell))
            self._released[key] = rubric or master.rubric(cell)
        return self._released[key]

    def version(self, master: Master) -> str:
        """Return a digest of every rubric that a page of this chapter may show."""
        if master.chapter not in self._versions:
            released = [self.for_released_wording(master, cell) for cell in master.graded]
            earlier = []
            for cell, wordings in master.wordings.items():
                earlier += [self.for_wording(master.chapter, cell, text) for text in wordings]
            self._versions[master.chapter] = digest(released, earlier)
        return self._versions[master.chapter]


def _wording_id(chapter: str, cell: str, wording: str) -> str:
    return digest(chapter, cell, without_whitespace(wording))


def _extract_rubrics(solved: Notebook, master: Master) -> dict[str, str]:
    """Return the model answers in a solved notebook, by the id of their question's wording."""
    rubrics = {}
    for answer_cell, wording in questions_in(solved):
        cell = grade_id(answer_cell)
        if cell in master.wordings:
            model_answer = DELIMITER.sub("", answer_cell["source"]).strip()
            rubrics[_wording_id(master.chapter, cell, wording)] = model_answer
    return rubrics
