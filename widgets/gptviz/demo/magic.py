"""The `%%demo` cell magic: run a cell if it can run, and otherwise say what it waits for."""

import ast
import builtins
import re
from collections.abc import Collection
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.display import display

from gptcheck import evaluate
from gptcheck.notebooks.cells import notice, under_grading
from gptcheck.notebooks.hosts import cells_on_colab
from gptcheck.notebooks.reading import read_notebook
from gptcheck.notebooks.statements import is_demonstration
from gptcheck.topics import EXERCISES
from gptref import CourseError
from gptviz.demo import prerequisites, tracebacks
from gptviz.demo.consequences import consequences
from gptviz.demo.prerequisites import Cell
from gptviz.demo.written_answers import saved_notebook


def magic_first(lines: list[str]) -> list[str]:
    """IPython sees a cell magic only on a cell's first line, so move `%%demo` above comments."""
    if not is_demonstration("".join(lines)):
        return lines
    at = next(i for i, line in enumerate(lines) if line.lstrip().startswith("%%demo"))
    return [lines[at].lstrip(), *lines[:at], *lines[at + 1 :]]


@magics_class
class DemoMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.held_up: dict[Cell, str] = {}  # Cells that could not run, each with its error, if any.
        if magic_first not in shell.input_transformers_cleanup:
            shell.input_transformers_cleanup.append(magic_first)

    @cell_magic
    def demo(self, line: str, cell: str) -> Any:
        """Run the cell once the exercises that it names pass. Under grading, do nothing.

        `%%demo --unchecked` runs it on wrong answers too, for a cell that helps to debug them.
        `%%demo --ends 02` first shows what that chapter's wrong answers do to a real model.
        """
        if under_grading():
            return None
        if ending := re.search(r"--ends (\d+)", line):
            self._show_consequences(ending[1])
        this = Cell.of(cell)
        if reason := self._obstacle(this, "--unchecked" not in line):
            return self._wait(this, reason)
        try:
            result = self._run(cell)
        except CourseError as error:
            return self._wait(this, str(error), str(error))
        except BaseException as error:
            if type(error) is NameError and (reason := self._about_undefined(error, this)):
                return self._wait(this, reason)
            tracebacks.shorten(error, self.shell)
            raise
        self.held_up.pop(this, None)
        return result

    def _show_consequences(self, chapter: str) -> None:
        try:
            if picture := consequences(chapter, self.shell.user_ns):
                display(picture)
        except CourseError as error:
            notice("wait", f"What your wrong answers do to a real model cannot be shown. {error}")

    def _obstacle(self, this: Cell, is_checked: bool) -> str:
        """Why a cell cannot run. It is worked out afresh, since an answer may pass by now."""
        if is_checked and (unsolved := self._unsolved(this.needs)):
            return f"{unsolved[0]} Run this cell again once {unsolved[1]}."
        made_by_others = {name for cell in self.held_up if cell != this for name in cell.makes}
        missing = sorted(this.needs & made_by_others - self.shell.user_ns.keys())
        return self._what_to_run(missing[0], this, list(self.held_up)) if missing else ""

    def _what_to_run(self, name: str, this: Cell, cells: list[Cell]) -> str:
        defined = {*self.shell.user_ns, *vars(builtins)}
        to_run = prerequisites.yet_to_run(this.needs | {name}, cells, defined)
        to_run = [cell for cell in to_run if cell != this]
        if not to_run:
            return ""
        advice = prerequisites.advice(name, to_run)
        if unsolved := self._unsolved({need for cell in to_run for need in cell.needs}):
            return f"{unsolved[0]} Come back once {unsolved[1]}.\n{advice}"
        error = next(filter(None, map(self.held_up.get, to_run)), "")
        return f"{advice}\nLast time, it said: {error}" if error else advice

    def _about_undefined(self, error: NameError, this: Cell) -> str:
        """Says which cell makes a name. If none does, it is a slip, and the error gets a note."""
        name, cells = error.name or "", self._saved_cells()
        above = cells[: cells.index(this)] if this in cells else cells
        if any(name in cell.makes for cell in above):
            return self._what_to_run(name, this, above)
        known = {*self.shell.user_ns, *vars(builtins), *(n for cell in above for n in cell.makes)}
        for alike in get_close_matches(name, known - {name}, 1, 0.75):
            error.add_note(f"Did you mean `{alike}`?")
        error.add_note(
            f"No cell above, as last saved, makes `{name}`. Check its spelling."
            if cells
            else f"Either `{name}` is misspelt, or the cell that makes it has not been run."
        )
        return ""

    def _saved_cells(self) -> list[Cell]:
        """The code cells of this notebook's file, if it can be found."""
        history = "\n".join(self.shell.user_ns.get("In", []))
        for chapter in re.findall(r'earlier_answers\("(\w+)"', history)[-1:] or [""]:
            with suppress(CourseError):
                cells = cells_on_colab() or read_notebook(saved_notebook(chapter))["cells"]
                return [Cell.of(c["source"]) for c in cells if c.get("cell_type") == "code"]
        return []

    def _unsolved(self, names: Collection[str]) -> tuple[str, str] | None:
        """Which of these exercises do not pass, and the words for their passing."""
        answers = self.shell.user_ns
        unsolved = [
            f"`{name}`"
            for name in EXERCISES
            if name in names and not evaluate(name, answers.get(name), diagnose=False).passed
        ]
        checks = "its check passes" if len(unsolved) == 1 else "their checks pass"
        return (f"Waiting for your {' and '.join(unsolved)}.", checks) if unsolved else None

    def _wait(self, this: Cell, reason: str, error: str = "") -> None:
        self.held_up[this] = error
        notice("wait", reason)

    def _run(self, cell: str) -> Any:
        """Run as IPython would, returning the last expression, but let exceptions through."""
        code = "\n" + self.shell.transform_cell(cell)  # Lines are numbered as in the cell.
        number = len(self.shell.user_ns.get("In", [""])) - 1
        filename = self.shell.compile.cache(code, number)
        tree = ast.parse(code, filename)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            return exec(compile(tree, filename, "exec"), self.shell.user_ns)
        tree.body.pop()
        exec(compile(tree, filename, "exec"), self.shell.user_ns)
        return eval(compile(ast.Expression(last.value), filename, "eval"), self.shell.user_ns)
