"""An answer's source, with that of its helpers, as one text that can be patched and run."""

import ast
import copy
import linecache
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from torch import Tensor

from gptcheck.diagnosis.program.grafting import Grafted
from gptcheck.diagnosis.program.isolation import (
    COPY_FILENAME,
    only_computes,
    refuse_effects_of_copies,
)
from gptcheck.diagnosis.program.ownership import (
    find_definitions,
    find_functions,
    names_used,
    scope_of,
)
from gptcheck.judging.findings import Place

Definition = ast.FunctionDef | ast.ClassDef

MAX_LINES = 300  # A longer answer is not patched.

# One power of whole numbers can take hours, and nothing can stop it. So exponents are guarded,
# unless they are all written as numbers.
MAX_EXPONENT = 1024
COMPUTED_EXPONENT = re.compile(r"\*\*\s*[^\s\d]")


class Splice(NamedTuple):
    """The characters from one offset of a text to another, and what replaces them."""

    start: int
    end: int
    text: str


@dataclass(frozen=True)
class Source:
    """The text of some definitions, of which the last is the answer."""

    name: str  # The answer's.
    text: str
    origins: tuple[Place, ...]  # For each line of the text, the line that the learner wrote.
    namespace: dict[str, Any]
    mutable_globals: tuple[str, ...] = ()  # Those that it uses, and that a copy must not spoil.
    graft: Grafted | None = None  # Set if the answer is run with some of the reference's layers.

    def build(self, tree: ast.Module | None = None, **extra_globals: Any) -> Any:
        """Return a new answer that is made from this text, or from a syntax tree of it."""
        namespace = self.namespace | extra_globals
        for name in self.mutable_globals:
            value = namespace[name]
            namespace[name] = value.clone() if isinstance(value, Tensor) else copy.copy(value)
        if COMPUTED_EXPONENT.search(self.text):
            tree = _guard_exponents(tree or ast.parse(self.text))
            namespace[_check_exponent.__name__] = _check_exponent
        code = compile(tree, COPY_FILENAME, "exec") if tree else _compile_text(self.text)
        refuse_effects_of_copies()
        exec(code, namespace)
        answer = namespace[self.name]
        return replace(self.graft, answer=answer) if self.graft else answer

    def splice(self, splices: Iterable[Splice]) -> "Source":
        """Return an edited copy. Its `origins` are stale until `realign` has been called."""
        text = self.text
        for splice in sorted(splices, reverse=True):
            text = text[: splice.start] + splice.text + text[splice.end :]
        return replace(self, text=text)

    def realign(self, before: "Source") -> "Source":
        """Return this source with the right `origins`, given the one that it was edited from."""
        old_lines = [line.strip() for line in before.text.split("\n")]
        new_lines = [line.strip() for line in self.text.split("\n")]
        origins = []
        opcodes = SequenceMatcher(None, old_lines, new_lines).get_opcodes()
        for tag, old_start, old_end, new_start, new_end in opcodes:
            last_in_block = min(max(old_start, old_end - 1), len(old_lines) - 1)
            for offset, line in enumerate(new_lines[new_start:new_end]):
                was_moved = tag != "equal" and line in old_lines
                if was_moved:
                    origins.append(before.origins[old_lines.index(line)])
                else:
                    origins.append(before.origins[min(old_start + offset, last_in_block)])
        return replace(self, origins=tuple(origins))


@lru_cache(maxsize=1)  # A copy is built again for each trial that it is run on.
def _compile_text(text: str) -> CodeType:
    return compile(text, COPY_FILENAME, "exec")


def read_source(answer: Any) -> Source | None:
    """Return an answer's source, or None if it is unsafe to patch or cannot be found.

    It cannot be found for an answer that `exec` made.
    """
    if isinstance(answer, Grafted):
        source = read_source(answer.answer)
        return replace(source, graft=answer) if source else None
    name = ""
    lines: list[str] = []
    origins: list[Place] = []
    namespace: dict[str, Any] = {}
    used_names: set[str] = set()
    for definition in find_definitions(answer):
        functions = find_functions(definition)
        code = functions[0].__code__
        node = _find_node(definition, code)
        if node is None:
            if definition is answer:
                return None
            continue
        name = name or node.name
        places = _read_lines(node, code.co_filename, definition)
        # Helpers go before the code that uses them.
        origins = places + origins
        lines = [place.text.removeprefix(" " * node.col_offset) for place in places] + lines
        namespace = scope_of(functions[0]) | namespace
        for function in functions:
            used_names.update(names_used(function))
    if not 0 < len(lines) <= MAX_LINES:
        return None

    mutable_types = Tensor | list | dict | set
    mutable = [used for used in used_names if isinstance(namespace.get(used), mutable_types)]
    source = Source(name, "\n".join(lines), tuple(origins), namespace, tuple(mutable))
    return source if only_computes(ast.parse(source.text), namespace) else None


def _find_node(definition: Any, code: CodeType) -> Definition | None:
    """Return the `def` or `class` statement that made a definition, which holds this code."""
    kind = ast.ClassDef if isinstance(definition, type) else ast.FunctionDef
    for node in _parse_definitions("".join(linecache.getlines(code.co_filename))):
        holds_code = _first_line(node) <= code.co_firstlineno <= (node.end_lineno or 0)
        if isinstance(node, kind) and holds_code and node.name == definition.__name__:
            return node
    return None


@lru_cache(maxsize=16)
def _parse_definitions(text: str) -> list[Definition]:
    try:
        tree = ast.parse(text)
    except SyntaxError:  # The file has been saved again since it ran.
        return []
    return [node for node in ast.walk(tree) if isinstance(node, Definition)]


def _first_line(node: Definition) -> int:
    return min(part.lineno for part in [node, *node.decorator_list])


def _read_lines(node: Definition, filename: str, definition: Any) -> list[Place]:
    """Return each line of a definition as a place."""
    # A decorator that hands back the very same object has only registered it, and is left out.
    first = _first_line(node) if hasattr(definition, "__wrapped__") else node.lineno
    return [
        Place(_name_function_at(node, line), line, linecache.getline(filename, line).rstrip())
        for line in range(first, (node.end_lineno or 0) + 1)
    ]


def _name_function_at(node: Definition, line: int) -> str:
    """Return a definition's name, or "Class.method" for a line inside a method."""
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            is_inside = member.lineno <= line <= (member.end_lineno or 0)
            if isinstance(member, ast.FunctionDef) and is_inside:
                return f"{node.name}.{member.name}"
    return node.name


def _guard_exponents(tree: ast.Module) -> ast.Module:
    """Wrap the exponent of each power in a call of `_check_exponent`."""
    for node in list(ast.walk(tree)):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow):
            guard = ast.copy_location(ast.Name(_check_exponent.__name__, ast.Load()), node.right)
            node.right = ast.copy_location(ast.Call(guard, [node.right], []), node.right)
    return tree


def _check_exponent(exponent: Any) -> Any:
    if type(exponent) is int and exponent > MAX_EXPONENT:
        raise OverflowError
    return exponent
