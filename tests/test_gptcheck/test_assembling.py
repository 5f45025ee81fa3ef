import json

import nbformat
import pytest
import torch

import gptref
from gptcheck.notebooks import worker_process
from gptcheck.notebooks.assembling import assemble, survey, try_answers
from gptcheck.notebooks.cells import describe_parts
from gptcheck.notebooks.reading import parse_notebook
from gptcheck.notebooks.statements import statements
from gptcheck.topics import EXERCISES
from gptcheck.topics.ch07_block import SMALL
from support import HERE, chapter, save

NORM = "02_layernorm"
BEFORE = "03_feed_forward"
WRONG = "def layer_norm(x, scale, shift, eps=1e-5):\n    return x"


def parts_of(folder, *extra_cells, **answers):
    notebook = chapter(NORM, **answers)
    notebook.cells += map(nbformat.v4.new_code_cell, extra_cells)
    save(notebook, folder / f"{NORM}.ipynb")
    return assemble(folder, before=BEFORE)


@pytest.mark.kernel
def test_a_reference_block_uses_the_learners_norm_and_gptref_is_untouched(tmp_path):
    save(chapter(NORM), tmp_path / f"{NORM}.ipynb")
    parts = assemble(tmp_path)
    assert parts["LayerNorm"].is_learners and not parts["GPT"].is_learners
    assert type(parts["GPT"].value(SMALL).blocks[0].norm1) is parts["LayerNorm"].value
    assert type(gptref.GPT(SMALL).blocks[0].norm1) is gptref.LayerNorm


@pytest.mark.kernel
def test_helpers_come_along_and_scratch_work_does_not(tmp_path):
    trap = tmp_path / "ran"
    parts = parts_of(
        tmp_path,
        "%time pass\nfrom torch import rsqrt as inverse_root\nHALF = 0.5",
        "def spread(x, eps):\n    return inverse_root(row_variances(x) + 2 * HALF * eps)",
        f"x = open({str(trap)!r}, 'w')\nwhile True: pass",
        "layer_norm = LayerNorm(3)",
        "def broken(:",
        layer_norm="def layer_norm(x, scale, shift, eps=1e-5):\n"
        "    return (x - row_means(x)) * spread(x, eps) * scale + shift",
    )
    assert parts["layer_norm"].is_learners and not trap.exists()


@pytest.mark.kernel
def test_a_wrong_answer_falls_back_without_taking_its_callers_with_it(tmp_path):
    parts = parts_of(tmp_path, layer_norm=WRONG)
    assert parts["LayerNorm"].is_learners
    assert parts["LayerNorm"].value(3)(torch.tensor([1.0, 2.0, 3.0]))[0] < 0
    assert "`layer_norm`: the reference's (does not pass its check)" in describe_parts(parts)


ADDS_N = "def layer_norm(x, scale, shift, eps=1e-5):\n    return n + 0 * x"
# An exercise of chapter 01 or 02, its answer, and why it is set aside.
TROUBLES = {
    "best_pair": ("def best_pair(:", "syntax error"),
    "merge_pair": ("from gptref import merge_pair", "does not pass"),
    "bpe_merge": ("def bpe_merge(*a):\n    while True: pass", "it ran for more than 1 s"),
    "InputEmbedding": ("def InputEmbedding(*a):\n    input()", "it asks for typed input"),
    "analogy": (
        "import time\nn = time.sleep(999)\ndef analogy(*a): n",
        "`n = time.sleep(999)`, which ran",
    ),
    "row_variances": ("def row_variances(x): sum(range(10**12))", "it ran for more than 1 s"),
    "layer_norm": (f"import os\nn = os._exit(0)\n{ADDS_N}", "which ended Python"),
}


@pytest.mark.kernel
def test_an_answer_that_hangs_or_ends_python_is_set_aside_with_the_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(worker_process, "STEP_SECONDS", 1)
    for name in ("01_embeddings", NORM):
        own = {n: code for n, (code, _) in TROUBLES.items() if EXERCISES[n].chapter == name}
        save(chapter(name, **own), tmp_path / f"{name}.ipynb")
    parts = assemble(tmp_path, before=BEFORE)
    for name, (_, why) in TROUBLES.items():
        assert why in parts[name].why_reference
    passing = [name for name, part in parts.items() if part.is_learners]
    assert passing == ["sinusoidal_positions", "cosine_similarities", "LayerNorm"]


@pytest.mark.kernel
def test_a_demonstration_reuses_the_survey_until_a_notebook_is_saved(tmp_path):
    path = save(chapter(NORM), tmp_path / f"{NORM}.ipynb")
    first = survey(tmp_path, BEFORE)
    assert survey(tmp_path, BEFORE, reuse=True) is first
    save(chapter(NORM, layer_norm=WRONG), path)
    assert not survey(tmp_path, BEFORE, reuse=True)["layer_norm"].is_learners


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_notebook_as_windows_saves_it(encoding):
    text = json.dumps({"cells": [{"source": "# Café\r\n1"}]}, indent=1, ensure_ascii=False)
    assert parse_notebook(text.encode(encoding))["cells"] == [{"source": "# Café\n1"}]


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"cells": [', b"%PDF\x81\x00", b'{"cells": [3]}']
)
def test_a_damaged_notebook_is_named(tmp_path, content):
    (tmp_path / f"{NORM}.ipynb").write_bytes(content)
    assert "not a whole notebook" in try_answers(HERE, tmp_path, BEFORE)["LayerNorm"].why_reference


def test_a_comprehensions_variable_is_not_a_global_name():
    first, second = statements("a = [i * size for i in rows]\nb = {x: 1 for x in x}")
    assert (first.binds, first.uses, second.uses) == ({"a"}, {"size", "rows"}, {"x"})
