import json

import pytest
import torch
from hypothesis import given, settings, strategies
from safetensors.torch import save_file

import gptref
from gptcheck.topics.ch07_block import SMALL
from gptcheck.topics.ch08_gpt import checkpoint

CONFIG = {"vocab_size": 17, "n_positions": 7, "n_embd": 12, "n_head": 3, "n_layer": 2}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    save_file(checkpoint(SMALL), tmp_path / "model.safetensors")
    return tmp_path


def refusal(function, *args, **kwargs):
    with pytest.raises(gptref.CourseError) as error:
        function(*args, **kwargs)
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_folder_loads_tied_and_in_eval_mode(folder, encoding):
    (folder / "config.json").write_text(json.dumps(CONFIG), encoding=encoding)
    state = torch.get_rng_state()
    model = gptref.load_gpt2(folder)
    assert not model.training and model.head.weight is model.embedding.token.weight
    assert torch.equal(model.head.weight, gptref.gpt2_tensors(folder)["wte.weight"])
    assert torch.equal(state, torch.get_rng_state()), "no random weights are drawn"


@pytest.mark.parametrize("kept", [0, 5, 300, -10])
def test_a_truncated_weights_file(folder, kept):
    path = folder / "model.safetensors"
    path.write_bytes(path.read_bytes()[:kept])
    assert "cut short" in refusal(gptref.load_gpt2, folder)


@pytest.mark.parametrize(
    ("change", "told"),
    [
        ({"n_layer": 1}, "do not fit"),
        ({"n_layer": 3}, "do not fit"),
        ({"n_embd": 6}, "do not fit"),
        ({"n_head": 5}, "divides d_model"),
        ({"model_type": "bert"}, "is a bert model"),
    ],
)
def test_a_config_that_does_not_suit(folder, change, told):
    (folder / "config.json").write_text(json.dumps(CONFIG | change))
    assert told in refusal(gptref.load_gpt2, folder)


def test_unknown_models_and_missing_files(folder):
    assert "gpt2-medium" in refusal(gptref.load_gpt2, "gpt3")
    assert "no model or folder" in refusal(gptref.load_gpt2, "./nowhere")
    assert "has no vocab.json" in refusal(gptref.gpt2_tokenizer, folder)


@pytest.mark.parametrize("bad", [{"n_heads": 5}, {"n_layers": 0}, {"dropout": 2}, {"eps": 0}])
def test_an_impossible_config(bad):
    assert next(iter(bad)) in refusal(gptref.GPTConfig, **bad)


@pytest.mark.lengthy
class TestText:
    def test_an_empty_prompt_starts_a_document(self, tokenizer):
        assert gptref.encode_prompt(tokenizer, "").tolist() == [[50256]]

    def test_a_typed_end_of_text_is_text(self, tokenizer):
        ids = gptref.encode_prompt(tokenizer, "a<|endoftext|>")[0].tolist()
        assert 50256 not in ids and tokenizer.decode(ids) == "a<|endoftext|>"

    def test_a_split_emoji_arrives_whole(self, tokenizer):
        assert list(gptref.decode_stream(tokenizer, tokenizer.encode("🦒"))) == ["", "", "🦒", ""]

    def test_bpe_merge_is_tiktokens(self, tokenizer):
        ranks = gptref.merge_ranks(tokenizer)

        @settings(derandomize=True, deadline=None, database=None)
        @given(strategies.text("abcdefghijklmnopqrstuvwxyzéß東", min_size=1, max_size=20))
        def agrees(word):
            merged = gptref.bpe_merge([bytes([b]) for b in f" {word}".encode()], ranks)
            assert merged == tokenizer.decode_tokens_bytes(tokenizer.encode(f" {word}"))

        agrees()
