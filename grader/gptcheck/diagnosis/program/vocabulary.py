"""What a reference answer is made of, as a guide to what a learner's may be lacking."""

import ast
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cache

from gptcheck.catalogue import ingredients
from gptcheck.reference import reference_source
from gptcheck.topics import EXERCISES

LIBRARIES = ("torch", "math", "nn", "F")


@dataclass
class Vocabulary:
    functions: dict[str, None] = field(default_factory=dict)  # As written. The dicts keep order.
    words: set[str] = field(default_factory=set)  # Every name and attribute.
    methods: dict[str, None] = field(default_factory=dict)  # With constant arguments: ".sum(-1)".
    keywords: dict[str, dict[str, None]] = field(default_factory=lambda: defaultdict(dict))
    numbers: dict[float, None] = field(default_factory=dict)
    texts: dict[str, None] = field(default_factory=dict)
    terms: dict[tuple[type, str], None] = field(default_factory=dict)  # Operators and operands.
    passed: dict[str, None] = field(default_factory=dict)  # Functions given as arguments.
    parts: dict[str, None] = field(default_factory=dict)  # What it keeps on `self`.
    statements: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def last_name(node: ast.AST) -> str:
    return getattr(node, "attr", None) or getattr(node, "id", "")


@cache
def vocabulary(name: str) -> Vocabulary:
    """Of an exercise and of those that it calls, since a learner may write those out again."""
    found = Vocabulary()
    for each in reversed(ingredients(name)):
        for node in ast.walk(ast.parse(reference_source(each))):
            _take(found, node)
            if each == name and isinstance(node, ast.FunctionDef):
                kind = "__init__" if node.name == "__init__" else ""
                found.statements[kind] += map(ast.unparse, filter(_is_an_action, ast.walk(node)))
    return found


def _is_an_action(node: ast.AST) -> bool:
    """A statement that is there for its effect, and so needs no other line to use it."""
    if isinstance(node, ast.Assign):
        return isinstance(node.targets[0], ast.Attribute)
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)


def _take(found: Vocabulary, node: ast.AST) -> None:
    found.words.add(last_name(node))
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        found.numbers[node.value] = None  # type: ignore[index]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str) and " " not in node.value:
        found.texts[node.value] = None
    elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
        found.parts[node.attr] = None
    elif isinstance(node, ast.BinOp):
        found.terms[type(node.op), ast.unparse(node.right)] = None
    elif isinstance(node, ast.Call):
        called = ast.unparse(node.func)
        found.keywords[last_name(node.func)].update(dict.fromkeys(map(ast.unparse, node.keywords)))
        given = [*node.args, *(keyword.value for keyword in node.keywords)]
        texts = map(ast.unparse, node.args)
        found.passed |= {text: None for text in texts if text in EXERCISES or text.startswith("F.")}
        if "." not in called or called.partition(".")[0] in LIBRARIES:
            found.functions[called] = None
        elif not any(isinstance(n, ast.Name) for each in given for n in ast.walk(each)):
            found.methods[f".{last_name(node.func)}{ast.unparse(node).removeprefix(called)}"] = None
