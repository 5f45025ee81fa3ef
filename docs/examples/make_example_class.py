"""Write the work of a made-up class, so that you can follow the manual's two worked examples.

    python docs/examples/make_example_class.py first-week      # for docs/first-week.md
    python docs/examples/make_example_class.py own-exercise    # for docs/own-exercises.md

Each student's notebook is the one in your handout, with answers typed in. So release the assignment
first, as the page says. This script needs nothing but Python.
"""

import argparse
import json
import sys
import zipfile
from pathlib import Path

EXAMPLE = Path("example")
NOTEBOOK = "02_layernorm.ipynb"

ROW_VARIANCES = """\
def row_variances(x):
    deviations = x - x.mean(dim=-1, keepdim=True)
    return (deviations**2).mean(dim=-1, keepdim=True)
"""
LAYER_NORM = """\
def layer_norm(x, scale, shift, eps=1e-5):
    mean = x.mean(dim=-1, keepdim=True)
    normalised = (x - mean) / torch.sqrt(row_variances(x) + eps)
    return normalised * scale + shift
"""
LAYER_NORM_MODULE = """\
class LayerNorm(nn.Module):
    def __init__(self, d_model, eps=1e-5):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(d_model))
        self.shift = nn.Parameter(torch.zeros(d_model))
        self.eps = eps

    def forward(self, x):
        return layer_norm(x, self.scale, self.shift, self.eps)
"""
# The answers are by the ids of their cells.
RIGHT_CODE = {
    "answer-row_variances": ROW_VARIANCES,
    "answer-layer_norm": LAYER_NORM,
    "answer-LayerNorm": LAYER_NORM_MODULE,
}
FORGETS_EPS = {"answer-LayerNorm": LAYER_NORM_MODULE.replace(", self.eps)", ")")}
WRITTEN_QUESTION = "written-batch_norm"
WRITTEN_ANSWERS = {
    "Ada": "A token would see later tokens, and one short prompt gives poor statistics.",
    "Ben": "The mean would give away the words that come next.",
    "Cleo": "It leaks the future, and the result depends on the rest of the batch.",
    "Dev": "It would be slower.",
    "Eve": "Training could peek ahead, and a single token has no variance.",
}

ROSTER = """\
id,name
101,Ada Perfect
102,Ben Mistake
103,Cleo Late
104,Dev Pdf
105,Eve Twocopies
"""
CANVAS_GRADEBOOK = """\
Student,ID,SIS User ID,SIS Login ID,Section,Week 1 (501),Week 2 (502)
    Points Possible,,,,,21.00,9.00
"Perfect, Ada",101,s101,ada,Example,21.00,
"Mistake, Ben",102,s102,ben,Example,17.00,
"Late, Cleo",103,s103,cleo,Example,19.00,
"Pdf, Dev",104,s104,dev,Example,20.00,
"Twocopies, Eve",105,s105,eve,Example,18.00,
"""


def fill_in(handout: Path, answers: dict[str, str]) -> str:
    """Return the text of the handout's notebook, with some answers typed into their cells."""
    if not handout.exists():
        sys.exit(f"There is no {handout}. Run the page's `release` command first.")
    with zipfile.ZipFile(handout) as archive:
        notebook = json.loads(archive.read(NOTEBOOK))
    cells = {
        cell["metadata"]["nbgrader"]["grade_id"]: cell
        for cell in notebook["cells"]
        if "nbgrader" in cell["metadata"]
    }
    for cell_id, answer in answers.items():
        if cell_id not in cells:
            sys.exit(f"The notebook in {handout} has no cell with the ID {cell_id}.")
        cells[cell_id]["source"] = answer
    return json.dumps(notebook, indent=1)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    print(f"Wrote {path.as_posix()}")


def write_first_week() -> None:
    """Write a Canvas download, a roster, a Canvas gradebook and one emailed notebook."""
    handout = EXAMPLE / "course" / "handouts" / "Week 2.zip"

    def work_of(student: str, code: dict[str, str]) -> str:
        return fill_in(handout, {**code, WRITTEN_QUESTION: WRITTEN_ANSWERS[student]})

    unfinished_code = {"answer-row_variances": ROW_VARIANCES}
    # Canvas names a file: student, LATE if it is, user id, upload number, the student's own name.
    files = {
        "perfectada_101_55001_02_layernorm.ipynb": work_of("Ada", RIGHT_CODE),
        "mistakeben_102_55002_02_layernorm.ipynb": work_of("Ben", RIGHT_CODE | FORGETS_EPS),
        "latecleo_LATE_103_55009_02_layernorm.ipynb": work_of("Cleo", RIGHT_CODE),
        "pdfdev_104_55003_02_layernorm.pdf": "%PDF-1.4\n% It stands for a printed notebook.\n",
        "twocopieseve_105_55004_final.ipynb": work_of("Eve", RIGHT_CODE),
        "twocopieseve_105_55005_draft.ipynb": work_of("Eve", unfinished_code),
    }
    download = EXAMPLE / "submissions.zip"
    with zipfile.ZipFile(download, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    print(f"Wrote {download.as_posix()}")
    write(EXAMPLE / "roster.csv", ROSTER)
    write(EXAMPLE / "canvas-export.csv", CANVAS_GRADEBOOK)
    write(EXAMPLE / "emailed" / "pdfdev_104" / NOTEBOOK, work_of("Dev", RIGHT_CODE))


def write_own_exercise() -> None:
    """Write a folder of two submissions: a right answer to `count_weights`, and a wrong one."""
    handout = EXAMPLE / "own-course" / "handouts" / "Week 2.zip"
    for student, result in {"ada": "2 * width", "ben": "width + 4"}.items():
        answer = f"def count_weights(width):\n    return {result}\n"
        notebook = fill_in(handout, RIGHT_CODE | {"answer-count_weights": answer})
        write(EXAMPLE / "own-submissions" / student / NOTEBOOK, notebook)


WRITERS = {"first-week": write_first_week, "own-exercise": write_own_exercise}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write the work of a made-up class to example/.")
    parser.add_argument("page", choices=WRITERS, help="the worked example that you are following")
    WRITERS[parser.parse_args().page]()
