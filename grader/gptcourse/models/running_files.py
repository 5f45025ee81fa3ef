"""Running a user's script or notebook far enough to build its model, but not to train it.

Statements run in order, up to the first that trains or raises. After that only definitions run, so
that a later `torch.save` cannot put an untrained model in the place of a trained one.
"""

import ast
import io
import linecache
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any
from unittest.mock import patch

from gptcheck.judging.output import captured_output
from gptcheck.notebooks.reading import read_notebook
from gptcheck.notebooks.statements import compile_statement
from gptcheck.notebooks.statements import statements as cell_statements
from gptcheck.tracebacks import one_line
from gptcourse.files import decoded
from gptref import CourseError

# Not "__main__", so that whatever stands under `if __name__ == "__main__":` does not run.
MODULE_NAME = "audited_file"
MAX_SCRIPT_BYTES = 5_000_000
TRAINING_METHODS = {"backward", "fit"}
DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
HARMLESS_FUNCTIONS = {"len", "sorted", "min", "max", "torch.cuda.is_available"}


@dataclass(frozen=True)
class Statement:
    """One top-level statement of the file."""

    node: ast.stmt
    location: str  # Such as "line 3 of cell 7".
    compile: Callable[[], CodeType]


@dataclass
class Run:
    """How far a file ran."""

    interruption: str = ""  # Why not all of it did.
    first_error: str = ""


@contextmanager
def as_users_script(path: Path) -> Iterator[dict[str, Any]]:
    """Yield an empty module's namespace, with the surroundings that `python FILE` would give it."""
    module = ModuleType(MODULE_NAME)
    module.__file__ = str(path.resolve())
    sys.modules[MODULE_NAME] = module
    with (
        patch.object(sys, "path", [str(path.resolve().parent), *sys.path]),
        patch.object(sys, "argv", [str(path)]),
        patch.object(sys, "stdin", io.StringIO()),  # So that `input()` fails, and does not wait.
    ):
        yield vars(module)


def run_file(path: Path, namespace: dict[str, Any]) -> Run:
    statements = _read_statements(path)
    trainers = _find_training_functions(statements)
    run = Run()
    with captured_output():
        for statement in statements:
            if not run.interruption and _trains(statement.node, trainers):
                run.interruption = (
                    f"The audit does not train your model. It stopped before {statement.location}, "
                    "and ran only the definitions after that."
                )
            elif not run.interruption:
                _run_or_interrupt(statement, namespace, run)
            elif _only_defines(statement.node, namespace):
                with suppress(Exception):
                    exec(statement.compile(), namespace)
    return run


def describe_error(error: BaseException) -> str:
    """Return an exception on one line, and then the user's line that raised it, if any did."""
    text = one_line(error)
    if isinstance(error, ModuleNotFoundError):
        text += ". Install that package, or call `gptcheck.audit(model)` from a Python that has it."
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        source = linecache.getline(frame.f_code.co_filename, line).strip()
        if frame.f_globals.get("__name__") == MODULE_NAME and source:
            return f"{text}\nThat was on line {line}: `{source}`"
    return text


def _run_or_interrupt(statement: Statement, namespace: dict[str, Any], run: Run) -> None:
    try:
        exec(statement.compile(), namespace)
    except (Exception, SystemExit) as error:
        run.first_error = describe_error(error)
        run.interruption = (
            f"Running the file raised {run.first_error}\nThe audit ran only the definitions after "
            "that, so any weights that the file loads later are not loaded."
        )


def _read_statements(path: Path) -> list[Statement]:
    if path.suffix.lower() == ".ipynb":
        return _read_cells(path)
    if path.stat().st_size > MAX_SCRIPT_BYTES or path.suffix in (".pt", ".pth", ".safetensors"):
        raise CourseError(
            f"{path.name} is no Python script. Give the .py or .ipynb file with your model's code."
        )
    try:
        return _parse_script(decoded(path.read_bytes()), str(path.resolve()))
    except SyntaxError as error:
        where = f", on line {error.lineno}" if error.lineno else ""
        raise CourseError(f"{path.name} is not valid Python{where}: {error.msg}.") from None
    except ValueError:
        raise CourseError(f"{path.name} is not text. Give a .py or an .ipynb file.") from None


def _read_cells(path: Path) -> list[Statement]:
    """Return a notebook's statements, without its magics and its cells that are not Python."""
    result = []
    for number, cell in enumerate(read_notebook(path)["cells"], 1):
        for item in cell_statements(cell["source"]) if cell.get("cell_type") == "code" else []:
            if "get_ipython" not in item.uses or item.is_definition:
                location = f"line {item.node.lineno} of cell {number}"
                result.append(Statement(item.node, location, partial(compile_statement, item)))
    return result


def _parse_script(source: str, filename: str) -> list[Statement]:
    lines = io.StringIO(source, newline=None).readlines()
    tree = ast.parse("".join(lines))
    linecache.cache[filename] = (len(source), None, lines, filename)  # Messages quote from here.
    result = []
    for node in tree.body:
        compile_node = partial(compile, ast.Module([node], []), filename, "exec")
        result.append(Statement(node, f"line {node.lineno}", compile_node))
    return result


def _called_names(node: ast.AST) -> set[str]:
    """Return the last name of each function that some code calls: "backward" for `a.backward()`."""
    calls = [item for item in ast.walk(node) if isinstance(item, ast.Call)]
    return {ast.unparse(call.func).rpartition(".")[2] for call in calls}


def _find_training_functions(statements: list[Statement]) -> set[str]:
    """Return the names whose call trains a model, by itself or through another function."""
    nodes = [node for statement in statements for node in ast.walk(statement.node)]
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    trainers = set(TRAINING_METHODS)
    # Training code that is imported cannot be read here, and is known by its name.
    imports = [node for node in nodes if isinstance(node, ast.alias)]
    trainers |= {node.asname or node.name for node in imports if node.name.startswith("train")}
    for _ in functions:
        found = {function.name for function in functions if _called_names(function) & trainers}
        if found <= trainers:
            break
        trainers |= found
    return trainers


def _trains(node: ast.stmt, trainers: set[str]) -> bool:
    is_main_block = isinstance(node, ast.If) and "__name__" in ast.unparse(node.test)
    if isinstance(node, DEFINITIONS) or is_main_block:
        return False
    return bool(_called_names(node) & trainers)


def _only_defines(node: ast.stmt, namespace: dict[str, Any]) -> bool:
    """Return whether a statement defines something, or sets a name by calling only classes."""
    if isinstance(node, DEFINITIONS):
        return True
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return False
    for call in ast.walk(node):
        if isinstance(call, ast.Call) and ast.unparse(call.func) not in HARMLESS_FUNCTIONS:
            name = ast.unparse(call.func)
            value = namespace.get(name, {"dict": dict, "list": list, "set": set}.get(name))
            is_own_class = isinstance(value, type) and value.__module__ in (MODULE_NAME, "builtins")
            if not is_own_class:
                return False
    return True
