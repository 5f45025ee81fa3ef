"""From a chapter's source to its solved notebook, and from that to the learner's."""

import ast
import copy
import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jupytext
import nbformat
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from nbgrader.preprocessors import InstantiateTests, SaveCells

from gptcheck.notebooks import grade_ids
from gptcheck.reference import reference_source
from gptcheck.topics import CHALLENGES, EXERCISES
from gptcourse.authoring.preprocessors import release_preprocessors
from gptcourse.authoring.quizzes import quiz, self_checks
from gptcourse.notebook import figures
from gptcourse.notebook.locations import KERNEL
from gptcourse.notebook.stamps import stamp
from gptref import CourseError

FIGURE = re.compile(r"!\[(.*)\]\(figures/([\w.-]+\.png)\)")
FIGURE_LINE = re.compile(r"(?m)^(!\[.*\]\(figures/.*\))$")
NOTEBOOK_ONLY = "notebook-only"  # The tag of a cell that the website leaves out.
SOLUTION = re.compile(r"(?ms)^( *)### BEGIN SOLUTION$.*?### END SOLUTION$")


def built_notebooks(root: Path) -> Iterator[tuple[Path, bytes]]:
    """Every generated notebook of a checkout: where it belongs, and what it should hold."""
    sources = sorted((root / "solutions" / "source").glob("[0-9]*.py"))
    if not sources:
        raise CourseError("There are no chapter sources here: run `build` in a git checkout.")
    for source in sources:
        solved = solved_notebook(source)
        unsolved = learner_notebook(solved)
        for folder, notebook in [("solutions", solved), ("chapters", unsolved)]:
            # The solved one too, since nbgrader copies its metadata into an instructor's handout.
            notebook.metadata.update(stamp(unsolved))
            yield root / folder / f"{source.stem}.ipynb", f"{nbformat.writes(notebook)}\n".encode()


def solved_notebook(source: Path) -> NotebookNode:
    """A chapter with the reference answers in place, as nbgrader's "source" notebook."""
    cells = [
        cell
        for written in jupytext.read(source, fmt="py:percent").cells
        for cell in _cells(written, source)
    ]
    shown = [cell for cell in cells if cell.source.startswith("%%demo") and "name" not in cell]
    for last in shown[-1:]:
        last.source = last.source.replace("%%demo", f"%%demo --ends {source.stem[:2]}", 1)
    seen: Counter[str] = Counter()
    for cell in cells:
        digest = hashlib.sha256(cell.source.encode()).hexdigest()[:10]
        seen[digest] += 1
        cell.id = grade_ids.grade_id(cell) or cell.pop("name", f"{digest}-{seen[digest]}")
    metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    return new_notebook(cells=cells, metadata=metadata)


def learner_notebook(solved: NotebookNode) -> NotebookNode:
    """The same chapter with the answers taken out, by nbgrader's own preprocessors."""
    notebook = copy.deepcopy(solved)
    for step in release_preprocessors():
        if step not in (SaveCells, InstantiateTests):  # These need a course folder.
            notebook, _ = step().preprocess(notebook, {})
    return notebook


def _cells(cell: NotebookNode, source: Path) -> Iterator[NotebookNode]:
    options = cell.metadata
    if ("exercise" in options or "written" in options) and "points" not in options:
        raise CourseError(f"{source.name}: add points=N to each exercise and written cell.")
    if "written" in options:
        grading = _grading(
            grade_ids.WRITTEN + options.written, solution=True, points=options.points
        )
        yield new_markdown_cell(cell.source, metadata=grading)
        yield _points_cell(cell.source, source)
    elif "quiz" in options:
        yield from map(new_markdown_cell, quiz(cell.source, source.name))
    elif "self_check" in options:
        yield from map(new_markdown_cell, self_checks(cell.source, source.name))
    elif "notebook_only" in options:
        yield new_markdown_cell(cell.source, metadata={"tags": [NOTEBOOK_ONLY]})
    elif "challenge" in options:
        yield from _challenge_cells(options.challenge, source)
    elif cell.cell_type == "markdown":
        yield from _prose_and_figures(cell.source, source)
    elif "exercise" in options:
        name = options.exercise
        if name not in EXERCISES:
            raise CourseError(f"{source.name}: add the exercise {name!r} to its topic file.")
        metadata = _grading(grade_ids.ANSWER + name, solution=True)
        if not re.fullmatch(rf"from gptref(\.\w+)? import {name}", cell.source):
            metadata["starter"] = cell.source
        yield new_code_cell(with_solution_markers(reference_source(name)), metadata=metadata)
        grading = _grading(grade_ids.CHECK + name, points=options.points)
        yield new_code_cell(f'check("{name}", {name})', metadata=grading)
    elif "setup" in options:
        yield new_code_cell(cell.source, metadata=_grading(grade_ids.SETUP))
    else:
        magic = f"%%demo {options.get('demo', '')}".strip()
        yield new_code_cell(f"{magic}\n{cell.source}")


def _named(cell: NotebookNode, cell_id: str) -> NotebookNode:
    """A cell that the build adds, and whose id is not to come from its text."""
    cell.name = cell_id
    return cell


def _points_cell(model_answer: str, source: Path) -> NotebookNode:
    """The rubric travels in the cell's metadata, where a learner does not come upon it."""
    _, *points = re.split(r"\s*\d+ points?: ", model_answer.partition("**Rubric.**")[2].strip())
    if not points:
        raise CourseError(f"{source.name}: end the model answer in **Rubric.** 1 point: ...")
    code = (
        "%%demo\n# Write your answer above, save the notebook, and then run this.\n"
        f'viz.good_answer("{source.stem}")'
    )
    return _named(new_code_cell(code, metadata={grade_ids.POINTS: points}), grade_ids.POINTS)


def _challenge_cells(name: str, source: Path) -> Iterator[NotebookNode]:
    """nbgrader knows nothing of these, so a released chapter can gain them in mid-term."""
    if name not in CHALLENGES:
        raise CourseError(f"{source.name}: make {name!r} the CHALLENGE of its topic file.")
    answer = reference_source(name)
    stub = SOLUTION.sub(
        r"\1# YOUR CODE HERE\n\1raise NotImplementedError()", with_solution_markers(answer)
    )
    cell_id = grade_ids.CHALLENGE + name
    yield _named(new_code_cell(answer, metadata={"starter": stub}), cell_id)
    yield _named(new_code_cell(f'%%demo\ncheck("{name}", {name})'), f"checking-{name}")


def _grading(grade_id: str, solution: bool = False, points: float | None = None) -> dict[str, Any]:
    fields = {
        "grade_id": grade_id,
        "grade": points is not None,
        "solution": solution,
        "locked": not solution,
        "task": False,
        "schema_version": 3,
    }
    return {"nbgrader": fields if points is None else fields | {"points": points}}


def _prose_and_figures(text: str, source: Path) -> Iterator[NotebookNode]:
    """A cell for each figure, so that a notebook is whole wherever it goes, and for the rest."""
    for part in filter(None, (each.strip("\n") for each in FIGURE_LINE.split(text))):
        if figure := FIGURE.fullmatch(part):
            caption, name = figure.groups()
            png = (source.parent / "figures" / name).read_bytes()
            shown = f"![{caption}]({figures.address(png)})"
            yield new_markdown_cell(shown, metadata={figures.NAME: name})
        elif "](figures/" in part or part.count("<details") != part.count("</details>"):
            raise CourseError(
                f"{source.name}: put each figure, a PNG, on a line of its own and outside any "
                "<details>, and close each <details>."
            )
        else:
            yield new_markdown_cell(part)


def with_solution_markers(answer: str) -> str:
    """Mark each function's body as the solution, but not its docstring or `super().__init__()`."""
    top = ast.parse(answer).body[0]
    members = top.body if isinstance(top, ast.ClassDef) else [top]
    lines = answer.split("\n")
    for function in reversed([node for node in members if isinstance(node, ast.FunctionDef)]):
        first = function.body[0]
        given = ast.get_docstring(function) or ast.unparse(first) == "super().__init__()"
        start = first.end_lineno if given else first.lineno - 1
        assert start is not None and function.end_lineno is not None
        indent = " " * first.col_offset
        lines.insert(function.end_lineno, f"{indent}### END SOLUTION")
        lines.insert(start, f"{indent}### BEGIN SOLUTION")
    return "\n".join(lines)
