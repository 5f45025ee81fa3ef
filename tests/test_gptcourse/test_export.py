import re
import runpy
import subprocess
import sys

import pytest
import torch

import gptref
from gptcheck.topics import EXERCISES
from gptcourse.learner.export.renaming import rename_globals
from gptcourse.learner.workspace import copy_missing
from support import KNOWN, PROMPT, chapter, invoke, run, save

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
NEEDS_THE_COURSE = (
    "import gptref\ndef pre_norm(x, n, f): return gptref.Residual(lambda h: f(n(h)))(x)"
)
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
