"""Chapters 02 and 10 as commit 4eb9c47 handed them out. Chapter 10's stubs have changed since."""

import tarfile
from pathlib import Path

import nbformat
import pytest

from gptcheck.notebooks.assembling import survey
from gptcheck.reference import reference_source
from support import (
    cell,
    errors,
    execute,
    hand_in,
    hurried,
    invoke,
    offline,
    read_csv,
    save,
    text_of,
)

pytestmark = pytest.mark.heavy

NORM, TRAINING = "02_layernorm", "10_training"


def released(name, *solved):
    with tarfile.open(Path(__file__).with_name("chapters-4eb9c47.tar.xz")) as archive:
        notebook = nbformat.reads(archive.extractfile(f"chapters/{name}.ipynb").read(), 4)
    for exercise in solved:
        cell(notebook, f"answer-{exercise}").source = reference_source(exercise)
    return notebook


def test_they_run_check_and_grade_as_they_did(tmp_path, grade):
    work = tmp_path / "my-work"
    save(released(NORM, "row_variances", "layer_norm", "LayerNorm"), work / f"{NORM}.ipynb")
    training = released(TRAINING, "make_batch", "next_token_loss", "train_step")
    path = save(training, work / f"{TRAINING}.ipynb")

    ran = execute(hurried(training), work, **offline(tmp_path))
    assert errors(ran) == {"check-held_out_loss": "CheckFailed"}
    assert "`row_variances`, `layer_norm`, `LayerNorm`: yours" in text_of(cell(ran, "setup"))
    checked = invoke("check", path).stdout
    assert "0/2  held_out_loss" in checked and "8 of 10 automatic" in checked

    for each in work.glob("*.ipynb"):
        hand_in(tmp_path / "in", "ann", each.read_bytes(), each.name)
    grade(tmp_path / "in", tmp_path / "course")
    rows = read_csv(tmp_path / "course" / "grades.csv")
    assert [(row["auto_score"], row["status"]) for row in rows] == [
        ("7", "graded"),
        ("8", "graded"),
    ]

    assert f"Updated {TRAINING}" in invoke("start", work, "--no-lab", "--update").stdout
    assert sum(part.is_learners for part in survey(work).values()) == 6
    assert "need not be contiguous" in cell(nbformat.read(path, 4), "answer-held_out_loss").source
