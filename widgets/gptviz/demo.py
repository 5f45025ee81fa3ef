"""The `%%demo` cell magic: run a cell if it can run, and otherwise say what it waits for."""

import ast
import re
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, magics_class
from IPython.display import display

from gptcheck import evaluate
from gptcheck.notebooks.cells import notice, under_grading
from gptcheck.notebooks.statements import statements
from gptcheck.topics import EXERCISES
from gptref import CourseError
from gptviz.consequences import consequences


@magics_class
class DemoMagics(Magics):
    shell: InteractiveShell

    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.held_up: dict[str, str] = {}  # Why each variable of a waiting cell does not exist.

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
        needs: set[str] = set()
        makes: set[str] = set()
        for statement in statements(cell):
            needs |= statement.uses - makes - statement.binds
            makes |= statement.binds
        held = sorted(needs & self.held_up.keys())
        reason = "" if "--unchecked" in line else self._unsolved(needs)
        if held and not reason:
            reason = self.held_up[held[0]]
            advice = f"This uses `{held[0]}`, from a cell above that has to run first. It said:\n"
            return self._wait(reason, makes, advice)
        if reason:
            return self._wait(reason, makes)
        try:
            result = self._run(cell)
        except CourseError as error:
            return self._wait(str(error), makes)
        except NameError as error:
            return self._wait(f"`{error.name}` is not defined. Run the cells above first.", makes)
        for name in makes:
            self.held_up.pop(name, None)
        return result

    def _show_consequences(self, chapter: str) -> None:
        try:
            if picture := consequences(chapter, self.shell.user_ns):
                display(picture)
        except CourseError as error:
            notice("wait", f"What your wrong answers do to a real model cannot be shown. {error}")

    def _unsolved(self, names: set[str]) -> str:
        answers = self.shell.user_ns
        unsolved = [
            f"`{name}`"
            for name in EXERCISES
            if name in names and not evaluate(name, answers.get(name), diagnose=False).passed
        ]
        if not unsolved:
            return ""
        checks = "its check passes" if len(unsolved) == 1 else "their checks pass"
        return f"Waiting for your {' and '.join(unsolved)}. Run this cell again once {checks}."

    def _wait(self, reason: str, makes: set[str], advice: str = "") -> None:
        self.held_up |= dict.fromkeys(makes - self.shell.user_ns.keys(), reason)
        notice("wait", advice + reason)

    def _run(self, cell: str) -> Any:
        """Run as IPython would, returning the last expression, but let exceptions through."""
        code = self.shell.transform_cell(cell)
        filename = self.shell.compile.cache(code)
        tree = ast.parse(code, filename)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            return exec(compile(tree, filename, "exec"), self.shell.user_ns)
        tree.body.pop()
        exec(compile(tree, filename, "exec"), self.shell.user_ns)
        return eval(compile(ast.Expression(last.value), filename, "eval"), self.shell.user_ns)
