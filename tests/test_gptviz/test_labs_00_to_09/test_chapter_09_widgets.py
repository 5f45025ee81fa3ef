import pytest
import torch

import gptref
import gptviz as viz

TOKENS = ["bed", "edge", "floor", "moon", "sofa"]
LOGITS = torch.tensor([2.0, 0, 3, -1, 1])


@pytest.mark.parametrize(
    ("temperature", "shown"),
    [(0.1, "floor 1.00"), (0.5, "floor 0.86"), (2, "floor 0.43"), (10, "floor 0.24, moon 0.16")],
)
def test_a_temperature_gives_what_the_chapter_says(temperature, shown):
    lab = viz.temperature_lab(LOGITS, TOKENS)
    lab.controls["temperature"].value = temperature
    assert shown in lab.picture.text


@pytest.mark.parametrize(
    ("k", "shown"), [(1, "floor 1.00"), (3, "edge 0.00, floor 0.67"), (6, "floor 0.64, moon 0.01")]
)
def test_top_k_gives_what_the_chapter_says(k, shown):
    lab = viz.top_k_lab(gptref.top_k_filter, LOGITS, TOKENS)
    lab.controls["k"].value = k
    assert shown in lab.picture.text


@pytest.mark.parametrize(
    ("p", "kept", "shown"),
    [(0.5, 1, "floor 1.00"), (0.8, 2, "floor 0.73, bed 0.27"), (0.9, 3, "sofa 0.09, edge 0.00")],
)
def test_top_p_keeps_the_token_that_crosses_p(p, kept, shown):
    lab = viz.top_p_lab(gptref.top_p_mask, LOGITS, TOKENS)
    lab.controls["p"].value = p
    assert f"keeps {kept} of 5" in lab.picture.text and shown in lab.picture.text


def test_they_run_the_code_that_they_are_given():
    assert "moon 0.01" in viz.top_k_lab(lambda logits, k: logits, LOGITS, TOKENS).picture.text
    assert "keeps 5 of" in viz.top_p_lab(lambda probs, p: probs > 0, LOGITS, TOKENS).picture.text
