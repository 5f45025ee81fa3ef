"""What an autograder knows of its course: the chapters, their points and the grading seed.

It goes into the zip as JSON, and no student is named in it. A zip carries the code that reads its
plan, so the format may change. The exception is the keys "name" and "masters", which a later
release reads in order to refresh the zip.
"""

import json
from dataclasses import asdict, dataclass, replace

from gptcheck.notebooks.grade_ids import grading
from gptcourse.grading.config import Assignment
from gptcourse.grading.scoring.layout import ChapterLayout, Question
from gptcourse.notebook.cells import Notebook
from gptcourse.notebook.master import Master

PRIVATE_FOLDER = "private"  # The zip's folder that only the grader may read.
PLAN_FILE = f"{PRIVATE_FOLDER}/assignment.json"


@dataclass(frozen=True)
class Plan:
    """One assignment, as its autograder sees it."""

    name: str
    seed: int
    masters: dict[str, Master]  # By chapter.
    questions: dict[str, list[Question]]  # By chapter, in the notebook's order.

    @property
    def layouts(self) -> dict[str, ChapterLayout]:
        """The chapters as scoring takes them. They have no due date: lateness is Gradescope's."""
        layouts = {}
        for chapter, questions in self.questions.items():
            by_name = {question.name: question for question in questions}
            layouts[chapter] = ChapterLayout(chapter, chapter, due=None, questions=by_name)
        return layouts

    def points(self, is_manual: bool) -> float:
        """Return the points of all the written answers, or of all the tests."""
        return sum(layout.maximum(is_manual) for layout in self.layouts.values())


def make_plan(
    assignment: Assignment, seed: int, masters: dict[str, Master], layouts: dict[str, ChapterLayout]
) -> Plan:
    """Return the plan of an assignment, given the masters and layouts of the whole course."""
    stable_masters = {}
    questions = {}
    for chapter in assignment.chapters:
        master = masters[chapter]
        stable_masters[chapter] = _make_stable(master)
        by_name = {question.name: question for question in layouts[chapter].questions.values()}
        questions[chapter] = [by_name[name] for name in master.graded if name in by_name]
    return Plan(assignment.name, seed, stable_masters, questions)


def encode_plan(plan: Plan) -> bytes:
    return json.dumps(asdict(plan)).encode()


def decode_plan(content: bytes) -> Plan:
    """Return the plan that `encode_plan`, of this same release, has encoded."""
    stored = json.loads(content)
    masters = {chapter: Master(**fields) for chapter, fields in stored["masters"].items()}
    questions = {}
    for chapter, stored_questions in stored["questions"].items():
        questions[chapter] = [Question(**fields) for fields in stored_questions]
    return Plan(stored["name"], stored["seed"], masters, questions)


def decode_assignment(content: bytes) -> Assignment:
    """Return the name and the chapters in an encoded plan, which may be of any release."""
    stored = json.loads(content)
    return Assignment(stored["name"], list(stored["masters"]))


def _make_stable(master: Master) -> Master:
    """Return a master without what changes by itself, and would make its zip seem out of date."""
    # Today's edition joins the earlier ones only when the course is next opened.
    earlier = [edition for edition in master.earlier if edition != master.notebook]
    solved = [_strip_outputs(notebook) for notebook in master.solved]
    return replace(master, earlier=earlier, solved=solved)


def _strip_outputs(notebook: Notebook) -> Notebook:
    """Return a notebook without the outputs and metadata that running it in JupyterLab adds."""
    cells = []
    for cell in notebook["cells"]:
        stripped = {key: cell[key] for key in ("cell_type", "id", "source") if key in cell}
        stripped["metadata"] = {"nbgrader": grading(cell)} if grading(cell) else {}
        cells.append(stripped)
    return {"cells": cells, "metadata": {}}
