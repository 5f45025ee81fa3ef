import pytest
import torch

import gptref
import gptviz as viz

K = torch.tensor([[-1.0, -1], [2, 0], [0, 2]])
V = torch.tensor([[0.0, 0, 0, 10], [10, 5, 4, 0], [0, 0, 10, 0]])


@pytest.mark.parametrize(
    ("query", "weights", "output"),
    [
        ([1, 0], "(0.09, 0.73, 0.18)", "(7.3, 3.7, 4.7, 0.9)"),
        ([3, 0], "(0.00, 0.98, 0.01)", "(9.8, 4.9, 4.1, 0.0)"),
        ([1, 1], "(0.03, 0.49, 0.49)", "(4.9, 2.4, 6.8, 0.3)"),
        ([0, 0], "(0.33, 0.33, 0.33)", "(3.3, 1.7, 4.7, 3.3)"),
    ],
)
def test_the_dragged_query_gives_what_the_chapter_says(query, weights, output):
    lab = viz.query_lab(gptref.softmax, gptref.attend_one, K, V)
    lab.controls["query"].value = query
    assert f"the weights {weights} and the output {output}" in lab.picture.text
    assert weights in lab.still().html


def test_it_runs_the_code_that_it_is_given():
    lab = viz.query_lab(gptref.softmax, lambda query, keys, values: values[1], K, V)
    assert "the output (10.0, 5.0, 4.0, 0.0)" in lab.picture.text


def test_keys_that_it_cannot_draw_are_explained():
    with pytest.raises(gptref.CourseError, match=r"keys of shape \(3, 2\)"):
        viz.query_lab(gptref.softmax, gptref.attend_one, torch.ones(3, 5), V)
