"""The numbers that chapter 01 reads off its widgets."""

import pytest
import torch

import gptref
import gptviz as viz


def test_at_position_44_only_the_first_hand_is_back_at_the_top():
    lab = viz.clock_lab(gptref.sinusoidal_positions)
    lab.controls["position"].value = 44
    for label in ["sin 0.02", "cos 1.00", "angle 4.4", "sin -0.95", "cos -0.31"]:
        assert label in lab.picture.html


@pytest.mark.parametrize(
    ("angle", "length", "dot", "similarity"),
    [(60, 5, "12.5", "0.50"), (60, 10, "25.0", "0.50"), (90, 5, "0.0", "0.00")],
)
def test_only_turning_an_arrow_changes_its_cosine_similarity(angle, length, dot, similarity):
    lab = viz.cosine_lab(gptref.cosine_similarities)
    lab.controls["angle"].value = angle
    lab.controls["length"].value = length
    assert f"dot product {dot} cosine similarity {similarity}" in lab.picture.text


def test_each_merge_shows_its_rank(tokenizer):
    lab = viz.tokenizer_lab(tokenizer, gptref.best_pair, gptref.merge_pair)
    assert lab.picture.html.count("rank ") == 7
    assert "er<br><small>rank 263" in lab.picture.html


@pytest.mark.parametrize("compare", [True, False])
def test_positions_can_be_shown_before_cosine_similarity_is_taught(compare):
    lab = viz.position_lab(torch.randn(1024, 16), gptref.sinusoidal_positions, compare=compare)
    assert "Sinusoids" in lab.picture.text
    assert ("cosine similarity" in lab.picture.html) == compare
