"""The known mistakes of all topics, as wrong variants of the reference answers.

The diagnosis compares these with an answer. Practice bugs and the class report show them.
"""

import ast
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
    target: str  # The exercise whose source is edited.
    fit: float | None = None  # The number that stands for FIT, once it has been fitted.

    @property
    def message(self) -> str:
        return self.mistake.message.format(fit=self.fit)


def variants_of(name: str) -> list[Variant]:
    """Return every known mistake that an answer could make: its own, and then its callees'."""
    name = CHECKED[name].mistakes_of or name
    callees = ingredients(name)
    direct = []
    in_callees = []
    for mistake in MISTAKES:
        for edit in mistake.edits:
            for target in edit.exercises:
                if target == name:
                    direct.append(Variant(mistake, edit, target))
                elif edit.spreads and target in callees:
                    in_callees.append(Variant(mistake, edit, target))
    return direct + in_callees


def wrong_answer(name: str, variants: tuple[Variant, ...]) -> Any:
    """Return the reference with these mistakes in it, or None if their edits collide."""
    name = CHECKED[name].mistakes_of or name
    fitted_number = next((variant.fit for variant in variants if variant.fit), None)
    parts: dict[str, Any] = {"FIT": fitted_number}
    for target in ingredients(name):
        source = reference_source(target)
        for variant in variants:
            if variant.target == target:
                edited = variant.edit.apply(source)
                if edited is None:
                    return None
                source = edited
        try:
            parts[target] = define_reference(target, parts, source)
        except SyntaxError:  # One edit has rewritten a line that the other had changed.
            return None
    return parts[name]


@cache
def ingredients(name: str) -> list[str]:
    """Return an exercise and the function exercises that its reference calls, callees first.

    Modules are left out: a faulty one is found by watching the calls of an answer's parts.
    """
    exercise = CHECKED[name]
    # Random results are too blurred to tell a callee's fine mistakes apart.
    if exercise.summarise or exercise.own_mistakes_only:
        return [name]
    names = {name}
    for node in ast.walk(ast.parse(reference_source(name))):
        if isinstance(node, ast.Name) and node.id in CHECKED:
            is_function = node.id.islower()
            if is_function and node.id != name:
                names.update(ingredients(node.id))
    return [other for other in CHECKED if other in names]
