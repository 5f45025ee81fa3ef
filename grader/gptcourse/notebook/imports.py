"""Which .py files some code imports. The code is only read, and it need not parse."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePosixPath

IMPORT = re.compile(r"(?m)(?:^|[;:])[ \t]*import[ \t]+(?P<modules>[^\n#;]+)")
FROM_IMPORT = re.compile(
    r"(?m)(?:^|[;:])[ \t]*from[ \t]+(?P<dots>\.*)(?P<module>[\w.]*)[ \t]+import[ \t]*"
    r"(?P<names>\([^()]*\)|[^\n#;]+)"
)


def imported_files(code: str, folder: str = "") -> set[str]:
    """The paths at which the code's imports would be found, relative to the notebook.

    `from tools import norms` gives tools.py, tools/__init__.py, tools/norms.py and
    tools/norms/__init__.py. `folder` is where the code itself lies, for relative imports.
    """
    code = re.sub(r"#.*", "", code)
    modules = []
    for match in IMPORT.finditer(code):
        modules += [name.split(".") for name in _names(match["modules"])]
    for match in FROM_IMPORT.finditer(code):
        package: list[str] = []
        if match["dots"]:
            parts = PurePosixPath(folder).parts
            package = list(parts[: len(parts) - len(match["dots"]) + 1])
        package += [part for part in match["module"].split(".") if part]
        modules.append(package)
        modules += [[*package, name] for name in _names(match["names"])]
    paths = set()
    for module in modules:
        for length in range(1, len(module) + 1):
            stem = "/".join(module[:length])
            paths |= {f"{stem}.py", f"{stem}/__init__.py"}
    return paths


def _names(listed: str) -> list[str]:
    """From "a.b as c, d", the names "a.b" and "d"."""
    items = listed.strip("() \t").split(",")
    names = [item.split()[0] for item in items if item.split()]
    return [name for name in names if re.fullmatch(r"\w+(\.\w+)*", name)]


def modules_needed(cells: Iterable[str], text_of: Callable[[str], str | None]) -> dict[str, str]:
    """The text of each .py file that the cells import, directly or in turn, by its path.

    `text_of` gives the text at a path, or None if there is no such file.
    """
    found: dict[str, str] = {}
    waiting = set().union(*(imported_files(cell) for cell in cells))
    while waiting:
        path = waiting.pop()
        if path not in found and (text := text_of(path)) is not None:
            found[path] = text
            waiting |= imported_files(text, path.rpartition("/")[0])
    return dict(sorted(found.items()))
