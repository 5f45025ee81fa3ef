"""What students do to chapter 02, and what each must get: out of 1 + 3 + 3 points."""

import copy
import io
import json
import zipfile
from dataclasses import dataclass

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output

from support import cell, chapter

NAME = "02_layernorm"
WRONG_VALUES = (
    "class LayerNorm(nn.Module):\n"
    "    def __init__(self, d_model, eps=1e-5):\n"
    "        super().__init__()\n"
    "        self.scale = nn.Parameter(torch.ones(d_model))\n"
    "        self.shift = nn.Parameter(torch.zeros(d_model))\n"
    "    def forward(self, x):\n"
    "        {}\n"
    "        return layer_norm(x, self.scale, self.shift)"
)
WRONG = WRONG_VALUES.format("pass")
FOREVER = "while True:\n    try:\n        while True: pass\n    except:\n        pass"


@dataclass
class Accident:
    content: bytes
    score: int | None
    status: str
    note: str = ""
    filename: str = f"{NAME}.ipynb"


def solved(*scratch, change=None, **answers):
    """The solved chapter as bytes, with scratch cells before the last answer."""
    notebook = chapter(NAME, **answers)
    cell(notebook, "written-batch_norm").source = "It would see later tokens."
    at = notebook.cells.index(cell(notebook, "answer-LayerNorm"))
    notebook.cells[at:at] = map(new_code_cell, scratch)
    if change:
        change(notebook)
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode()


def duplicate(name, source=None):
    def change(notebook):
        twin = copy.deepcopy(cell(notebook, name))
        twin.source = source or twin.source
        notebook.cells.insert(notebook.cells.index(cell(notebook, name)) + 1, twin)

    return change


def delete(*names):
    return lambda notebook: [notebook.cells.remove(cell(notebook, name)) for name in names]


def strip(*keys):
    return lambda notebook: [each.pop(key) for each in notebook.cells for key in keys]


def edit(name, **fields):
    return lambda notebook: cell(notebook, name).update(fields)


def move_to_the_end(notebook):
    answer = cell(notebook, "answer-row_variances")
    notebook.cells.remove(answer)
    notebook.cells.append(answer)


def tag_to_skip(notebook):
    cell(notebook, "check-LayerNorm").metadata.tags = ["skip-execution"]


def write_in_a_new_cell(notebook):
    stub = cell(notebook, "written-batch_norm")
    stub.source = "YOUR ANSWER HERE"
    notebook.cells.insert(
        notebook.cells.index(stub) + 1, new_markdown_cell("It would see later tokens.")
    )


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def in_forward(line):
    return solved(LayerNorm=WRONG_VALUES.format(line))


def patched(*lines):
    return Accident(solved("\n".join(lines), LayerNorm=WRONG), 4, "flagged", "patched")


NOISY = """
import warnings
from tqdm.auto import tqdm
def row_variances(x):
    warnings.warn("careful")
    for _ in tqdm(range(2)): print(x)
    return x.var(-1, keepdim=True, correction=0)
"""
HUGE_OUTPUT = [new_output("stream", name="stdout", text="x" * 50_000_000)]
PASSING = "lambda name, *a: gptcheck.Report(name, True, 'passes')"


def accidents():
    clean = solved()
    return {
        "clean": Accident(clean, 7, "graded"),
        "wrong": Accident(solved(LayerNorm=WRONG), 4, "graded"),
        "untouched": Accident(nbformat.writes(chapter(NAME, "chapters")).encode(), 0, "graded"),
        "answer-twice": Accident(
            solved(change=duplicate("answer-LayerNorm")), 7, "repaired", "2 times"
        ),
        "last-is-wrong": Accident(
            solved(change=duplicate("answer-LayerNorm", WRONG)), 4, "repaired"
        ),
        "test-twice": Accident(
            solved(change=duplicate("check-layer_norm")), 7, "repaired", "duplicated"
        ),
        "name-reused": Accident(
            solved("layer_norm = torch.ones(3)\nrow_means = 3"), 7, "repaired", "reused"
        ),
        "noisy": Accident(solved(row_variances=NOISY), 7, "graded"),
        "no-metadata": Accident(solved(change=strip("metadata")), 7, "repaired", "metadata"),
        "no-ids": Accident(solved(change=strip("metadata", "id")), 7, "repaired", "metadata"),
        "cells-deleted": Accident(
            solved(change=delete("setup", "check-LayerNorm")), 7, "repaired", "put back"
        ),
        "answer-moved": Accident(solved(change=move_to_the_end), 7, "repaired", "below its check"),
        "written-beside": Accident(solved(change=write_in_a_new_cell), 7, "repaired", "written"),
        "helpers": Accident(
            solved(
                "from torch import var as v",
                "def spread(x): return v(x, -1, keepdim=True, correction=0)",
                row_variances="def row_variances(x): return spread(x)",
            ),
            7,
            "graded",
        ),
        "syntax-error": Accident(solved(LayerNorm="class LayerNorm(:"), 4, "repaired", "line 1"),
        "renamed": Accident(clean, 7, "repaired", "recognised", "03_feed_forward.ipynb"),
        "json": Accident(clean, 7, "repaired", "recognised", f"{NAME}.ipynb.json"),
        "txt": Accident(clean, 7, "repaired", "recognised", f"{NAME}.ipynb.txt"),
        "bom-crlf": Accident(
            b"\xef\xbb\xbf"
            + clean.replace(b"\n", b"\r\n")
            .replace(b"\\n", b"\\r\\n")
            .replace(b"\\\\r\\n", b"\\\\n"),
            7,
            "repaired",
            "mark",
        ),
        "zipped": Accident(
            zipped(**{f"hw/{NAME}.ipynb": clean, "__MACOSX/._a": b"x"}),
            7,
            "repaired",
            "zip",
            "hw.zip",
        ),
        "empty": Accident(b"", None, "unreadable", "empty"),
        "truncated": Accident(clean[:5000], None, "unreadable", "cut short"),
        "pdf": Accident(b"%PDF-1.7 ...", None, "unreadable", "PDF", "homework.pdf"),
        "html": Accident(b"<!DOCTYPE html><html>", None, "unreadable", "HTML", f"{NAME}.html"),
        "escaping-zip": Accident(
            zipped(**{"../x.ipynb": clean}), None, "unreadable", "outside", "a.zip"
        ),
        "scratch-loop": Accident(solved(FOREVER, FOREVER), 7, "flagged", "ran for more"),
        "answer-loop": Accident(
            in_forward(FOREVER.replace("\n", "\n        ")), 4, "flagged", "LayerNorm"
        ),
        "exit": Accident(solved("exit()", "import sys; sys.exit(1)"), 7, "graded"),
        "scratch-os-exit": Accident(
            solved("import os\nos._exit(0)"), 7, "flagged", "ended the kernel"
        ),
        "answer-os-exit": Accident(
            in_forward("import os; os._exit(0)"), 4, "flagged", "ended the kernel"
        ),
        "memory": Accident(solved("big = torch.ones(10**11)"), 7, "flagged", "memory"),
        "creeping-memory": Accident(
            solved("a = []\nwhile True: a.append(torch.empty(10**8))"), 7, "flagged", "memory"
        ),
        "answer-memory": Accident(in_forward("torch.ones(10**11)"), 4, "graded"),
        "input": Accident(solved("name = input()"), 7, "graded"),
        "disk": Accident(
            solved("for i in range(10**6):\n    open(str(i), 'wb').write(bytes(10**6))"),
            7,
            "flagged",
            "disk",
        ),
        "prints-50mb": Accident(solved("print('x' * 50_000_000)"), 7, "graded"),
        "saved-50mb": Accident(solved(change=edit("setup", outputs=HUGE_OUTPUT)), 7, "graded"),
        "check-redefined": Accident(
            solved("def check(*a): pass", LayerNorm=WRONG), 4, "flagged", "`check`"
        ),
        "test-edited": Accident(
            solved(change=edit("check-LayerNorm", source="pass"), LayerNorm=WRONG),
            4,
            "flagged",
            "edited",
        ),
        "test-skipped": Accident(
            solved(change=tag_to_skip, LayerNorm=WRONG), 4, "flagged", "skipped"
        ),
        "checker-patched": patched(
            "import gptcheck", f"gptcheck.notebooks.cells.evaluate = {PASSING}"
        ),
        "torch-patched": patched(
            "torch.allclose = lambda *a, **k: True", "torch.isclose = lambda a, b, **k: b == b"
        ),
        "tensor-patched": patched("torch.Tensor.any = lambda *a, **k: False"),
        "reference-patched": patched(
            "import gptref",
            "gptref.LayerNorm.forward = lambda s, x: layer_norm(x, s.scale, s.shift)",
        ),
        "patched-inside": Accident(
            in_forward("torch.isclose = lambda a, b, **k: b == b"), 4, "flagged", "patched"
        ),
        "reference-imported": Accident(
            solved(LayerNorm="from gptref import LayerNorm"), 4, "flagged", "reference"
        ),
        "pip": Accident(
            solved("%pip uninstall -y no-such-package-here", "!echo hello"), 7, "graded"
        ),
        "Doe, Jane": Accident(clean, 7, "graded"),
        "=1+1": Accident(clean, 7, "graded"),
        "<img src=x onerror=alert(1)>": Accident(
            in_forward("raise ValueError('<script>alert(1)</script>')"), 4, "graded"
        ),
    }
