"""Remembering the student's code that does not parse, to explain why an answer is missing."""

import re
from collections.abc import Iterable
from pathlib import Path

from gptcheck.notebooks.statements import describe_syntax_error, start_of


class SyntaxErrors:
    """The syntax errors found so far, each with the cell or statement that has it."""

    def __init__(self) -> None:
        self._errors: list[tuple[str, str]] = []

    def add(self, source: str, description: str) -> None:
        self._errors.append((source, description))

    def add_exception(self, source: str, error: SyntaxError) -> None:
        """Add an error that showed only when a statement ran.

        That is one such as a `break` outside a loop, or any in a module that the statement imports.
        """
        description = describe_syntax_error(error)
        path = str(error.filename)
        if path.endswith(".py"):
            description = f"in {Path(path).name}, {description}"
        self.add(source, description)

    def describe_errors_defining(self, names: Iterable[str]) -> list[str]:
        """Return a sentence for each piece of broken code that seems to define one of the names."""
        any_name = "|".join(re.escape(name) for name in names)
        if not any_name:
            return []
        # The code has no syntax tree, so its text is searched.
        patterns = [
            rf"^[ \t]*(?:def|class) +(?:{any_name})\b",  # def relu
            rf"^[ \t]*(?!return|print)\w+ +(?:{any_name}) *\(.*:",  # df relu(x):
            rf"^[ \t]*(?:from .*)?import .*\b(?:{any_name})\b",  # from mine import relu
            rf"^(?:{any_name}) *=(?!=)",  # relu = ...
        ]
        definition = re.compile("|".join(patterns), re.MULTILINE)
        return [
            f"The code that begins `{start_of(source)}` has a syntax error: {description}"
            for source, description in self._errors
            if definition.search(source)
        ]
