import re
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

import gptref
import gptviz as viz
from gptviz.labs.part1_model.ch07_block_steps import STEPS, step_tensors

SENTENCE = "The cat sat on the"
SIZES = {"B": 1, "T": 5, "D": 768, "H": 12, "4D": 3072, "D/H": 64}
IN_THE_TRACE = {
    **{"x": "input", "n1": "norm1", "qh": "q", "kh": "k", "vh": "v", "w": "weights"},
    **{"mixed": "heads", "a": "attention", "h": "middle", "n2": "norm2", "wide": "expanded"},
    **{"active": "activated", "f": "feed_forward", "y": "output"},
}


@pytest.fixture(scope="module")
def trace(gpt2, tokenizer):
    return gptref.Inspector(gpt2).trace(gptref.encode_prompt(tokenizer, SENTENCE))


@pytest.fixture
def lab(gpt2, tokenizer):
    return viz.block_steps_lab(gpt2, tokenizer, SENTENCE, gptref.TransformerBlock)


def shown(lab, **values):
    for name, value in values.items():
        lab.controls[name].value = value
    return lab.picture


@pytest.mark.parametrize("block", [0, 5, 11])
def test_the_steps_are_the_real_blocks(gpt2, trace, block):
    real = trace.blocks[block]
    tensors = step_tensors(gpt2.blocks[block], real["input"], 12)
    for name, traced in IN_THE_TRACE.items():
        assert_close(tensors[name], real[traced], atol=1e-3, rtol=1e-4)


@torch.no_grad()
def test_the_code_that_is_shown_makes_the_numbers_that_are_shown(gpt2, trace):
    block, x = gpt2.blocks[5], trace.blocks[5]["input"]
    tensors = step_tensors(block, x, 12)
    layers = {name.split(".")[-1]: layer for name, layer in block.named_modules()}
    variables = vars(gptref) | {"self": SimpleNamespace(**layers), "x": x, "H": 12, "T": 5}
    for step in STEPS[1:]:
        exec(step.code, variables)
        for name in step.made:
            assert_close(variables[name], tensors[name], atol=1e-3, rtol=1e-4)


def test_each_shape_is_the_same_in_letters_and_in_numbers(lab):
    for number, step in enumerate(STEPS, start=1):
        sizes = tuple(SIZES[letter] for letter in step.shape.strip("()").split(", "))
        assert f"{step.shape} = {sizes}" in shown(lab, step=number).text


def test_the_numbers_are_those_of_the_chosen_token_and_block(lab, trace):
    def numbers(**values):
        return [float(each) for each in re.findall(r">(-?\d+\.\d\d)<", shown(lab, **values).html)]

    real = trace.blocks[4]
    weights = real["weights"][0, :, 2].flatten().tolist()
    assert numbers(step=5, block=4, position=2) == pytest.approx(weights, abs=0.006)
    summed = torch.cat([real[name][0, 2, :4] for name in ("middle", "feed_forward", "output")])
    assert numbers(step=14) == pytest.approx(summed.tolist(), abs=0.006)
    assert numbers(step=3) == numbers(step=4)
    assert numbers(step=6) == numbers(step=7)


def test_it_runs_the_class_that_it_is_given(gpt2, tokenizer):
    class Silent(gptref.TransformerBlock):
        def forward(self, x):
            return 0 * super().forward(x)

    lab = viz.block_steps_lab(gpt2, tokenizer, SENTENCE, Silent)
    assert "y 0.0." in shown(lab, step=14).text


def test_the_buttons_stop_at_the_ends(lab):
    back, forward = lab.children[0].children[-1].children
    back.click()
    forward.click()
    assert "Step 2 of 14" in lab.picture.text
    shown(lab, step=14)
    forward.click()
    assert "Step 14 of 14" in lab.picture.text


def test_the_still_shows_every_step_once(lab):
    html = lab.still().html
    assert re.findall(r"Step (\d+) of 14", html) == [str(number) for number in range(1, 15)]
    assert html.count("<details>") == 13
    assert html.count("Yes. It reads") == 2


def test_the_overview_shows_the_real_lengths(gpt2, tokenizer):
    lab = viz.block_lab(gpt2, tokenizer, SENTENCE, gptref.TransformerBlock)
    assert all(f">{length}<" in lab.picture.html for length in (67, 11, 17, 74))
