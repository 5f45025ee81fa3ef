"""Finding which .py files some code imports. The code is only read, and it need not parse."""

import posixpath
import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*import[ \t]+(?P<modules>[^\n#;]+)")
FROM_IMPORT = re.compile(
    r"(?m)(?:^|[;:])[ \t]*from[ \t]+(?P<dots>\.*)(?P<module>[\w.]*)[ \t]+import[ \t]*"
    r"(?P<names>\([^()]*\)|[^\n#;]+)"
)


def modules_needed(cells: Iterable[str], text_of: Callable[[str], str | None]) -> dict[str, str]:
    """Return the text of each .py file that the cells import, directly or in turn, by its path.

    `text_of` returns the text at a path, or None if there is no such file.
    """
    waiting: set[str] = set()
    for cell in cells:
        waiting |= imported_files(cell)
    modules: dict[str, str] = {}
    while waiting:
        path = waiting.pop()
        if path in modules:
            continue
        text = text_of(path)
        if text is not None:
            modules[path] = text
            waiting |= imported_files(text, folder=posixpath.dirname(path))
    return dict(sorted(modules.items()))


def imported_files(code: str, folder: str = "") -> set[str]:
    """Return the paths at which the code's imports would be found, relative to the notebook.

    `from tools import norms` gives tools.py, tools/__init__.py, tools/norms.py and
    tools/norms/__init__.py. `folder` is where the code itself lies, for relative imports.
    """
    paths = set()
    for module in _imported_modules(code, folder):
        # Importing a.b imports a as well.
        for length in range(1, len(module) + 1):
            stem = "/".join(module[:length])
            paths |= {f"{stem}.py", f"{stem}/__init__.py"}
    return paths


def _imported_modules(code: str, folder: str) -> list[list[str]]:
    """Return whatever the code imports that may be a module, each as the parts of its name."""
    code = re.sub(r"#.*", "", code)
    modules = []
    for match in IMPORT.finditer(code):
        modules += [name.split(".") for name in _split_names(match["modules"])]
    for match in FROM_IMPORT.finditer(code):
        package: list[str] = []
        if match["dots"]:
            folders = PurePosixPath(folder).parts
            levels_up = len(match["dots"]) - 1
            package += folders[: len(folders) - levels_up]
        package += [part for part in match["module"].split(".") if part]
        modules.append(package)
        modules += [[*package, name] for name in _split_names(match["names"])]
    return modules


def _split_names(listed: str) -> list[str]:
    """Return the names in an import's list: "a.b as c, d" -> ["a.b", "d"]."""
    names = []
    for item in listed.strip("() \t").split(","):
        words = item.split()
        if words and re.fullmatch(r"\w+(\.\w+)*", words[0]):
            names.append(words[0])
    return names
