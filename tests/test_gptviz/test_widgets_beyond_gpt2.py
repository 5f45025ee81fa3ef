"""The widgets of chapters 10 to 15."""

import re

import torch

import gptref
import gptviz as viz
from gptviz.labs.part3_architectures.attention_weights import (
    attention_weights,
    record_layer_outputs,
)


def shown(panel, **values):
    for name, value in values.items():
        panel.controls[name].value = value
    return re.sub("<[^>]+>", " ", panel.picture.html)


def test_a_run_winds_back_and_its_samples_stay_text():
    log = viz.TrainingLog("Mine", {"bigram": 2.5})
    for step, loss in [(0, 5.5), (100, 3.0), (200, 2.0)]:
        log.add(step, loss - 0.1, loss, f"<b>{step}")
    text = shown(viz.training_lab(log), step=100)
    assert "validation loss 3.00" in text and "&lt;b&gt;100" in text


def test_a_rotated_score_depends_on_the_distance_alone():
    lab = viz.rotation_lab(gptref.rotary_angles, gptref.rotate_pairs)

    def score(**values):
        return re.search(r"in all, q · k = (\S+)", shown(lab, **values))[1]

    assert score(key_at=0) == score(key_at=37) != score(distance=9)


def test_the_cache_is_a_third_and_would_be_twice_the_weights():
    text = shown(viz.cache_size_lab(gptref.ModernConfig(), gptref.cache_bytes))
    assert re.findall(r"([\d,]+) MB", text) == ["1,132", "377", "126", "538"]


def test_the_alignment_is_the_models_own_and_odd_input_is_explained():
    model = gptref.Translator(gptref.GPTConfig(6, 9, 8, 2, 2)).eval()
    source, target = torch.tensor([[2, 3, 4]]), torch.tensor([[1, 5]])
    names = ["decoder.1.norm1", "encoder.1", "decoder.1.cross_attention"]
    x, memory, output = record_layer_outputs(model, names, source, target)
    layer = model.decoder[1].cross_attention
    heads = attention_weights(layer, 2, x, memory) @ gptref.split_heads(layer.value(memory), 2)
    torch.testing.assert_close(layer.out(gptref.merge_heads(heads)), output)
    lab = viz.alignment_lab(model, 2, "_^ab 1", "AB 1", gptref.translate)
    assert "ab 1 →" in shown(lab)
    for text in ("", "é", "a" * 31, "a_"):
        assert "Type 1 to 30 of these" in shown(lab, text=text)


def test_the_lens_sees_the_copy_arrive(gpt2, tokenizer):
    prompt = "Mr and Mrs Dursley lived here. Mr and Mrs Durs"
    lab = viz.lens_lab(gpt2, tokenizer, prompt, gptref.logit_lens)
    last = [line.split(" | ")[-1] for line in lab.picture.text.splitlines()[2:]]
    assert [guess.startswith("ley") for guess in last] == [False] * 6 + [True] * 6
    assert last[7] == "ley 100%" and "too long" in shown(lab, prompt=" a" * 33)


def test_blanks_that_are_missing_or_too_many(downloads):
    lab = viz.blank_lab(gptref.load_bert(), gptref.bert_tokenizer(), "The [MASK] rang twice.")
    assert "phone 79%" in shown(lab)
    assert "There is no blank" in shown(lab, text="")
    assert "too long" in shown(lab, text="[MASK] " * 70)


@torch.no_grad()
def test_berts_heads_do_what_chapter_13_says(downloads):
    bert = gptref.load_bert()
    ids = torch.tensor([gptref.bert_tokenizer().encode("The old phone rang twice.").ids])
    streams = record_layer_outputs(bert, [f"blocks.{block}" for block in range(11)], ids)

    def weights(block):
        return attention_weights(
            bert.blocks[block].attention, 12, streams[block - 1], streams[block - 1]
        )

    assert weights(2)[0].diagonal(1)[1:].min() > 0.9
    assert all(weights(block)[:, :, -1].mean(dim=-1).max() > 0.7 for block in range(5, 10))
