"""The model answer and rubric for each wording that a written question has had.

An edition that has gone out holds no rubric, and the source holds only the latest. So the
gradebook remembers each one, for the answers that come in after its question has been replaced.
"""

from collections.abc import Iterable

from gptcheck.notebooks.grade_ids import grade_id
from gptcourse.grading.formgrader.gradebook import Gradebook
from gptcourse.hashing import digest
from gptcourse.notebook.cells import Notebook, without_whitespace
from gptcourse.notebook.master import DELIMITER, Master, questions_in


class Rubrics:
    def __init__(self, masters: Iterable[Master], gradebook: Gradebook | None = None) -> None:
        remembered = gradebook.rubrics() if gradebook else {}
        packaged: dict[str, str] = {}
        in_source: dict[str, str] = {}
        for master in masters:
            for solved in master.solved[:1]:
                packaged |= _rubrics_in(solved, master)
            for source in master.solved[1:]:
                in_source |= _rubrics_in(source, master)
        for question, rubric in in_source.items():
            if gradebook and remembered.get(question) != rubric:
                gradebook.keep_rubric(question, rubric)
        self._by_question = packaged | remembered | in_source
        self._versions: dict[str, str] = {}

    def for_wording(self, chapter: str, cell: str, asked: str) -> str:
        """Empty if that wording's rubric is not known."""
        return self._by_question.get(_question_id(chapter, cell, asked), "")

    def for_released_wording(self, master: Master, cell: str) -> str:
        """The source may have a new question already, which no student has been given."""
        return self.for_wording(master.chapter, cell, master.question(cell)) or master.rubric(cell)

    def version(self, master: Master) -> str:
        """Changes with any rubric that a page of this chapter may show."""
        if master.chapter not in self._versions:
            released = [self.for_released_wording(master, cell) for cell in master.graded]
            earlier = [
                self.for_wording(master.chapter, cell, asked)
                for cell, wordings in master.wordings.items()
                for asked in wordings
            ]
            self._versions[master.chapter] = digest(released, earlier)
        return self._versions[master.chapter]


def _question_id(chapter: str, cell: str, asked: str) -> str:
    return digest(chapter, cell, without_whitespace(asked))


def _rubrics_in(solved: Notebook, master: Master) -> dict[str, str]:
    rubrics = {}
    for answer, asked in questions_in(solved):
        if grade_id(answer) in master.wordings:
            question_id = _question_id(master.chapter, grade_id(answer), asked)
            rubrics[question_id] = DELIMITER.sub("", answer["source"]).strip()
    return rubrics
