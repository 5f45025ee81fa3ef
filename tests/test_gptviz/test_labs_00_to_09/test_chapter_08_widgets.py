import torch

import gptviz as viz


def test_the_lm_head_lab_scores_each_token_against_the_final_vector():
    weight = torch.tensor([[2.0, -1.0], [2.0, 1.0], [0.0, 1.0]])
    lab = viz.lm_head_lab(weight, ["cat", "floor", "on"], ["noun", "place"], torch.tensor([1, 2]))
    assert ">0.87<" in lab.picture.html  # The logits are 0, 4 and 2.
    assert "“place” set to -2" in lab.still().html
    lab.controls["place"].value = -2
    assert ">0.98<" in lab.picture.html  # Now they are 4, 0 and -2.
