"""Models from transformers, and models for it."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import gptref
from gptref.fast import load_fast
from gptref.io.tokenizer import model_tokenizer
from support import invoke, run
from tiny_models import CONFIGS, edit, tiny_folder, tiny_model

IDS = torch.tensor([list(b"the cat")])
KINDS = list(CONFIGS)


@pytest.mark.lengthy
@pytest.mark.parametrize("kind", KINDS)
def test_a_model_goes_to_transformers_and_comes_back_in_shards(kind, tmp_path):
    from transformers import pipeline

    writer = pipeline("text-generation", tiny_folder(kind, tmp_path / "ours"))
    wanted = tiny_model(kind)(IDS)
    assert_close(writer.model(IDS).logits, wanted, atol=1e-4, rtol=0)
    writer.model.save_pretrained(back := tmp_path / "theirs", max_shard_size="20KB")
    writer.tokenizer.save_pretrained(back)
    assert not {"model.safetensors", "vocab.json"} & {path.name for path in back.iterdir()}
    assert ("rope_parameters" in (back / "config.json").read_text()) == (kind == "modern")
    assert_close(gptref.load_model(back)(IDS), wanted)
    assert_close(load_fast(back)[0](IDS), wanted[:, -1:], atol=1e-4, rtol=0)
    assert gptref.gpt2_tokenizer(back).encode("é") == model_tokenizer(back).encode_ordinary("é")
    said = invoke("chat", "--model", back, "--max-new-tokens", 2, stdin="Hi\n")
    assert said.exit_code == 0 and "no chat template" not in said.stderr
    next(back.glob("model-00001*")).unlink()
    assert "has no model-00001" in invoke("generate", "a", "--model", back).stderr


def test_gpt2s_tokenizer_is_written_whole(tokenizer, tmp_path):
    config = gptref.GPTConfig(context_length=8, d_model=4, n_heads=1, n_layers=1)
    written = gptref.HubTokenizer(gptref.save_model(gptref.GPT(config), tmp_path / "model"))
    text = gptref.sample_text()[:50_000] + " 🦒 naïve  \t<|endoftext|>'ll 12345"
    assert written.encode_ordinary(text) == tokenizer.encode_ordinary(text)


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        ("gpt2", "tie_word_embeddings", False),
        ("gpt2", "scale_attn_weights", False),
        ("gpt2", "scale_attn_by_inverse_layer_idx", True),
        ("gpt2", "activation_function", "relu"),
        ("gpt2", "activation_function", "gelu"),
        ("gpt2", "n_inner", 50),
        ("gpt2", "quantization_config", {"bits": 4}),
        ("modern", "tie_word_embeddings", False),
        ("modern", "hidden_act", "gelu"),
        ("modern", "attention_bias", True),
        ("modern", "head_dim", 16),
        ("modern", "rope_scaling", {"type": "linear", "factor": 2.0}),
        ("modern", "rope_parameters", {"rope_type": "llama3", "rope_theta": 1e4}),
        ("modern", "rope_parameters", {"partial_rotary_factor": 0.5}),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(kind, setting, value, tmp_path):
    edit((folder := tiny_folder(kind, tmp_path / "model")) / "config.json", **{setting: value})
    named = next(iter(value)) if setting == "rope_parameters" else setting
    for load in (gptref.load_model, load_fast):
        with pytest.raises(gptref.CourseError, match=f"has {named}=.*does not implement"):
            load(folder)


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_head_must_be_the_token_table(kind, tmp_path):
    path = tiny_folder(kind, tmp_path / "model") / "model.safetensors"
    tensors = load_file(path, backend="pread")
    table = tensors["wte.weight" if kind == "gpt2" else "model.embed_tokens.weight"]
    save_file(tensors | {"lm_head.weight": table.clone()}, path)
    assert_close(gptref.load_model(path.parent)(IDS), tiny_model(kind)(IDS))
    save_file(tensors | {"lm_head.weight": table + 1}, path)
    with pytest.raises(gptref.CourseError, match="head that differs"):
        gptref.load_model(path.parent)


@pytest.mark.parametrize("kind", KINDS)
def test_saving_merges_lora_and_leaves_the_model_as_it_was(kind, tmp_path):
    model = tiny_model(kind)
    gptref.add_lora(model, 2, 6)
    model.blocks[1].attention.value.up.weight.data.normal_()
    folder = gptref.save_model(model.train(), tmp_path / "model")
    assert model.training and isinstance(model.blocks[1].attention.value, gptref.LoRALinear)
    assert_close(gptref.load_model(folder)(IDS), model(IDS), atol=1e-4, rtol=0)
    assert (model(IDS) - tiny_model(kind)(IDS)).abs().max() > 0.01


def test_a_gpt_with_no_config_and_no_qkv_bias_is_saved(tmp_path):
    model = gptref.GPT(gptref.GPTConfig(257, 9, 12, n_heads=3, n_layers=1, qkv_bias=False)).eval()
    for parameter in model.parameters():
        parameter.data.normal_()
    bare = torch.nn.Sequential()
    for name in ("embedding", "blocks", "final_norm", "head"):
        bare.add_module(name, getattr(model, name))
    assert_close(gptref.load_gpt2(gptref.save_model(bare, tmp_path / "m"))(IDS), model(IDS))


def test_a_model_that_would_come_back_different_is_not_saved(tmp_path):
    odd, untied = tiny_model("gpt2"), tiny_model("gpt2")
    odd.final_norm.register_forward_hook(lambda *call: 2 * call[-1])
    untied.head.weight = torch.nn.Parameter(untied.head.weight + 1)
    strange = gptref.GPT(gptref.GPTConfig(99, 8, 4, 1, 1))
    for model, told in [(odd, "other logits"), (untied, "not tied"), (strange, "pass `like=`")]:
        with pytest.raises(gptref.CourseError, match=told):
            gptref.save_model(model, tmp_path / "model")
    assert not any(tmp_path.iterdir())


@pytest.fixture
def hub():
    """A stand-in on loopback. A model's name says how it is refused."""

    class Refusing(BaseHTTPRequestHandler):
        def do_HEAD(self):
            status, _, code = self.path.split("/")[2].partition("-")
            self.send_response(int(status) if status.isdecimal() else 404)
            self.send_header("X-Error-Code", code)
            self.send_header("Retry-After", "0")
            self.end_headers()

        do_GET = do_HEAD

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


ASKING = """
import json, sys, time
time.sleep = lambda seconds: None  # The hub's client waits between its tries.
from gptref import CourseError, gpt2_config
for name in sys.argv[1:]:
    try:
        gpt2_config("someone/" + name)
    except CourseError as error:
        print(json.dumps(str(error)))
"""
REFUSALS = {
    "403": "says 403: refused",
    "429": "429: too many requests). Wait",
    "503": "503: it is out of service). Try again later",
    "403-GatedRepo": "is gated. Accept its terms",
    "401-GatedRepo": "is gated. Accept its terms",
    "404-RepoNotFound": "no public model",
    "404-EntryNotFound": "has no config.json",
}


@pytest.mark.kernel
def test_each_way_in_which_the_hub_fails_is_named(hub, tmp_path):
    (tmp_path / "asking.py").write_text(ASKING)
    there = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "NO_PROXY": "127.0.0.1"}
    there |= {"HF_HOME": str(tmp_path), "cwd": tmp_path, "module": "asking"}

    def told(*names, **more):
        return list(map(json.loads, run(*names, **there, **more).stdout.splitlines()))

    for message, wanted in zip(told(*REFUSALS), REFUSALS.values(), strict=True):
        assert wanted in message and "\n" not in message
    assert "HF_HUB_OFFLINE is set" in told("403", HF_HUB_OFFLINE="1")[0]
    hub.shutdown()
    hub.server_close()
    assert "no network" in told("403")[0]
