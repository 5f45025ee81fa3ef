"""Chapter 03's widgets show what its text says of them."""

import gptref
import gptviz as viz


def test_each_weight_is_a_change_of_slope():
    lab = viz.bend_lab(gptref.relu)
    assert "slopes are 0, 1, -1, 0." in lab.picture.text
    lab.controls["second"].value, lab.controls["third"].value = -1, 0
    assert "slopes are 0, 1, 0, 0." in lab.picture.text


def test_without_relu_the_slope_is_the_same_everywhere():
    lab = viz.bend_lab(gptref.relu)
    lab.controls["bend"].value, lab.controls["first"].value = False, 3
    assert "slopes are 2, 2, 2, 2." in lab.picture.text


def test_only_gelu_has_a_slope_just_below_zero():
    html = viz.activation_lab(gptref.relu, gptref.gelu).picture.html
    assert "GELU: 0.305" in html and html.count("ReLU: 0.000") == 2
