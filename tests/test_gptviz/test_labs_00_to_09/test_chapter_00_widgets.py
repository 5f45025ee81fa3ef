"""The labs on broadcasting and on matrix products."""

from itertools import product

import torch

import gptviz as viz
from gptref import pairwise_dots
from gptviz.labs.part1_basics.ch00_tensors import SHAPES


def test_shapes_are_said_to_clash_exactly_when_torch_refuses_them():
    lab = viz.broadcast_lab()
    for first, second in product(SHAPES, repeat=2):
        lab.controls["first"].value, lab.controls["second"].value = first, second
        text = lab.picture.text
        assert "Cannot draw" not in text
        assert ("they clash" in text) == ("raises an error" in text)


def test_a_column_and_a_row_are_both_repeated():
    lab = viz.broadcast_lab()
    lab.controls["first"].value, lab.controls["second"].value = (3, 1), (1, 4)
    still = lab.still().text
    assert "b is repeated 3 times | a is repeated 4 times" in still
    assert "31 | 32 | 33 | 34" in still


def test_a_number_of_the_product_is_worked_out_from_its_row_and_column():
    a, b = torch.tensor([[1.0, 2], [3, 4]]), torch.tensor([[5.0, 6], [7, 8], [9, 0]])
    lab = viz.product_lab(pairwise_dots, a, b, ["The", "cat"], ["dog", "mat", "ran"])
    lab.controls["row"].value, lab.controls["column"].value = 1, 2
    assert "cat · ran = 3×9 + 4×0 = 27" in lab.still().text
