"""The lists of ids that users have stored: grade ids, and the ids of causes.

`build` adds the new ones and never takes one out, so a test can tell when one has been lost.
"""

import ast
import json
from collections.abc import Iterable
from pathlib import Path

from gptcheck.notebooks.grade_ids import grade_id

GRADE_IDS = "tests/grade_ids.txt"
CAUSE_IDS = "tests/cause_ids.txt"
# Every cause is written out in a call of one of these, as the argument in this place.
CAUSE_ARGUMENT = dict.fromkeys(["finding", "Mistake", "Mutation", "Verdict.failing"], 0)
CAUSE_ARGUMENT["Meaning"] = 1


def extend_id_lists(root: Path, notebooks: dict[Path, bytes]) -> list[tuple[Path, bytes]]:
    """Return the path of each list, and its content with any new ids at the end."""
    ids_by_path = {
        root / GRADE_IDS: current_grade_ids(notebooks),
        root / CAUSE_IDS: sorted(current_cause_ids(root)),
    }
    return [(path, _append_new_lines(path, ids)) for path, ids in ids_by_path.items()]


def current_grade_ids(notebooks: dict[Path, bytes]) -> list[str]:
    """Return a line such as "03_feed_forward check-gelu" for each cell with a grade id."""
    lines = []
    for path, content in notebooks.items():
        for cell in json.loads(content)["cells"]:
            if grade_id(cell):
                lines.append(f"{path.stem} {grade_id(cell)}")
    return lines


def current_cause_ids(root: Path) -> set[str]:
    """Return every cause id that is written out in the source under grader/."""
    causes: set[str] = set()
    for path in (root / "grader").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if not isinstance(node, ast.Call):
                continue
            position = CAUSE_ARGUMENT.get(ast.unparse(node.func))
            if position is not None:
                causes.update(_find_string_literals(node.args[position]))
    return causes


def _find_string_literals(argument: ast.expr) -> list[str]:
    """Return the strings that an argument can be: one for `"a"`, two for `"a" if x else "b"`."""
    if isinstance(argument, ast.IfExp):
        return _find_string_literals(argument.body) + _find_string_literals(argument.orelse)
    if isinstance(argument, ast.Constant) and isinstance(argument.value, str) and argument.value:
        return [argument.value]
    return []


def _append_new_lines(path: Path, lines: Iterable[str]) -> bytes:
    """Return a file's content, followed by those of the lines that it lacks."""
    old_lines = path.read_text("utf-8").splitlines() if path.exists() else []
    unique_lines = dict.fromkeys([*old_lines, *lines])
    return "".join(f"{line}\n" for line in unique_lines).encode()
