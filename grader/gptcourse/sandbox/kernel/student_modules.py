"""The .py files that a student hands in beside the notebook."""

import ast
import errno
import importlib
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import Any

from gptcheck.notebooks.statements import Statement, statements
from gptcourse.sandbox.job import MACHINE_FAULT, Job

BYTE_ORDER_MARK = "\ufeff"


class Modules:
    """Those that were put in the scratch folder, and what their source shows."""

    def __init__(self) -> None:
        self.folder = Path()
        self.sources: dict[PurePosixPath, str] = {}
        self._statements: dict[PurePosixPath, list[Statement]] = {}

    def install(self, job: Job, scratch: Path) -> list[str]:
        """Write a job's modules. Returns a note on each that had to be left out."""
        self.folder = scratch
        notes = []
        for name, source in job.modules.items():
            source = source.removeprefix(BYTE_ORDER_MARK)
            if _is_a_copy_of_the_instructors(name, source, job, scratch):
                continue
            if why := _objection(name, job, scratch) or _write(scratch / name, source):
                notes.append(f"the file {name} was left out, because {why}")
            else:
                self.sources[PurePosixPath(name)] = source
        importlib.invalidate_caches()
        return notes

    def called(self, name: str) -> list[list[Statement]]:
        """The code of every module of this name, and of those in a folder of this name."""
        return [self._read(path) for path in self.sources if name in path.with_suffix("").parts]

    def imported_by(self, code: Iterable[Statement]) -> list[list[Statement]]:
        """The code of every module that this code may load, directly or through another."""
        found: dict[PurePosixPath, list[Statement]] = {}
        waiting = list(code) if self.sources else []
        while waiting:
            names = set(_module_names(waiting.pop().node))
            for path in self.sources:
                name = path.parent.name if path.stem == "__init__" else path.stem
                if name in names and path not in found:
                    found[path] = self._read(path)
                    waiting += found[path]
        return list(found.values())

    def with_starred_names(self, statement: Statement) -> Statement:
        """`from mine import *`, known to bind what that module defines."""
        node = statement.node
        if not (isinstance(node, ast.ImportFrom) and "*" in statement.binds):
            return statement
        code = [each for module in self.imported_by([statement]) for each in module]
        return replace(statement, binds=statement.binds.union(*(each.binds for each in code)))

    @contextmanager
    def using(self, answers: Mapping[str, Any]) -> Iterator[None]:
        """Meanwhile, these answers stand for their names in the modules that have been loaded."""
        files = {self.folder / path for path in self.sources}
        loaded = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
        originals = [
            (namespace, name, namespace[name])
            for namespace in loaded
            if Path(str(namespace.get("__file__"))).absolute() in files
            for name in answers.keys() & namespace.keys()
        ]
        for namespace, name, _ in originals:
            namespace[name] = answers[name]
        try:
            yield
        finally:
            for namespace, name, original in originals:
                namespace[name] = original

    def _read(self, path: PurePosixPath) -> list[Statement]:
        if path not in self._statements:
            self._statements[path] = statements(self.sources[path])
        return self._statements[path]


def _is_a_copy_of_the_instructors(name: str, source: str, job: Job, scratch: Path) -> bool:
    """A handout's module often comes back as it went out, which needs no note."""
    if name not in job.files:
        return False
    return (scratch / name).read_text("utf-8-sig", "replace").splitlines() == source.splitlines()


def _objection(name: str, job: Job, scratch: Path) -> str:
    """Why a module may not be written, if there is a reason."""
    path = PurePosixPath(name)
    # A backslash or a colon would begin another folder or a drive on Windows.
    if path.is_absolute() or ".." in path.parts or re.search(r"[\\:\0]", name):
        return "its path leads out of the notebook's folder"
    if path.suffix != ".py":
        return "it is not a .py file"
    if any(_clashes(path, PurePosixPath(each)) for each in job.files):
        return "the instructor's file of that name is used"
    top = _import_path(path)[:1]
    if top and _is_a_library(top[0], scratch):
        return f"`{top[0]}` is the name of a library"
    return ""


def _import_path(path: PurePosixPath) -> tuple[str, ...]:
    """As in ("lib", "mine"), for both lib/mine.py and lib/mine/__init__.py."""
    parts = path.with_suffix("").parts
    return parts[:-1] if parts[-1] == "__init__" else parts


def _clashes(students: PurePosixPath, instructors: PurePosixPath) -> bool:
    """Whether the one would be imported in place of the other, or of a package that holds it."""
    if instructors.suffix != ".py":
        return False
    own, theirs = (_import_path(PurePosixPath(str(p).lower())) for p in (students, instructors))
    return bool(own) and theirs[: len(own)] == own


def _is_a_library(name: str, scratch: Path) -> bool:
    if name in sys.stdlib_module_names or name == "__main__":
        return True
    if not name.isidentifier():
        return False
    try:
        spec = find_spec(name)
    except ValueError:  # It is loaded already, and has no record of where from.
        return True
    if spec is None:
        return False
    places = list(spec.submodule_search_locations or [spec.origin or ""])
    return not all(Path(place).is_relative_to(scratch) for place in places)


def _write(path: Path, source: str) -> str:
    """Why the file could not be written, if it could not."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("xb") as file:  # Never over another, even if only their case differs.
            file.write(source.encode("utf-8", "replace"))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            os._exit(MACHINE_FAULT)
        return f"it could not be written ({error.strerror})"
    return ""


def _module_names(tree: ast.AST) -> Iterator[str]:
    """Every name that may be a module's: those in imports, and in text such as "mine.py"."""
    for node in ast.walk(tree):
        if isinstance(node, ast.alias):
            yield from node.name.split(".")
        elif isinstance(node, ast.ImportFrom):
            yield from (node.module or "").split(".")
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from re.findall(r"(\w+)\.py\b", node.value)
