"""`gptcourse audit`, on scripts and notebooks as people have them."""

import json

import pytest

from foreign_gpts import edited_source
from support import invoke

RIGHT = edited_source("spelled_out")
WRONG = edited_source("spelled_out", "diagonal=1", "diagonal=2")
TRAINING = """
def learn(model):
    while True:
        model(torch.zeros(1, 4, dtype=torch.long)).sum().backward()

def main():
    learn(net)

net = Model(depth=1)
main()
torch.save(net.state_dict(), "trained.pt")
"""
COACH = """
import torch

class Coach:
    def run(self, model):
        while True:
            model(torch.zeros(1, 4, dtype=torch.long)).sum().backward()
"""
WITH_ARGUMENTS = """
import argparse
from .parts import Model

parser = argparse.ArgumentParser()
parser.add_argument("--depth", type=int, required=True)
model = Model(vocabulary=len(open("input.txt").read()), depth=parser.parse_args().depth)
"""


@pytest.fixture
def audit_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(text, *options, name="my gpt.py", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return invoke("audit", name, *options)

    return run


def test_a_file_of_classes_has_its_model_built(audit_text):
    result = audit_text(RIGHT)
    assert result.exit_code == 0
    assert "Auditing `Model()`" in result.output and "`Model` is right." in result.output


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_bug_is_shown_on_its_line_however_windows_saved_the_file(audit_text, encoding):
    text = f"# Modèle\n{WRONG}".replace("\n", "\r\n")
    line = next(n for n, code in enumerate(text.splitlines(), 1) if "diagonal=2" in code)
    result = audit_text(text, "--model", "Model(depth=1)", encoding=encoding)
    assert result.exit_code == 1
    assert f"In `Look.__init__`, line {line}: `self.register_buffer(" in result.output


def test_a_script_is_not_trained_and_its_checkpoint_is_not_overwritten(audit_text, tmp_path):
    (tmp_path / "trained.pt").write_text("a week of training")
    result = audit_text(RIGHT + TRAINING)
    assert result.exit_code == 0
    assert "would train the model" in result.output and "Auditing `net`" in result.output
    assert (tmp_path / "trained.pt").read_text() == "a week of training"


@pytest.mark.parametrize(
    "ending",
    [
        "import neighbour\nneighbour.Coach().run(model)\ntorch.save(model, 'kept.pt')",
        "torch.save(model.state_dict(), 'kept.pt')",
        "from safetensors.torch import save_file\nsave_file(model.state_dict(), 'kept.pt')",
        "try:\n    open('kept.pt', 'w')\nexcept Exception:\n    pass",
        "import os\nopen('b', 'w').close()\nopen('b', 'a').close()\nos.replace('b', 'kept.pt')",
        "import shutil\nshutil.rmtree('.')",
    ],
    ids=["imported trainer", "save", "safetensors", "open", "replace", "rmtree"],
)
def test_however_a_script_trains_or_saves_it_destroys_nothing(audit_text, tmp_path, ending):
    (tmp_path / "kept.pt").write_text("a week of training")
    (tmp_path / "neighbour.py").write_text(COACH)
    result = audit_text(f"{RIGHT}\nmodel = Model(depth=1)\n{ending}")
    last_line = len(f"{RIGHT}\n\n{ending}".splitlines())
    assert result.exit_code == 0 and "The audit stopped running the file" in result.output
    assert "replace" not in ending or f"at line {last_line}," in result.output
    assert (tmp_path / "kept.pt").read_text() == "a week of training"
    (tmp_path / "kept.pt").write_text("Other code can still write.")


def test_a_file_runs_in_its_own_folder_and_package_with_its_arguments(audit_text, tmp_path):
    (tmp_path / "my_package").mkdir()
    (tmp_path / "my_package" / "parts.py").write_text(RIGHT)
    (tmp_path / "my_package" / "input.txt").write_text("abcdefghij")
    name = "my_package/gpt.py"
    refused = audit_text(WITH_ARGUMENTS, name=name).output
    assert "arguments are required: --depth" in refused and "after a `--`" in refused
    output = audit_text(WITH_ARGUMENTS, "--", "--depth", "1", name=name).output
    assert "blocks 1, heads 3, width 24, vocabulary 10." in output


def test_a_notebook_is_audited_past_its_magics_and_a_cell_that_fails(audit_text):
    sources = ["%pip install torch\n!ls", "open('missing.txt')", "not Python at all", WRONG]
    cells = [{"cell_type": "code", "source": source} for source in [*sources, "model = Model()"]]
    result = audit_text(json.dumps({"cells": cells}), name="gpt.ipynb")
    assert "FileNotFoundError" in result.output and "diagonal=2" in result.output


def test_a_file_may_import_its_neighbour(audit_text, tmp_path):
    (tmp_path / "my_layers.py").write_text(WRONG)
    assert "diagonal=2" in audit_text("from my_layers import Model\ngpt = Model()").output


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("def broken(:", [], "not valid Python, on line 1"),
        ("x = 1", [], "defines no `nn.Module`"),
        ("import no_such_package\n" + RIGHT, ["--model", "Other()"], "Install that package"),
        ("import no_such_package", [], "Fix the error above"),
        (RIGHT + "one = Model()\ntwo = Model()", [], "several models: one, two"),
        (RIGHT, ["--model", "Model"], "is a class"),
        (RIGHT, ["--model", "x = 1"], "one Python expression"),
        (RIGHT, ["--model", "Model(heads=0)"], "`self.size = width // heads`"),
        (RIGHT.replace("vocabulary=50", "vocabulary"), [], '--model "Model(vocabulary, context'),
    ],
    ids=range(9),
)
def test_bad_input_gets_its_cause_and_its_fix(audit_text, text, options, words):
    result = audit_text(text, *options)
    assert result.exit_code == 1 and words in result.output
    assert "Traceback" not in result.output
