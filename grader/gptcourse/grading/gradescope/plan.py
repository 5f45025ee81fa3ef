"""What an autograder knows of its course. No student is named in it."""

import json
from dataclasses import asdict, dataclass, replace
from typing import Any

from gptcheck.notebooks.grade_ids import grading
from gptcourse.grading.course import Course
from gptcourse.grading.nbgrader_config import grading_seed
from gptcourse.grading.scoring.layout import ChapterLayout, Question
from gptcourse.notebook.cells import Notebook
from gptcourse.notebook.master import Master

PRIVATE = "private"  # The zip's folder that only the grader may read.
PLAN = f"{PRIVATE}/assignment.json"


@dataclass(frozen=True)
class Plan:
    name: str
    seed: int
    masters: dict[str, Master]
    questions: dict[str, list[Question]]  # By chapter, in the notebook's order.

    @classmethod
    def of(cls, course: Course, name: str, chapters: list[str]) -> "Plan":
        masters, questions = {}, {}
        for chapter in chapters:
            master = course.masters[chapter]
            # Today's edition joins the earlier ones only when the course is next opened.
            earlier = [each for each in master.earlier if each != master.notebook]
            masters[chapter] = replace(
                master, earlier=earlier, solved=list(map(_unrun, master.solved))
            )
            named = {each.name: each for each in course.layouts[chapter].questions.values()}
            questions[chapter] = [named[cell] for cell in master.graded if cell in named]
        return cls(name, grading_seed(course.folder), masters, questions)

    @classmethod
    def loads(cls, content: bytes) -> "Plan":
        data: dict[str, Any] = json.loads(content)
        masters = {chapter: Master(**each) for chapter, each in data["masters"].items()}
        questions = {c: [Question(**q) for q in each] for c, each in data["questions"].items()}
        return cls(data["name"], data["seed"], masters, questions)

    def dumps(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @property
    def layouts(self) -> dict[str, ChapterLayout]:
        """With no due date: lateness is Gradescope's."""
        return {
            chapter: ChapterLayout(chapter, chapter, None, {each.name: each for each in questions})
            for chapter, questions in self.questions.items()
        }

    def points(self, is_manual: bool) -> float:
        return sum(layout.maximum(is_manual) for layout in self.layouts.values())


def _unrun(notebook: Notebook) -> Notebook:
    """Running a source in JupyterLab must not make a zip out of date."""
    kept = ("cell_type", "id", "source")
    cells = [
        {key: cell[key] for key in kept if key in cell}
        | {"metadata": {"nbgrader": grading(cell)} if grading(cell) else {}}
        for cell in notebook["cells"]
    ]
    return {"cells": cells, "metadata": {}}
