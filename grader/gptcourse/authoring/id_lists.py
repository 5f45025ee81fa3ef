"""The lists of ids that users have stored: grade ids, and the ids of causes.

`build` adds the new ones and never takes one out, so a test can tell when one has been lost.
"""

import ast
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from gptcheck.notebooks.grade_ids import grade_id

GRADE_IDS, CAUSE_IDS = "tests/grade_ids.txt", "tests/cause_ids.txt"
# Every cause is written out in a call of one of these, as the argument in this place.
CAUSE_ARGUMENT = dict.fromkeys(["finding", "Mistake", "Mutation", "Verdict.failing"], 0)
CAUSE_ARGUMENT["Meaning"] = 1


def current_grade_ids(notebooks: dict[Path, bytes]) -> list[str]:
    return [
        f"{path.stem} {grade_id(cell)}"
        for path, content in notebooks.items()
        for cell in json.loads(content)["cells"]
        if grade_id(cell)
    ]


def current_cause_ids(root: Path) -> set[str]:
    trees = (ast.parse(path.read_bytes()) for path in (root / "grader").rglob("*.py"))
    calls = (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call))
    return {
        cause
        for call in calls
        if (place := CAUSE_ARGUMENT.get(ast.unparse(call.func))) is not None
        for cause in _spelled(call.args[place])
    }


def _spelled(argument: ast.expr) -> Iterator[str]:
    if isinstance(argument, ast.IfExp):
        yield from (*_spelled(argument.body), *_spelled(argument.orelse))
    elif isinstance(argument, ast.Constant) and isinstance(argument.value, str) and argument.value:
        yield argument.value


def grown_lists(root: Path, notebooks: dict[Path, bytes]) -> Iterator[tuple[Path, bytes]]:
    """Each list's file, and what it should hold."""

    def grown(name: str, current: Iterable[str]) -> tuple[Path, bytes]:
        path = root / name
        listed = path.read_text("utf-8").splitlines() if path.exists() else []
        return path, "".join(f"{line}\n" for line in dict.fromkeys([*listed, *current])).encode()

    yield grown(GRADE_IDS, current_grade_ids(notebooks))
    yield grown(CAUSE_IDS, sorted(current_cause_ids(root)))
