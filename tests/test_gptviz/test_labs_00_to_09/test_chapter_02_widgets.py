"""Chapter 02's widget."""

import torch

import gptref
import gptviz as viz

CAT = torch.tensor([3.0, 11.0, 17.0, 9.0])


def test_a_vector_shorter_than_the_plot_is_drawn_whole():
    picture = viz.layer_norm_lab(gptref.layer_norm, CAT).picture
    assert "Before: mean 10.00, standard deviation 5]" in picture.text
    assert "After: mean 0.00, standard deviation 1]" in picture.text
    assert "the first 4 of 4" in picture.html


def test_the_still_shows_what_the_chapter_discusses():
    still = viz.layer_norm_lab(gptref.layer_norm, CAT).still().html
    for setting in ("input plus: 10", "input times: 100", "scale (γ): 2", "input times: 0.0001"):
        assert setting in still
