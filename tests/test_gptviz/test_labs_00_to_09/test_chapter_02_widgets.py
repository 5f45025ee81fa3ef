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
    assert "“input plus” set to 10" in still
    assert "“input times” set to “100”" in still
    assert "“scale (γ)” set to 2" in still
    assert "“input times” set to “0.0001”" in still
