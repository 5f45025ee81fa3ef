import pytest
import torch
from torch.testing import assert_close

import gptref
import gptviz as viz
from gptviz.labs.part1_attention.ch05_qkv import EXPERIMENTS, NEXT
from gptviz.labs.part1_model.ch07_block import block_stages
from gptviz.labs.part1_model.ch08_parameters import parameters_by_part
from gptviz.ui.markup import paragraph
from gptviz.ui.panel import Panel, choice, slider, switch
from support import PROMPT

Q = torch.tensor([[1.0, 0.0], [0.0, 2.0], [-1.0, 0.5]])
K = torch.tensor([[2.0, 0.0], [0.0, 1.0], [-1.0, 0.5]])
V = torch.tensor([[1.0, 0.0, 2.0, 0.0], [0.0, 3.0, 1.0, 0.0], [2.0, 0.0, 0.0, 6.0]])
SCORES = gptref.attention_scores(Q, K)
OUTPUT, WEIGHTS = gptref.attention(Q, K, V)


def same(one, other):
    return torch.allclose(one, other, atol=1e-5)


def uniform(scores, weights, output):
    return same(weights, torch.tensor(1 / 3)) and same(output, V.mean(0))


RESULTS = {
    "Q = 0": uniform,
    "K = 0": uniform,
    "all keys equal": uniform,
    "all queries equal": lambda s, w, o: same(w, w[0]) and same(o, o[0]),
    "V = 0": lambda s, w, o: same(w, WEIGHTS) and not o.any(),
    "all values equal": lambda s, w, o: same(w, WEIGHTS) and same(o, V[0]),
    "V = identity": lambda s, w, o: o.shape == (3, 3) and same(o, WEIGHTS),
    "Q = K": lambda s, w, o: same(s, s.T) and (w - w.T).abs().max() > 0.05,
    "Q and K swapped": lambda s, w, o: same(s, SCORES.T) and (w - WEIGHTS.T).abs().max() > 0.05,
    "Q times 20": lambda s, w, o: (o - V[SCORES.argmax(-1)]).abs().max() < 0.005,
    "one vector added to every key": lambda s, w, o: (
        same(s - SCORES, (s - SCORES)[:, :1]) and not same(s, SCORES) and same(o, OUTPUT)
    ),
    "keys and values reordered together": lambda s, w, o: (
        same(w, WEIGHTS[:, NEXT]) and same(o, OUTPUT)
    ),
    "only the keys reordered": lambda s, w, o: not same(o, OUTPUT),
    "only the values reordered": lambda s, w, o: same(w, WEIGHTS) and not same(o, OUTPUT),
}


def set_controls(panel, **values):
    for name, value in values.items():
        panel.controls[name].value = value
    return panel.picture


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_qkv_experiment_has_its_stated_result(name):
    q, k, v = EXPERIMENTS[name].change(Q, K, V)
    output, weights = gptref.attention(q, k, v)
    assert RESULTS[name](gptref.attention_scores(q, k), weights, output)
    assert not RESULTS[name](SCORES, WEIGHTS, OUTPUT)
    lab = viz.qkv_lab(gptref.attention, gptref.attention_scores, Q, K, V)
    assert f"{output[2, 0]:.2f}" in set_controls(lab, change=name).html


def test_a_widget_runs_the_function_that_it_is_given():
    lab = viz.layer_norm_lab(lambda x, scale, shift, eps: 0 * x + 7, torch.randn(50))
    assert "After: mean 7.00" in lab.picture.text


def test_only_the_bend_lets_width_help():
    lab = viz.curve_lab(gptref.gelu)
    assert "error 0.4347" in set_controls(lab, bend=False, width=1).text
    assert "error 0.4347" in set_controls(lab, width=24).text
    assert "error 0.000" in set_controls(lab, bend=True, width=16).text


def test_gradients_vanish_without_shortcuts_only():
    state = torch.get_rng_state()
    assert viz.gradient_sizes(12, lambda x, norm, layer: layer(x))[0] < 1e-6
    for wiring in (gptref.pre_norm, gptref.post_norm, lambda x, norm, layer: x + layer(x)):
        assert 0.5 < viz.gradient_sizes(48, wiring)[0] < 5
    assert torch.equal(state, torch.get_rng_state())


def test_parameters_by_part():
    parts = parameters_by_part(gptref.count_parameters, gptref.GPTConfig())
    assert list(parts.values()) == [50257 * 768, 1024 * 768, 85_054_464, 2 * 768]
    assert (
        "(5.2%)" in set_controls(viz.parameter_lab(gptref.count_parameters), model="gpt2-xl").html
    )


@pytest.mark.lengthy
class TestOnRealWeights:
    @pytest.fixture(params=["next", "sampling", "tokenizer", "heads"])
    def typed(self, request, gpt2, tokenizer):
        """Type into a widget's first box, and get what it shows."""
        lab = {
            "next": lambda: viz.next_token_lab(gpt2, tokenizer, PROMPT),
            "sampling": lambda: viz.sampling_lab(gpt2, tokenizer, PROMPT, gptref.next_token_probs),
            "tokenizer": lambda: viz.tokenizer_lab(tokenizer, gptref.best_pair, gptref.merge_pair),
            "heads": lambda: viz.heads_lab(
                gptref.Inspector(gpt2), tokenizer, gptref.attention, gptref.causal_mask
            ),
        }[request.param]()
        return lambda text: set_controls(lab, **{next(iter(lab.controls)): text}).html

    def test_whatever_is_typed(self, typed):
        for text in ["", " ", "<|endoftext|>", "🦒", "$a$ \\ \x00", "<img src=x onerror=alert(1)>"]:
            shown = typed(text)
            assert "Cannot draw" not in shown and "<img" not in shown
        assert "too long" in typed("word " * 2000)

    def test_the_bars_are_the_models_probabilities(self, gpt2, tokenizer):
        lab = viz.next_token_lab(gpt2, tokenizer, PROMPT)
        assert "15.8%" in lab.picture.html
        assert "99.2%" in set_controls(lab, prompt="Thank you very").html

    def test_sampling_controls_and_buttons(self, gpt2, tokenizer):
        lab = viz.sampling_lab(gpt2, tokenizer, PROMPT, gptref.next_token_probs)
        assert "294 tokens" in set_controls(lab, top_p=0.9).text
        set_controls(lab, top_k=1)
        draw, undo = lab.children[0].children[-1].children
        draw.click()
        assert "␣to | ␣visualize" in lab.picture.text
        undo.click()
        assert "␣to\n" in lab.picture.text

    def test_analogies(self, gpt2, tokenizer):
        lab = viz.analogy_lab(gpt2.embedding.token.weight, tokenizer, gptref.analogy)
        assert lab.picture.html.count("␣aunt") == 2  # The first answer is also in the plane.
        assert set_controls(lab, a="France", b="Paris", c="Japan").html.count("␣Tokyo") == 2
        assert set_controls(lab, a="walk", b="walked", c="swim").html.count("␣swimming") == 2
        assert "not one token" in set_controls(lab, a="empowers").text

    def test_the_heads_that_chapter_06_describes(self, gpt2, tokenizer):
        lab = viz.heads_lab(gptref.Inspector(gpt2), tokenizer, gptref.attention, gptref.causal_mask)

        def best_keys(**controls):
            set_controls(lab, **controls)
            return torch.tensor(lab.children[-1].weights).argmax(-1).tolist()

        assert best_keys(block=4, head=11) == [0, *range(11)]
        assert best_keys(block=0, head=1) == [*range(8), 1, 2, 3, 11]
        assert best_keys(block=5, head=5)[8] == 2

    def test_block_stages_are_the_real_models(self, gpt2, tokenizer):
        steps = gptref.Inspector(gpt2).trace(gptref.encode_prompt(tokenizer, PROMPT)).blocks[5]
        stages = block_stages(gpt2.blocks[5], steps["input"])
        names = ["input", "norm1", "attention", "middle", "norm2", "feed_forward", "output"]
        for name, stage in zip(names, stages.values(), strict=True):
            assert_close(stage, steps[name], atol=1e-3, rtol=1e-4)


def test_the_count_of_drawable_tokens_does_not_fall_with_the_temperature():
    logits = torch.linspace(-150, -100, 256)[None, None]
    lab = viz.sampling_lab(lambda _: logits, gptref.byte_tokenizer(), "a", gptref.next_token_probs)
    for controls, count in [({}, 256), ({"top_k": 50}, 50)]:
        shown = set_controls(lab, temperature=0.1, **controls)
        assert f"{count} tokens can be drawn" in shown.text and ">cut<" not in shown.html


def test_a_dropdown_may_not_have_none_for_a_value():
    with pytest.raises(ValueError, match="blank"):
        choice("Top-k", [("off", None), ("1", 1)])


def test_the_title_of_a_fold_reads_as_english():
    controls = {"masked": switch("Use your mask", True), "block": slider("Block:", 0, 0, 5)}
    lab = Panel(lambda **_: paragraph(""), controls, discussed=[{"masked": False, "block": 4}])
    assert ">With “Use your mask” switched off and “Block” set to 4<" in lab.still().html


def test_a_still_shows_what_its_chapter_discusses():
    lab = viz.qkv_lab(gptref.attention, gptref.attention_scores, Q, K, V, round=1)
    assert "With “Change” set to “Q times 20”" in lab.still().html
    assert "V = 0" not in lab.still().html
    assert ">40.00<" in lab.still().html  # A query of (0, 2), times 20.
    scores = {"previous": torch.rand(6, 6), "induction": torch.full((6, 6), 0.25)}
    still = viz.head_score_lab(torch.rand(6, 6, 4, 4), scores).still().html
    assert "Weights of head 5.5, which scores 0.25" in still
    small = viz.head_score_lab(torch.rand(2, 2, 4, 4), {"induction": torch.rand(2, 2)})
    assert "<details" not in small.still().html


def test_a_word_that_is_too_long_to_replay_is_not_cut(tokenizer):
    lab = viz.tokenizer_lab(tokenizer, gptref.best_pair, gptref.merge_pair)
    shown = set_controls(lab, text="pneumonoultramicroscopicsilicovolcanoconiosis").text
    assert "has 45 bytes" in shown and "a merge at a time" not in shown
