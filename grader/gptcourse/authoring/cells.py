"""Turning one cell of a chapter's source into the cells of the solved notebook.

The options on a source cell's `# %%` line say what kind it is, as in
`# %% exercise="gelu" points=2`. docs/authors.md describes each kind.
"""

import ast
import re
from pathlib import Path
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell

from gptcheck.notebooks import grade_ids
from gptcheck.reference import reference_source
from gptcheck.topics import CHALLENGES, EXERCISES
from gptcourse.authoring.quizzes import render_quiz, render_self_checks
from gptcourse.authoring.setup_cell import add_install_lines
from gptcourse.notebook import figures
from gptref import CourseError

FIGURE = re.compile(r"!\[(.*)\]\(figures/([\w.-]+\.png)\)")
FIGURE_LINE = re.compile(r"(?m)^(!\[.*\]\(figures/.*\))$")
SOLUTION = re.compile(r"(?ms)^( *)### BEGIN SOLUTION$.*?### END SOLUTION$")
STUB = r"\1# YOUR CODE HERE\n\1raise NotImplementedError()"  # Replaces a SOLUTION, at its indent.
RUBRIC_ITEM_START = re.compile(r"\s*\d+ points?: ")
NOTEBOOK_ONLY = "notebook-only"  # The tag of a cell that the website leaves out.
CHALLENGE_CHECK = "checking-"  # Begins the id of the cell that checks a challenge.
# A key on a cell that has no grade id, and whose id must stay the same when its text changes.
# The build moves its value into the cell's `id`.
FIXED_ID = "fixed_id"


def expand_cell(cell: NotebookNode, source: Path) -> list[NotebookNode]:
    """Return the notebook's cells for one cell of the chapter source at `source`."""
    options = cell.metadata
    is_graded = "exercise" in options or "written" in options
    if is_graded and "points" not in options:
        raise CourseError(f"{source.name}: add points=N to each exercise and written cell.")

    if "written" in options:
        return [_make_written_answer(cell), _make_rubric_cell(cell.source, source)]
    if "quiz" in options:
        return [new_markdown_cell(text) for text in render_quiz(cell.source, source.name)]
    if "self_check" in options:
        return [new_markdown_cell(text) for text in render_self_checks(cell.source, source.name)]
    if "notebook_only" in options:
        return [new_markdown_cell(cell.source, metadata={"tags": [NOTEBOOK_ONLY]})]
    if "challenge" in options:
        return _make_challenge(options.challenge, source)
    if cell.cell_type == "markdown":
        return _split_at_figures(cell.source, source)
    if "exercise" in options:
        return _make_exercise(cell, source)
    if "setup" in options:
        code = add_install_lines(cell.source)
        return [new_code_cell(code, metadata=_nbgrader_metadata(grade_ids.SETUP))]
    # Any other code is a demonstration.
    magic = f"%%demo {options.get('demo', '')}".strip()
    return [new_code_cell(f"{magic}\n{cell.source}")]


def _make_exercise(cell: NotebookNode, source: Path) -> list[NotebookNode]:
    """Return an exercise's answer cell, which holds the reference's answer, and its check."""
    name = cell.metadata.exercise
    if name not in EXERCISES:
        raise CourseError(f"{source.name}: add the exercise {name!r} to its topic file.")

    answer_metadata = _nbgrader_metadata(grade_ids.ANSWER + name, is_solution=True)
    # A source cell that only imports the answer gets nbgrader's stub. Any other is starter code.
    if not re.fullmatch(rf"from gptref(\.\w+)? import {name}", cell.source):
        answer_metadata["starter"] = cell.source
    answer = add_solution_markers(reference_source(name))
    check_metadata = _nbgrader_metadata(grade_ids.CHECK + name, points=cell.metadata.points)
    return [
        new_code_cell(answer, metadata=answer_metadata),
        new_code_cell(f'check("{name}", {name})', metadata=check_metadata),
    ]


def _make_challenge(name: str, source: Path) -> list[NotebookNode]:
    """Return a challenge's answer cell and its check.

    They have no nbgrader metadata, so that a released chapter can gain a challenge in mid-term.
    So nbgrader does not protect the answer from being deleted, and that is done here.
    """
    if name not in CHALLENGES:
        raise CourseError(f"{source.name}: make {name!r} the CHALLENGE of its topic file.")
    answer = reference_source(name)
    starter = SOLUTION.sub(STUB, add_solution_markers(answer))
    answer_cell = new_code_cell(answer, metadata={"starter": starter, "deletable": False})
    answer_cell[FIXED_ID] = grade_ids.CHALLENGE + name
    check_cell = new_code_cell(f'%%demo\ncheck("{name}", {name})')
    check_cell[FIXED_ID] = CHALLENGE_CHECK + name
    return [answer_cell, check_cell]


def _make_written_answer(cell: NotebookNode) -> NotebookNode:
    """Return the cell for the answer to a written question, which holds the model answer."""
    grade_id = grade_ids.WRITTEN + cell.metadata.written
    metadata = _nbgrader_metadata(grade_id, is_solution=True, points=cell.metadata.points)
    return new_markdown_cell(cell.source, metadata=metadata)


def _make_rubric_cell(model_answer: str, source: Path) -> NotebookNode:
    """Return the cell that shows what a good answer says, once the learner has written theirs.

    The rubric's items are kept in its metadata, where a learner does not see them by accident.
    """
    _, _, rubric = model_answer.partition("**Rubric.**")
    _, *items = RUBRIC_ITEM_START.split(rubric.strip())
    if not items:
        raise CourseError(f"{source.name}: end the model answer in **Rubric.** 1 point: ...")
    code = (
        "%%demo\n# Write your answer above, save the notebook, and then run this.\n"
        f'viz.good_answer("{source.stem}")'
    )
    cell = new_code_cell(code, metadata={grade_ids.POINTS: items})
    cell[FIXED_ID] = grade_ids.POINTS
    return cell


def _nbgrader_metadata(
    grade_id: str, is_solution: bool = False, points: float | None = None
) -> dict[str, Any]:
    """Return a cell's metadata. A learner edits a solution cell, and any other is locked."""
    fields: dict[str, Any] = {
        "grade_id": grade_id,
        "grade": points is not None,
        "solution": is_solution,
        "locked": not is_solution,
        "task": False,
        "schema_version": 3,
    }
    if points is not None:
        fields["points"] = points
    return {"nbgrader": fields}


def _split_at_figures(markdown: str, source: Path) -> list[NotebookNode]:
    """Return a cell for each figure in some Markdown, and one for each stretch of prose."""
    cells = []
    for piece in FIGURE_LINE.split(markdown):
        text = piece.strip("\n")
        if not text:
            continue
        if figure := FIGURE.fullmatch(text):
            caption, filename = figure.groups()
            cells.append(_make_figure(caption, source.parent / "figures" / filename))
        elif "](figures/" in text or text.count("<details") != text.count("</details>"):
            raise CourseError(
                f"{source.name}: put each figure, a PNG, on a line of its own and outside any "
                "<details>, and close each <details>."
            )
        else:
            cells.append(new_markdown_cell(text))
    return cells


def _make_figure(caption: str, png: Path) -> NotebookNode:
    """Return a cell with the picture embedded, so that the notebook needs no file beside it."""
    address = figures.address(png.read_bytes())
    return new_markdown_cell(f"![{caption}]({address})", metadata={figures.NAME: png.name})


def add_solution_markers(answer: str) -> str:
    """Return a function or a class with nbgrader's solution markers around each function's body.

    A docstring, or a first line of `super().__init__()`, stays outside, so the learner gets it.
    """
    definition = ast.parse(answer).body[0]
    members = definition.body if isinstance(definition, ast.ClassDef) else [definition]
    functions = [node for node in members if isinstance(node, ast.FunctionDef)]
    lines = answer.split("\n")
    for function in reversed(functions):  # From the bottom up, so that line numbers stay true.
        first_statement = function.body[0]
        if ast.get_docstring(function) or ast.unparse(first_statement) == "super().__init__()":
            start = first_statement.end_lineno
        else:
            start = first_statement.lineno - 1
        assert start is not None and function.end_lineno is not None
        indent = " " * first_statement.col_offset
        lines.insert(function.end_lineno, f"{indent}### END SOLUTION")
        lines.insert(start, f"{indent}### BEGIN SOLUTION")
    return "\n".join(lines)
