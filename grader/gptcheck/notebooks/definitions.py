"""The one rule for what counts as a notebook's answer, in grading and for a learner alike.

1. The code is in the code cells, and in the answer cells whatever their type has become.
2. The answer is the last `def` or `class` of its name that runs. Failing any, it is the last other
   statement that gives the name a value which passes.
3. The names that it uses mean what they do at the notebook's end. If it does not pass that way,
   they mean what they did at its own cell, and last, what they were imported or defined as.
"""

import ast
import builtins
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.statements import DEFINITIONS, IMPORTS, Statement, compile_statement
from gptcheck.topics import EXERCISES

Program = tuple[Statement, ...]  # An answer and what it depends on, in the notebook's order.
Namespace = dict[str, Any]


def holds_code(cell: dict[str, Any]) -> bool:
    """One stray key turns a cell into Markdown, which must not cost its answer."""
    labels = (grade_ids.grade_id(cell), str(cell.get("id")))
    names = [x.removeprefix(grade_ids.ANSWER) for x in labels if x.startswith(grade_ids.ANSWER)]
    return cell.get("cell_type") == "code" or any(name in EXERCISES for name in names)


def find_definitions(name: str, among: list[Statement]) -> list[Statement]:
    """The statements that may be an answer, the last first."""
    binders = [s for s in among if name in s.binds and not isinstance(s.node, ast.Delete)]
    return ([s for s in binders if isinstance(s.node, DEFINITIONS)] or binders)[::-1]


def placeholders(statement: Statement) -> list[bool]:
    """For each function in a definition: whether it begins with the stub's placeholder still."""
    functions = (node for node in ast.walk(statement.node) if isinstance(node, ast.FunctionDef))
    bodies = ([node for node in f.body if not isinstance(node, ast.Expr)] for f in functions)
    return [ast.unparse(body[0]).startswith("raise NotImplementedError") for body in bodies if body]


def find_programs(
    name: str,
    answer: Statement,
    among: list[Statement],
    base: Collection[str],
    given: Collection[str] = (),
) -> list[Program]:
    """Each distinct way of reading an answer, in the order in which they are tried.

    The names of `base` have a meaning before any statement runs. Those `given` keep it.
    """
    provided = {*base, *dir(builtins), "*"}

    @cache
    def at_the_end(used: str) -> list[Statement]:
        binders = [s for s in among if used in s.binds]
        imports = [s for s in binders if isinstance(s.node, IMPORTS)]
        if used == name:
            binders = [answer]
        elif used in EXERCISES:  # A scratch variable that took such a name is no helper.
            defined = [s for s in binders if isinstance(s.node, DEFINITIONS)]
            binders = defined or (imports if used in provided else binders)
        if binders == imports and (binders or used in provided):
            return binders  # What changes a library is not part of an answer.
        needed = {*binders, *_changing(used, among)}
        return [s for s in among[among.index(binders[0]) if binders else 0 :] if s in needed]

    def at_its_cell(used: str) -> list[Statement]:
        found = at_the_end(used)
        first = answer.cell if used in provided or not found else found[0].cell
        answers = find_definitions(used, found) if used in EXERCISES else []
        kept = [s for s in answers if isinstance(s.node, DEFINITIONS)]
        last = answer.cell if kept else max(answer.cell, first)
        return [s for s in found if s.cell <= last or s in kept]

    def as_defined(used: str) -> list[Statement]:
        found = at_its_cell(used)
        kept = [s for s in found if isinstance(s.node, DEFINITIONS + IMPORTS)]
        return kept if used not in EXERCISES and (kept or used in provided) else found

    build_candidates = (
        _gathered([name], each, given) for each in (at_the_end, at_its_cell, as_defined)
    )
    return list(
        dict.fromkeys(tuple(s for s in among if s in needed) for needed in build_candidates)
    )


def _changing(name: str, among: list[Statement]) -> Iterator[Statement]:
    """The statements that change what a name holds, or that call a function which does."""
    functions = {
        f for s in among if isinstance(s.node, DEFINITIONS) and name in s.changes for f in s.binds
    }
    for statement in among:
        if not isinstance(statement.node, DEFINITIONS) and (
            name in statement.changes or functions & statement.uses
        ):
            yield statement


def _gathered(
    names: Collection[str], sources: Callable[[str], list[Statement]], given: Collection[str]
) -> set[Statement]:
    needed: set[Statement] = set()
    seen, waiting = set(given), {"*", *names}
    while waiting := waiting - seen:
        seen.add(used := waiting.pop())
        needed.update(found := sources(used))
        waiting.update(*(s.uses for s in found))
    return needed


def find_dependencies(names: Collection[str], among: list[Statement]) -> set[Statement]:
    """Every statement that defines or changes one of these names, or a name that those use."""

    def sources(used: str) -> list[Statement]:
        return [*(s for s in among if used in s.binds), *_changing(used, among)]

    return _gathered(names, sources, given=())


def execute(statement: Statement, namespace: Namespace) -> bool:
    """Whether a statement ran. One that raises may not matter; if it does, the check shows it."""
    try:
        exec(compile_statement(statement), namespace)
    except (Exception, SystemExit):
        return False
    return True


def build_candidates(
    name: str,
    among: list[Statement],
    base: Namespace,
    given: Collection[str] = (),
    run: Callable[[Statement, Namespace], bool] = execute,
) -> Iterator[tuple[Any, Program]]:
    """An answer built in each way of reading it, on a copy of `base`, and the code that ran."""
    for answer in find_definitions(name, among):
        has_run = False
        for program in find_programs(name, answer, among, base, given):
            namespace = dict(base)
            ran = tuple(statement for statement in program if run(statement, namespace))
            if answer in ran and name in namespace:
                has_run = True
                yield namespace[name], ran
        if has_run and isinstance(answer.node, DEFINITIONS):
            return
