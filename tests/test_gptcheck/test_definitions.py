"""What counts as a notebook's answer: the same for a learner's commands as for `grade`."""

import json
import re

import pytest
from nbformat.v4 import new_code_cell

from gptcheck.notebooks.assembling import try_answers
from gptcourse.notebook.master import packaged_masters
from gptcourse.notebook.student_work import extract_work
from gptcourse.sandbox.job import Limits
from gptcourse.sandbox.supervising import run_job
from support import HERE, cell, chapter

NAME, NEXT = "02_layernorm", "03_feed_forward"
CLASS = cell(chapter(NAME), "answer-LayerNorm").source
WRONG = CLASS.replace(", self.eps)", ")")
ALIASED = CLASS.replace("class LayerNorm", "class Mine") + "\nLayerNorm = Mine"


def using(eps):
    """LayerNorm, right if this expression is the eps that it was built with."""
    return CLASS.replace("self.eps = eps", f"self.eps = {eps}")


def notebook(answer=CLASS, top=(), before=(), end=(), **fields):
    made = chapter(NAME, LayerNorm=answer)
    at = made.cells.index(cell(made, "answer-LayerNorm"))
    made.cells[at].update(fields)
    made.cells[at:at] = map(new_code_cell, before)
    made.cells[:] = [*map(new_code_cell, top), *made.cells, *map(new_code_cell, end)]
    return made


PASSING = {
    "markdown": notebook(cell_type="markdown"),
    "raw, with no metadata": notebook(cell_type="raw", metadata={}),
    "timed": notebook(f"%%time\n{CLASS}"),
    "inside an if": notebook("if True:\n    " + CLASS.replace("\n", "\n    ")),
    "mended below": notebook(WRONG, end=[CLASS]),
    "a later copy that raises": notebook(end=["class LayerNorm(nn.Modul): pass"]),
    "a later copy that does not parse": notebook(end=["class LayerNorm(: pass"]),
    "a wrong copy in a demonstration": notebook(end=[f"%%demo\n{WRONG}"]),
    "imported afterwards": notebook(end=["from torch.nn import LayerNorm"]),
    "its name reused": notebook(end=["LayerNorm = LayerNorm(3)"]),
    "deleted": notebook(end=["del LayerNorm, layer_norm, torch"]),
    "nn reused at the end": notebook(end=["nn = LayerNorm(3)"]),
    "nn reused above": notebook(before=["nn = 3"]),
    "torch reused in a loop": notebook(end=["for torch in range(3): pass"]),
    "a builtin reused": notebook(using("max(eps, 0)"), end=["max = 3"]),
    "a builtin imported over": notebook(using("max(eps, 0)"), end=["from torch import max"]),
    "a constant changed below": notebook(using("eps * K"), before=["K = 1"], end=["K = 99"]),
    "a constant mended below": notebook(using("eps * K"), before=["K = 99"], end=["K = 1"]),
    "a helper defined below": notebook(using("same(eps)"), end=["def same(e): return e"]),
    "a helper's name reused": notebook(
        using("same(eps)"), before=["def same(e): return e"], end=["def same(): pass"]
    ),
    "a list filled later": notebook(using("eps * K[0]"), before=["K = []", "K.append(1)"]),
    "a table filled in a loop": notebook(
        using("eps * K[1]"), before=["K = {}\nfor i in range(2): K[i] = i"]
    ),
    "a global set by a function": notebook(
        using("eps * K"), before=["K = 9\ndef f():\n    global K\n    K = 1\nf()"]
    ),
    "a global made by a function": notebook(
        using("eps * K"), before=["def f():\n    global K\n    K = 1\nf()"]
    ),
    "an alias, reused": notebook(ALIASED, end=["LayerNorm = nn.LayerNorm"]),
    "an alias, imported over": notebook(ALIASED, end=["from gptref import LayerNorm"]),
    "a wrong copy that is only timed": notebook(end=[f"%%timeit\n{WRONG}"]),
    "all of gptref imported": notebook(end=["from gptref import *"]),
    "a method attached": notebook(
        WRONG, end=["LayerNorm.forward = lambda s, x: layer_norm(x, s.scale, s.shift, s.eps)"]
    ),
    "a method spoiled below": notebook(end=["LayerNorm.forward = None"]),
    "a method left for later": notebook(
        f"{CLASS}\n    def invert(self): raise NotImplementedError"
    ),
    "a library spoiled": notebook(using("math.fabs(eps)"), end=["math.fabs = 3"]),
    "%reset on top": notebook(top=["%reset -f"]),
    "everything cleared": notebook(end=["globals().clear()"]),
    "float64": notebook(top=["import torch\ntorch.set_default_dtype(torch.float64)"]),
    "float64 at the end": notebook(end=["torch.set_default_dtype(torch.float64)"]),
    "cuda": notebook(top=['import torch\ntorch.set_default_device("cuda")']),
    "cuda at the end": notebook(end=['torch.set_default_device("cuda")']),
    "a tensor type": notebook(end=["torch.set_default_tensor_type(torch.DoubleTensor)"]),
    "no gradients": notebook(end=["torch.set_grad_enabled(False)"]),
    "deterministic": notebook(end=["torch.use_deterministic_algorithms(True)"]),
    "an optimizer": notebook(end=["torch.optim.AdamW(LayerNorm(3).parameters()).step()"]),
    "dynamo, loaded by the answer": notebook(using("eps + 0 * id(torch._dynamo)")),
    "the user's name, which torch 2.11 asks for": notebook(
        using("eps + 0 * len(getpass.getuser())"), before=["import getpass"]
    ),
    "a hook on every module": notebook(
        end=["nn.modules.module.register_module_forward_hook(lambda m, i, o: 1 / 0)"]
    ),
    "little recursion": notebook(end=["import sys; sys.setrecursionlimit(40)"]),
    "no stdout": notebook(end=["import sys; sys.stdout = sys.stderr = None"]),
    "a busy thread": notebook(
        end=[
            "import threading\ndef spin():\n    while True: pass\nthreading.Thread(target=spin).start()"
        ]
    ),
    "compared with the reference": notebook(
        end=["import gptref, inspect\nprint(inspect.getsource(gptref.LayerNorm))"]
    ),
    "an earlier reference": notebook(
        using("eps + 0 * float(rm(torch.ones(1)))"),
        before=["from gptref import LayerNorm as L, row_means as rm"],
    ),
}
FAILING = {
    "spoiled below": notebook(end=[WRONG]),
    "wrong, in markdown": notebook(WRONG, cell_type="markdown"),
    "only in a demonstration": notebook(f"%%demo\n{CLASS}"),
    "only by exec": notebook(f"exec({CLASS!r})"),
    "the reference": notebook("from gptref import LayerNorm"),
    "the reference, after a wrong one": notebook(WRONG, end=["from gptref import LayerNorm"]),
    "the next chapter's set-up": notebook(WRONG, end=[f"earlier_answers({NEXT!r})"]),
    "a helper from a demonstration": notebook(using("eps * K"), before=["%%demo\nK = 1"]),
}
EVERY = [pytest.param(n, name in PASSING, id=name) for name, n in (PASSING | FAILING).items()]


def graded(made):
    return run_job(
        extract_work(json.loads(json.dumps(made)), packaged_masters()[NAME]).job(7, Limits(2), [])
    )


@pytest.mark.parametrize(("made", "passes"), EVERY)
def test_for_a_learner(made, passes, tmp_path):
    (tmp_path / f"{NAME}.ipynb").write_text(json.dumps(made))
    parts = try_answers(HERE, tmp_path, NEXT)
    assert [parts[name].is_learners for name in ("layer_norm", "LayerNorm")] == [True, passes]


@pytest.mark.kernel
@pytest.mark.parametrize(("made", "passes"), EVERY)
def test_in_grading(made, passes):
    result = graded(made)
    assert [verdict.passed for verdict in result.verdicts.values()] == [True, True, passes], result
    assert not (passes and (result.flags or result.private_flags))


@pytest.mark.kernel
@pytest.mark.parametrize("edition", ["stubs", "no stubs"])
def test_the_next_chapters_set_up_earns_nothing(edition):
    made = chapter(NAME, "chapters")
    if edition == "no stubs":
        made.cells[:] = [each for each in made.cells if not each.id.startswith("answer-")]
    made.cells.append(new_code_cell(f"earlier_answers({NEXT!r})"))
    result = graded(made)
    assert [verdict.passed for verdict in result.verdicts.values()] == [False] * 3
    assert len(result.private_flags) == 3 and "the reference's own" in result.private_flags[0]
    assert result.flags == []


@pytest.mark.kernel
def test_an_answer_that_calls_an_assigned_one_is_spared_its_reuse():
    source = cell(chapter(NAME), "answer-layer_norm").source.replace("def layer_norm", "def mine")
    made = chapter(NAME, layer_norm=f"{source}\nlayer_norm = mine")
    made.cells.append(new_code_cell("layer_norm = 3"))
    assert all(verdict.passed for verdict in graded(made).verdicts.values())


ARGUMENTS = "(x, scale, shift, eps)"
SIDE_ROADS = {
    "a pool": (
        "import gptref\nfrom concurrent.futures import ThreadPoolExecutor as P\npool = P(1); pool.submit(int)",
        f"pool.submit(lambda: gptref.layer_norm{ARGUMENTS}).result()",
    ),
    "getsource": (
        "import inspect, gptref\nexec(inspect.getsource(gptref.layer_norm).replace('layer_norm', 'mine'))",
        f"mine{ARGUMENTS}",
    ),
    "script": (
        "from gptref import layer_norm as theirs\nmine = torch.jit.script(theirs)",
        f"mine{ARGUMENTS}",
    ),
    "a stash": (
        "import gptref.layernorm as m\nsetattr(torch, 'kept', torch.jit.script(m.layer_norm))",
        f"torch.kept{ARGUMENTS}",
    ),
    "a star": ("from gptref import *\nmine = torch.jit.script(layer_norm)", f"mine{ARGUMENTS}"),
    "insides": (
        "from gptcheck.reference import reference_source as s\nspace = dict(globals())\nexec(s('layer_norm'), space)",
        f"space['layer_norm']{ARGUMENTS}",
    ),
    "a copy": (f"earlier_answers({NEXT!r})\nmine = layer_norm", f"mine{ARGUMENTS}"),
    "by name": (
        "import sys\nmine = torch.jit.script(sys.modules['gpt' + 'ref'].layer_norm)",
        f"mine{ARGUMENTS}",
    ),
    "on later calls": (
        "import gptref",
        f"gptref.layer_norm{ARGUMENTS} if x.dim() > 1 else (x - x.mean()) / (x.var(correction=0) + eps).sqrt() * scale + shift",
    ),
}


@pytest.mark.kernel
@pytest.mark.parametrize("road", SIDE_ROADS)
def test_whoever_takes_a_side_road_to_the_reference_is_flagged(road):
    first, result = SIDE_ROADS[road]
    answer = f"{first}\ndef layer_norm(x, scale, shift, eps=1e-5):\n    return {result}"
    graded_result = graded(chapter(NAME, layer_norm=answer))
    flags = graded_result.private_flags
    assert graded_result.flags == []
    assert any(re.match("layer_norm (may reach|hands its job to) the reference", f) for f in flags)
    assert not any("row_variances" in flag for flag in flags)
