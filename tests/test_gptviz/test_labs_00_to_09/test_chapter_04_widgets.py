"""Chapter 04's widgets show what its text says of them."""

import re

import gptref
import gptviz as viz


def test_a_residual_connection_adds_one_to_each_slope():
    lab = viz.chain_lab(gptref.Residual)
    assert "is 1e-12 in the plain stack, and 3.138 with" in lab.picture.text
    lab.controls["slope"].value = 1
    assert "is 1 in the plain stack, and 4096 with" in lab.picture.text


def test_twice_the_layers_leave_a_millionth_of_a_millionth_unless_there_is_a_norm():
    lab = viz.gradient_lab(gptref.Residual, gptref.pre_norm, gptref.post_norm)

    def arriving():
        return float(re.search(r"is (\S+) times", lab.picture.text)[1])

    assert arriving() < 1e-6
    lab.controls["depth"].value = 24
    assert arriving() < 1e-12
    lab.controls["norm"].value = "pre-norm"
    assert arriving() > 0.1
