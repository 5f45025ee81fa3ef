import ast
import re
from importlib import import_module

import pytest

from gptcheck.topics import CHAPTERS, EXERCISES
from support import ROOT

LAYERS = ["solutions/gptref", "grader/gptcheck", "widgets/gptviz", "grader/gptcourse"]
UNIX_ONLY = {"fcntl", "grp", "posix", "pty", "pwd", "readline", "resource", "termios", "tty"}


def imports(folder, nodes_of):
    found = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in nodes_of(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                found |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                found.add(node.module.partition(".")[0])
    assert "gptref" in found
    return found


@pytest.mark.parametrize("folder", LAYERS)
def test_imports_run_one_way_and_never_reach_a_test_dependency(folder):
    above = {layer.split("/")[1] for layer in LAYERS[LAYERS.index(folder) + 1 :]}
    assert not imports(folder, ast.walk) & {*above, "transformers", "pytest", "playwright"}


@pytest.mark.parametrize("folder", LAYERS)
def test_no_module_needs_unix_to_be_imported(folder):
    assert not imports(folder, lambda module: module.body) & UNIX_ONLY


def particulars(text):
    """The exercises and chapters that a text names, be it in code, in a message or in a comment."""
    return re.findall(
        rf"\b(?:{'|'.join([*EXERCISES, *CHAPTERS])}|[Cc]hapters? \d+|ch\d\d\w+)\b", text
    )


def test_the_judging_and_the_diagnosis_name_no_exercise():
    package = ROOT / "grader" / "gptcheck"
    paths = [
        *package.glob("judging/*.py"),
        *package.glob("diagnosis/**/*.py"),
        *package.glob("*.py"),
    ]
    found = {path.name: particulars(path.read_text("utf-8")) for path in paths}
    assert len(paths) > 10 and {name: each for name, each in found.items() if each} == {}
    assert particulars('if name == "gelu":  # In chapter 03.') == ["gelu", "chapter 03"]


def test_grade_id_prefixes_are_spelled_once():
    sources = [path for folder in LAYERS for path in (ROOT / folder).rglob("*.py")]
    spelled = re.compile(r"""["'](answer|check|written)-""")
    assert [p.name for p in sources if spelled.search(p.read_text("utf-8"))] == ["grade_ids.py"]


def test_the_released_names_still_import():
    """Programs and instructors' config files use these. The list may only grow."""
    for line in (ROOT / "tests" / "released_names.txt").read_text().splitlines():
        module, *names = line.split()
        assert [name for name in names if not hasattr(import_module(module), name)] == []
        import_module(module)
