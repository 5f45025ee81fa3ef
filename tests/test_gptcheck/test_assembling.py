import nbformat
import pytest
import torch

import gptref
from gptcheck.judging import guards
from gptcheck.notebooks.assembling import assemble
from gptcheck.notebooks.cells import whose_parts
from gptcheck.notebooks.statements import statements
from gptcheck.topics.ch07_block import SMALL
from support import chapter, save

NORM = "02_layernorm"
BEFORE = "03_feed_forward"
WRONG = "def layer_norm(x, scale, shift, eps=1e-5):\n    return x"


def parts_of(folder, *extra_cells, **answers):
    notebook = chapter(NORM, **answers)
    notebook.cells += map(nbformat.v4.new_code_cell, extra_cells)
    save(notebook, folder / f"{NORM}.ipynb")
    return assemble(folder, before=BEFORE)


def test_a_reference_block_uses_the_learners_norm_and_gptref_is_untouched(tmp_path):
    save(chapter(NORM), tmp_path / f"{NORM}.ipynb")
    parts = assemble(tmp_path)
    assert parts["LayerNorm"].is_learners and not parts["GPT"].is_learners
    assert type(parts["GPT"].value(SMALL).blocks[0].norm1) is parts["LayerNorm"].value
    assert type(gptref.GPT(SMALL).blocks[0].norm1) is gptref.LayerNorm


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


def test_a_wrong_answer_falls_back_without_taking_its_callers_with_it(tmp_path):
    parts = parts_of(tmp_path, layer_norm=WRONG)
    assert parts["LayerNorm"].is_learners
    assert parts["LayerNorm"].value(3)(torch.tensor([1.0, 2.0, 3.0]))[0] < 0
    assert "`layer_norm`: the reference's (does not pass its check)" in whose_parts(parts)


def test_the_last_definition_counts(tmp_path):
    assert not parts_of(tmp_path, WRONG)["layer_norm"].is_learners


@pytest.mark.parametrize(
    ("answer", "why"),
    [
        ("def layer_norm(:", "syntax error"),
        ("from gptref import layer_norm", "does not pass"),
        ("def layer_norm(x, scale, shift, eps=1e-5):\n    while True: pass", "does not pass"),
        ("def f():\n    while True: pass\nn = f()\ndef layer_norm(x): return n", "never ends"),
    ],
)
def test_why_a_part_is_the_references(tmp_path, monkeypatch, answer, why):
    monkeypatch.setattr(guards, "TIME_LIMIT_SECONDS", 1)
    assert why in parts_of(tmp_path, layer_norm=answer)["layer_norm"].why_reference


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_notebook_as_windows_saves_it(tmp_path, encoding):
    text = nbformat.writes(chapter(NORM)).replace("\n", "\r\n")
    (tmp_path / f"{NORM}.ipynb").write_bytes(text.encode(encoding))
    assert assemble(tmp_path, before=BEFORE)["LayerNorm"].is_learners


@pytest.mark.parametrize(
    "content", [b"", b"[]", b'{"cells": [', b"%PDF\x81\x00", b'{"cells": [3]}']
)
def test_a_damaged_notebook_is_named(tmp_path, content):
    (tmp_path / f"{NORM}.ipynb").write_bytes(content)
    assert "not a whole notebook" in assemble(tmp_path, before=BEFORE)["LayerNorm"].why_reference


def test_a_comprehensions_variable_is_not_a_global_name():
    first, second = statements("a = [i * size for i in rows]\nb = {x: 1 for x in x}")
    assert (first.binds, first.uses, second.uses) == ({"a"}, {"size", "rows"}, {"x"})
