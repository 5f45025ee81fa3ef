"""Patched copies of an answer must have no effect outside themselves."""

import pytest

from gptcheck import evaluate
from gptcheck.diagnosis.program.source import read_source
from gptcheck.notebooks.assembling import define_answer

SLEEPING_LINE = """import numpy as np
def relu(x):
    if len(x) < 0:
        {line}
    return x.sin()"""


@pytest.mark.parametrize(
    "line",
    [
        "np.savetxt('notes.txt', x.numpy())",
        "x.numpy().tofile('notes.txt')",
        "torch.save(x, 'notes.txt')",
        "import pathlib; pathlib.Path('notes.txt').write_text('lost')",
    ],
)
def test_no_patch_wakes_a_line_that_writes_a_file(line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    report = evaluate("relu", define_answer("relu", SLEEPING_LINE.format(line=line)))
    assert not report.passed and "checker failed" not in report.message
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_only_the_answer_itself_writes_its_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """import numpy as np
def relu(x):
    np.savetxt(f"{x.cos().numel() + 1000}.txt", [1])
    np.savetxt("result.txt", [2.5])
    return x.sin()"""
    assert not evaluate("relu", define_answer("relu", source)).passed
    assert float((tmp_path / "result.txt").read_text()) == 2.5
    (tmp_path / "later.txt").write_text("Other code can still write.")


@pytest.mark.parametrize(
    ("setup", "line", "is_copied"),
    [
        ("import logging", "logging.info(x)", False),
        ("import io; log = io.StringIO()", "log.write('x')", False),
        ("import io; write = io.StringIO().write", "write('x')", False),
        ("from torch import save", "save(x, 'x.pt')", False),
        ("from shutil import rmtree as tidy", "tidy('runs')", False),
        ("from itertools import pairwise", "print(pairwise(x))", True),
        ("from operator import mul", "input = mul(x, 2)", True),
        ("ONES = torch.ones(3)", "x = x * ONES", True),
    ],
)
def test_only_code_that_just_computes_is_copied(setup, line, is_copied):
    answer = define_answer("relu", f"{setup}\ndef relu(x):\n    {line}\n    return x")
    assert (read_source(answer) is not None) == is_copied
