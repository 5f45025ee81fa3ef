"""Choosing the lines to show for an operation, a parameter, or a step that is missing.

A mistake that shows in `forward` was often made in `__init__`, as with a mask or a scale that is
built there. So an operation's line can be followed by those that make its settings.
"""

import ast
import re
from collections.abc import Iterable, Mapping
from types import CodeType

from torch import Tensor, nn

from gptcheck.auditing.tracing import source
from gptcheck.auditing.tracing.graph import (
    Graph,
    Node,
    Operation,
    Site,
    Stack,
    View,
    ancestors,
    operations_of,
)
from gptcheck.judging.findings import Place
from gptcheck.tracebacks import place_in

# A layer's size or a tensor's shape is seldom the setting that is wrong.
SIZE_READERS = (".shape", ".size(")


class Lines:
    """Finds places in the source of one model."""

    def __init__(self, modules: Mapping[str, nn.Module], names: Mapping[int, list[str]]) -> None:
        """`modules` has every module by its path, and `names` every tensor's paths by its id."""
        self._modules = modules
        self._names = names

    def name_of(self, tensor: Tensor | None) -> str:
        return self._names.get(id(tensor), [""])[0]

    def at(self, *operations: Operation | None) -> list[Place]:
        """Return the line on which each operation was asked for."""
        stacks = [operation.stack for operation in operations if operation]
        return [source.place_of(stack[-1]) for stack in stacks if stack]

    def with_settings(self, *operations: Operation | None) -> list[Place]:
        """Return each operation's line, and then the lines that make its numbers and constants."""
        places = self.at(*operations)
        for operation in filter(None, operations):
            places += self.settings_of(operation)
        return places

    def settings_of(self, operation: Operation) -> list[Place]:
        constants = [view.node for view in operation.inputs if _is_constant(view.node)]
        places = self.makers_of(constants)
        if operation.stack:
            places += self._find_settings_at(operation.stack[-1])
        return places

    def makers_of(self, nodes: Iterable[Node]) -> list[Place]:
        """Return the lines that make some constants, such as a mask, the last step first."""
        places = []
        for node in reversed(ancestors(nodes)):
            if node.operation:
                places += self.at(node.operation)
            elif not node.is_learned:
                places += self.definition_of(self.name_of(node.original), with_feeders=True)
        return places

    def definition_of(self, path: str, with_feeders: bool = False) -> list[Place]:
        """Return the line that makes a parameter, a buffer or a layer, such as "h.0.ln_1.bias"."""
        parts = path.split(".")
        for depth in reversed(range(len(parts))):
            owner = self._modules.get(".".join(parts[:depth]))
            if owner is None:
                continue
            if places := self._find_attribute(owner, parts[depth:], with_feeders):
                return places
        return []

    def aliases_of(self, parameter: Tensor) -> list[Place]:
        """Return the line that gives a parameter a second name, if it has one."""
        first, *others = [name.split(".") for name in self._names.get(id(parameter), [""])]
        if not others:
            return []
        pairs = zip(first, others[0], strict=False)
        fork = next((index for index, (one, other) in enumerate(pairs) if one != other), 0)
        return self.definition_of(".".join(others[0][: fork + 1]), with_feeders=True)

    def filling(self, values: Tensor) -> list[Place]:
        """Return the lines of the model's classes that fill some tensor with this one's number."""
        number = float(values.flatten()[0])
        words = [f"fill_({number:g}", f"fill_({number}", f", {number:g})", f", {number})"]
        words += {0.0: ["zeros_(", "zero_("], 1.0: ["ones_("]}.get(number, [])
        return [place for place in self.containing(words) if "_(" in place.text]

    def containing(self, words: list[str], among: list[Operation] | None = None) -> list[Place]:
        """Return the lines with one of some words, in all methods or in those that ran `among`."""
        if among is None:
            codes = [code for item in self._modules.values() for code in source.methods_of(item)]
        else:
            codes = [site.code for operation in among for site in operation.stack]
        places = [place for code in dict.fromkeys(codes) for place in source.places_in(code)]
        return [place for place in places if any(word in place.text for word in words)]

    def mentioning(self, path: str) -> list[Place]:
        """Return the lines of `forward` that should use an unused part, such as "h.3.mlp.bias".

        They are those that name it or the list that holds it, or else the last ones.
        """
        parts = path.split(".")
        for depth in reversed(range(len(parts))):
            owner = self._modules.get(".".join(parts[:depth]))
            if owner is not None and source.methods_of(owner):
                forward = [code for code in source.methods_of(owner) if code.co_name == "forward"]
                places = [place for code in forward for place in source.places_in(code)]
                holders = [part for part in parts[depth:-1] or parts[depth:] if not part.isdigit()]
                name = re.compile(rf"\.{re.escape(holders[-1])}\b") if holders else None
                naming = [place for place in places if name and name.search(place.text)]
                return [*naming[:1], *self.returning(owner)]
        return []

    def holder_of(self, path: str) -> list[Place]:
        """Return the line that makes the plain list or dict in which a parameter lies."""
        parts = path.split(".")
        for depth in range(1, len(parts)):
            if ".".join(parts[:depth]) not in self._modules:
                return self.definition_of(".".join(parts[:depth]))
        return self.definition_of(path)

    def returning(self, model: nn.Module) -> list[Place]:
        """Return the last lines of a model's `forward`, the very last first."""
        forward = [code for code in source.methods_of(model) if code.co_name == "forward"]
        return source.places_in(forward[0])[::-1][:2] if forward else []

    def idle(self, *operations: Operation | None) -> list[Place]:
        """Return the calls whose results are lost, in the functions that led to some operations."""
        codes = [site.code for item in filter(None, operations) for site in reversed(item.stack)]
        return [place for code in dict.fromkeys(codes) for place in source.idle_places_in(code)]

    def outwards(self, operation: Operation) -> list[Place]:
        """Return the calls that led to an operation, any of which may have left something out."""
        return [source.place_of(site) for site in reversed(operation.stack[:-1])]

    def following(self, operation: Operation | None) -> list[Place]:
        """Return the line after an operation's, where a step that should come next is missing."""
        if not operation or not operation.stack:
            return []
        site = operation.stack[-1]
        last_line = getattr(source.expression_at(site), "end_lineno", site.line)
        return [place for place in source.places_in(site.code) if place.line > last_line][:1]

    def initialising(self, parameter: Tensor) -> list[Place]:
        """Return the lines that may draw a parameter's starting values, the likeliest first."""
        *path, name = self.name_of(parameter).split(".")
        owner = self._modules.get(".".join(path))
        own_methods = [code.co_qualname for code in source.methods_of(owner)] if owner else []
        words = [word for word in [*path[-1:], name] if word != "weight"]

        def rank(place: Place) -> tuple[bool, bool, bool]:
            is_usual = "0.02" in place.text or "init_range" in place.text
            names_it = any(word in place.text for word in words)
            return is_usual and not names_it, not names_it, place.function not in own_methods

        return sorted(
            self.containing(["normal_(", "uniform_(", "randn(", "rand(", "std ="]), key=rank
        )

    def callers(self, operations: list[Operation]) -> list[Place]:
        """Return the lines through which some operations were reached, the innermost first."""
        return [source.place_of(site) for item in operations for site in reversed(item.stack)][:2]

    def feeding(self, site: Site) -> list[Place]:
        """Return the lines that last set the variables and attributes which a site's line uses."""
        expression = source.expression_at(site)
        owner = site.frame.f_locals.get("self")
        places = []
        for node in ast.walk(expression) if expression else []:
            if isinstance(node, ast.Name):
                assignments = source.assignments_to(node.id, site.code)
                earlier = [(line, value) for line, value in assignments if line < site.line]
                if earlier and not _only_reads_size(earlier[-1][1]):
                    places.append(place_in(site.code, earlier[-1][0]))
            elif _is_attribute_of_self(node) and isinstance(owner, nn.Module):
                assert isinstance(node, ast.Attribute)
                places += self._find_attribute(owner, [node.attr], with_feeders=False)
        return places

    def describe_shapes(self, site: Site) -> str:
        """Return a sentence that gives the shapes of the tensors on a site's line, or ""."""
        words = dict.fromkeys(re.findall(r"(?<![\w.])\w+", source.place_of(site).text))
        values = {word: site.frame.f_locals.get(word) for word in words}
        shapes = [
            f"`{name}` has shape {tuple(value.shape)}"
            for name, value in values.items()
            if isinstance(value, Tensor)
        ]
        return f" There, {', '.join(shapes)}." if shapes else ""

    def calling(self, operation: Operation | None, beside: Operation | None) -> list[Place]:
        """Return the line that leads to an operation, in the function that also runs another.

        For an attention layer's first operation, beside the residual sum, it is the block's call
        of that layer. That is where a missing norm belongs.
        """
        if not operation or not beside:
            return []
        shared = count_shared_calls(operation.stack, beside.stack)
        return [source.place_of(operation.stack[shared - 1])] if shared else []

    def rearranging(self, views: Iterable[View], unless: Iterable[Operation]) -> list[Place]:
        """Return the lines of the `view`, `transpose` and like steps that led to some tensors.

        Those that torch takes by itself, inside one of the operations in `unless`, are left out.
        """
        inner_stacks = [operation.stack for operation in unless]
        stacks = [step.stack for view in views for step in view.history]
        stacks = [stack for stack in stacks if stack and stack not in inner_stacks]
        return [source.place_of(stack[-1]) for stack in stacks]

    def moving(self, node: Node) -> list[Place]:
        """Return the lines that rearranged an operation's inputs, the latest first."""
        places: list[Place] = []
        waiting = [node]
        while waiting:
            current = waiting.pop(0)
            views = [view for view in current.inputs if view.node.is_activation]
            unless = operations_of(
                [node, *(view.node for view in views if not _is_copy(view.node))]
            )
            places += self.rearranging(views, unless)[::-1]
            waiting += [view.node for view in views if _is_copy(view.node)]
        return places

    def _find_settings_at(self, site: Site) -> list[Place]:
        """Return the lines that set the numbers and torch layers which an expression names."""
        expression = source.expression_at(site)
        variables = site.frame.f_locals
        owner = variables.get("self")
        places = []
        for node in ast.walk(expression) if expression else []:
            if isinstance(node, ast.Name) and isinstance(variables.get(node.id), int | float):
                for line, value in source.assignments_to(node.id, site.code):
                    if line < site.line and not _only_reads_size(value):
                        places.append(place_in(site.code, line))
            elif _is_attribute_of_self(node) and isinstance(owner, nn.Module):
                assert isinstance(node, ast.Attribute)
                if not isinstance(getattr(owner, node.attr, None), Tensor):
                    places += self._find_attribute(owner, [node.attr], with_feeders=False)
        return places

    def _find_attribute(self, owner: nn.Module, path: list[str], with_feeders: bool) -> list[Place]:
        for code in source.methods_of(owner):
            places = []
            for _, value in source.assignments_to(f"self.{path[0]}", code):
                if isinstance(value, ast.Constant) and value.value is None:
                    continue  # A later call of `forward` makes the real value.
                if len(path) > 1:
                    value = source.narrow_to_item(value, path[1])
                place = source.place_of_value(value, code)
                feeders = _find_feeders(value, code, owner) if with_feeders else []
                if any(isinstance(node, ast.BinOp) for node in ast.walk(value)):
                    places += [place, *feeders]
                else:  # The line only stores what earlier lines have made.
                    places += [*feeders, place]
            if places:
                return places
        return []


def count_shared_calls(one: Stack, other: Stack) -> int:
    """Return how many of the user's functions were running for both of two operations."""
    count = 0
    for site, other_site in zip(one, other, strict=False):
        if site.frame is not other_site.frame:
            break
        count += 1
    return count


def find_discarded(graph: Graph, after: Iterable[Node]) -> list[Operation]:
    """Return the operations on some values whose results never reach the logits.

    `scores.masked_fill(...)`, with no `scores =` before it, is one.
    """
    used = set(operations_of(graph.used))
    users = [user for node in after for user in node.users if user not in used]
    return list(dict.fromkeys(users))


def _find_feeders(value: ast.expr, code: CodeType, owner: nn.Module) -> list[Place]:
    """Return the lines that make a value: in the functions that it calls, and before it."""
    feeders: dict[int, ast.expr] = {}
    called = []
    waiting = [value]
    while waiting:
        for node in ast.walk(waiting.pop(0)):
            if isinstance(node, ast.Call) and (function := source.function_called_by(node, owner)):
                called += source.places_in(function)[::-1]
            elif isinstance(node, ast.Name):
                for line, feeder in source.assignments_to(node.id, code):
                    if line < value.lineno and line not in feeders:
                        feeders[line] = feeder
                        waiting.append(feeder)
    lines = sorted(feeders, reverse=True)
    return called + [source.place_of_value(feeders[line], code) for line in lines]


def _is_copy(node: Node) -> bool:
    return bool(node.operation and node.operation.name == "clone")


def _is_constant(node: Node) -> bool:
    return not node.is_activation and not node.is_learned


def _is_attribute_of_self(node: ast.AST) -> bool:
    if not isinstance(node, ast.Attribute):
        return False
    return isinstance(node.value, ast.Name) and node.value.id == "self"


def _only_reads_size(value: ast.expr) -> bool:
    has_arithmetic = any(isinstance(node, ast.BinOp) for node in ast.walk(value))
    return not has_arithmetic and any(reader in ast.unparse(value) for reader in SIZE_READERS)
