import re
import runpy
import subprocess
import sys

import pytest
import torch

import gptref
from gptcheck.notebooks.assembling import Part
from gptcheck.notebooks.statements import statements
from gptcheck.topics import EXERCISES
from gptcourse.learner.export.imports import COURSE_PACKAGES, import_lines
from gptcourse.learner.export.linker import Linker
from gptcourse.learner.export.packages import find_requirements
from gptcourse.learner.export.renaming import rename_globals
from gptcourse.learner.workspace import copy_missing
from support import KNOWN, PROMPT, ROOT, chapter, invoke, run, save

# The same names mean different things in the two chapters, and some are the course's too.
NORM = """
from torch import rsqrt as root
SMALL = 0
def main(x): return x - x.mean(-1, keepdim=True)
def helper(x, SMALL=SMALL): return (main(x) ** 2).mean(-1, keepdim=True) + SMALL
print("scratch"); unused = 1 / 0
def layer_norm(x, scale, shift, eps=1e-5):
    # YOUR CODE HERE
    return main(x) * root(helper(x) + eps) * scale + shift  # Mine, café.
"""
GELU = """
from math import sqrt as root
from torch import softmax
from gptref import row_means as means
SMALL = 0.044715
def helper(x): return root(2 / math.pi) * (x + SMALL * x**3)
def gelu(x):
    gate = softmax(torch.stack([2 * helper(x), 0 * x], -1), -1)[..., :1]
    return x * means(gate)[..., 0]
"""
NEEDS_THE_COURSE = """
def pre_norm(x, n, f):
    if x is None:  # No check comes here.
        from gptviz import show
        show(x)
    return x + f(n(x))
"""
# Ways to take `row_means` from the course: code above the answer, code in it, and the call.
WAYS_TO_IMPORT = [
    ("", "from gptref import row_means", "row_means"),
    ("", "from gptref import (\n        gelu,\n        row_means as m,\n    )  # Mine.", "m"),
    ("", "from gptref import row_means; row_means = [row_means][0]", "row_means"),
    ("", "import math, gptref", "gptref.row_means"),
    ("", "import gptref as g; row_means = g.row_means", "row_means"),
    ("", "if True: import MODULE", "MODULE.row_means"),
    ("", "import MODULE as module", "module.row_means"),
    ("", "from gptref import SUBMODULE as module", "module.row_means"),
    ("", "import gptviz; from gptcheck import check", "row_means"),
    ("import gptref", "", "gptref.row_means"),
    ("from MODULE import *", "", "row_means"),
    ("try:\n    from gptref import row_means as main\nexcept ImportError:\n    pass", "", "main"),
    ("if True:\n    import gptref as main", "", "main.row_means"),
    ("class Tools:\n    from gptref import row_means", "", "Tools.row_means"),
    ("def main(x): return x", "main(x); from gptref import row_means as f", "f"),
    ("def helper():\n    from gptref import row_means\n    return row_means", "", "helper()"),
]
ANSWER = """
{}
def layer_norm(x, scale, shift, eps=1e-5):
    {}
    centred = x - {}(x.reshape(-1, x.shape[-1])).reshape(*x.shape[:-1], 1)
    return centred / (centred.pow(2).mean(-1, keepdim=True) + eps).sqrt() * scale + shift
"""
# One of gptref's names, which the reference's GPT-2 does not need, as a helper and as an import.
HELPER_NAMED_LIKE_THE_COURSES = """
def sample_text(x): return x.mean(-1, keepdim=True)
def row_means(x): return sample_text(x)
"""
IMPORTS_INSIDE = """
def gelu(x):
    import yaml
    from gptref import sample_text, row_means as means
    assert isinstance(sample_text(), str)
    if x is None:
        import my_plots
    inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)
    return 0.5 * x * (1 + torch.tanh(means(inner.reshape(-1, 1)).reshape(x.shape)))
"""
WITHOUT_THE_COURSE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["gptref", "gptcheck", "gptviz", "gptcourse"]))
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.mark.lengthy
def test_clashing_helpers_and_who_wrote_what(tmp_path):
    for name, answers in {
        "02_layernorm": {"layer_norm": NORM, "LayerNorm": "class LayerNorm(nn.Module): pass"},
        "03_feed_forward": {"gelu": GELU},
        "04_shortcuts": {"pre_norm": NEEDS_THE_COURSE},
    }.items():
        save(chapter(name, "chapters", **answers), tmp_path / f"{name}.ipynb")
    (tmp_path / "my_gpt.py").write_text("# My edits")
    output = invoke("export", tmp_path).stdout
    assert (tmp_path / "backups" / "my_gpt-1.py").read_text() == "# My edits"
    text = (tmp_path / "my_gpt.py").read_text("utf-8")
    for account in (output, text):
        assert "Your own answers in it: 2." in account
        assert "reference's (does not pass its check): LayerNorm." in account
        assert "Left out (yours needs its notebook, or the course): pre_norm." in account
    assert "# Mine, café." in text and "# The reference's.\nclass LayerNorm" in text
    assert not re.search(r"(?m)^(from|import) gpt|scratch|YOUR CODE", text)
    assert "def analogy" not in text, "the reference supplies only what is needed"
    exported = runpy.run_path(str(tmp_path / "my_gpt.py"))
    config = gptref.GPTConfig(17, 7, 12, 3, 2)
    mine, reference = exported["GPT"](config).eval(), gptref.GPT(config).eval()
    mine.load_state_dict(reference.state_dict())
    ids = torch.tensor([[1, 2, 3]])
    torch.testing.assert_close(mine(ids), reference(ids))


def link_layer_norm(*way):
    module = gptref.row_means.__module__
    source = ANSWER.format(*way).replace("SUBMODULE", module.removeprefix("gptref."))
    parts = {name: Part(None, "not written") for name in EXERCISES}
    parts["layer_norm"] = Part(code=tuple(statements(source.replace("MODULE", module))))
    linker = Linker(parts, {"main": "taken"})
    linker.add_exercise("layer_norm")
    return linker


@pytest.mark.parametrize("way", WAYS_TO_IMPORT, ids=str)
def test_any_import_of_the_reference_is_replaced_by_its_code(way, monkeypatch):
    linker = link_layer_norm(*way)
    assert linker.tied_to_course == []
    text = "\n".join([*import_lines(linker.imports), *(piece.source for piece in linker.pieces)])
    x, scale, shift = torch.randn(2, 3, 4), torch.randn(4), torch.randn(4)
    expected = gptref.layer_norm(x, scale, shift)
    for module in list(sys.modules):
        if module.startswith(COURSE_PACKAGES):
            monkeypatch.setitem(sys.modules, module, None)
    exported = {}
    exec(text, exported)
    torch.testing.assert_close(exported["layer_norm"](x, scale, shift), expected)


@pytest.mark.parametrize(
    "way",
    [
        ("import gptref", "", "getattr(gptref, 'row_means')"),
        ("import importlib", "", "importlib.import_module('gptref').row_means"),
        ("", "", "__import__('gptref').row_means"),
        ("from gptviz import show", "if x is None: show(x)", "row_means"),
        ("", "if x is None: import gptcheck; gptcheck.check(x)", "row_means"),
        ("", "from gptref import checkable_instructions as read; read()", "row_means"),
    ],
    ids=str,
)
def test_what_cannot_be_copied_is_noticed_without_running_it(way):
    assert link_layer_norm(*way).tied_to_course == ["layer_norm"]


@pytest.mark.kernel
def test_a_file_with_imports_inside_functions_runs_without_the_course(tmp_path):
    for name, answers in {
        "00_welcome": {"row_means": HELPER_NAMED_LIKE_THE_COURSES},
        "03_feed_forward": {"gelu": IMPORTS_INSIDE},
    }.items():
        save(chapter(name, "chapters", **answers), tmp_path / f"{name}.ipynb")
    assert "Your own answers in it: 2." in invoke("export", tmp_path).stdout

    text = (tmp_path / "my_gpt.py").read_text("utf-8")
    packages = re.search(r"pip install (.*)", text)[1].lower().replace("-", "_").split()
    usual = "click huggingface_hub numpy safetensors tiktoken torch"
    assert set(packages) == {*usual.split(), "pyyaml"}
    assert "Your code also imports my_plots," in text

    script = tmp_path / "use.py"
    script.write_text("import torch, my_gpt\nprint(f'{my_gpt.gelu(torch.tensor(1.0)):.4f}')")
    command = [sys.executable, "-c", WITHOUT_THE_COURSE, script]
    assert subprocess.check_output(command, cwd=tmp_path, text=True) == "0.8412\n"


def test_the_file_for_readers_names_the_packages_that_it_needs():
    text = (ROOT / "solutions" / "gpt2_in_one_file.py").read_text("utf-8")
    named = re.search(r"pip install (.*)", text)[1].split()
    assert {name.replace("-", "_") for name in find_requirements(text)[0]} == set(named)


def test_renaming_leaves_attributes_parameters_and_text_alone():
    source = 'def é(a=x):\n    return ("é x", é.x, f"{x}", f(x=x), lambda x: x)'
    wanted = 'def e2(a=y):\n    return ("é x", e2.x, f"{y}", f(x=y), lambda x: x)'
    assert rename_globals(source, {"x": "y", "é": "e2"}) == wanted


@pytest.mark.kernel
def test_a_finished_course_speaks_without_the_course(tmp_path, weights):
    copy_missing("solutions", tmp_path)
    output = invoke("export", tmp_path).stdout
    assert f"in it: {len(EXERCISES)}.\nNo part is the reference's." in output
    path = tmp_path / "my_gpt.py"
    assert run("check", "--isolated", "--select", "F", path, module="ruff").returncode == 0
    command = [sys.executable, "-c", WITHOUT_THE_COURSE, path, PROMPT, "--temperature", "0"]
    assert subprocess.check_output(command, text=True) == f"{PROMPT}{KNOWN[0]['greedy_text']}\n"
    assert "Next: you have finished" in invoke("progress", tmp_path).stdout
