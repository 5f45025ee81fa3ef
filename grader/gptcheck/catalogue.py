"""The known mistakes of all topics, as wrong variants of the reference answers."""

import ast
import re
from dataclasses import dataclass
from functools import cache
from typing import Any

from gptcheck.mistakes import Edit, Mistake
from gptcheck.reference import define_reference, reference_source
from gptcheck.topics import CHECKED, MISTAKES


@dataclass(frozen=True)
class Variant:
    """One way of making a mistake, in one reference answer."""

    mistake: Mistake
    edit: Edit
    target: str
    fit: float | None = None

    @property
    def message(self) -> str:
        return self.mistake.message.format(fit=self.fit)

    @property
    def clue(self) -> str:
        """The lines that it edits, with the words that it takes out or puts in said again."""
        lines, words = reference_source(self.target).split("\n"), []
        for old, new in self.edit.replacements:
            before, after = (set(re.findall(r"\w+|[^\w\s]+", text)) for text in (old, new))
            words += [
                *sorted(before ^ after) * 3,
                *[line for line in lines if old in line][-1:],
                old,
            ]
        return " ".join([*words, *re.findall("`(.*?)`", self.mistake.message) * 2])


@cache
def ingredients(name: str) -> list[str]:
    """An exercise and the function exercises that its reference calls, callees first.

    Modules are left out: a faulty one is found by watching the calls of an answer's parts.
    """
    used = {n.id for n in ast.walk(ast.parse(reference_source(name))) if isinstance(n, ast.Name)}
    called = [n for n in used & CHECKED.keys() - {name} if n.islower()]
    # Random results are too blurred to tell fine mistakes apart.
    if CHECKED[name].summarise or CHECKED[name].own_mistakes_only:
        called = []
    found = {name, *(inner for callee in called for inner in ingredients(callee))}
    return [n for n in CHECKED if n in found]


def variants_of(name: str) -> list[Variant]:
    """Every single known mistake that an answer to this exercise could make."""
    name = CHECKED[name].mistakes_of or name
    variants = [
        Variant(mistake, edit, target)
        for mistake in MISTAKES
        for edit in mistake.edits
        for target in edit.exercises
        if target == name or (edit.spreads and target in ingredients(name))
    ]
    return sorted(variants, key=lambda variant: variant.target != name)


def wrong_answer(name: str, variants: tuple[Variant, ...]) -> Any:
    """The reference with these mistakes in it, or None if their edits collide."""
    name = CHECKED[name].mistakes_of or name
    parts: dict[str, Any] = {"FIT": next((v.fit for v in variants if v.fit), None)}
    for target in ingredients(name):
        source: str | None = reference_source(target)
        for variant in variants:
            if source and variant.target == target:
                source = variant.edit.apply(source)
        if source is None:
            return None
        try:
            parts[target] = define_reference(target, parts, source)
        except SyntaxError:  # One edit has rewritten a line that the other had changed.
            return None
    return parts[name]
