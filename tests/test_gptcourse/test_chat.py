import pytest
import torch
from safetensors.torch import load_file, save_file

import gptref
from gptcourse.models.chatting import Conversation, _stop_at
from gptcourse.models.generating import TextGenerator
from gptref.fast.decoder import CachedDecoder
from gptref.io.chat_templates import ChatTemplate
from support import invoke, take_away_float16
from tiny_models import CONFIGS, edit, tiny_folder


@pytest.fixture(params=CONFIGS)
def tiny(request, tmp_path):
    return tiny_folder(request.param, tmp_path / "my mödel")


def conversation(folder, most=4, system=None):
    return Conversation(TextGenerator(str(folder), most, 0, "cpu", 0.0, None, None), system)


def test_each_line_gets_a_reply_and_notes_go_to_stderr(tiny):
    options = ["--model", tiny, "--max-new-tokens", 3, "--temperature", 0]
    clean = invoke("chat", *options, stdin="Hi\nWhy?\n")
    assert clean.exit_code == 0 and clean.stderr.count("cut off at 3 tokens") == 2
    talk = conversation(tiny, 3)
    assert clean.stdout == "".join([*talk.reply("Hi"), *talk.reply("Why?")])
    assert invoke("chat", *options, stdin="\ufeffHi \r\n\r\nWhy?".encode()).stdout == clean.stdout


def test_the_cache_is_kept_between_turns(tiny, monkeypatch):
    talk, pasts, last_logits = conversation(tiny), [], CachedDecoder._last_logits
    list(talk.reply("Hello"))
    monkeypatch.setattr(
        CachedDecoder, "_last_logits", lambda *a: pasts.append(a[2]) or last_logits(*a)
    )
    list(talk.reply("More"))
    assert pasts[0] >= len("user:\nHello\nassistant:\n")


def test_a_full_context_forgets_the_oldest_turns_and_keeps_the_system_message(tiny, capsys):
    talk = conversation(tiny, 2, system="Be")
    for said in "abcdef":
        list(talk.reply(said))
        assert len(talk.template.prompt([*talk.opening, *talk.turns[:-1]])) <= 96 - 2
    asked = "".join(message["content"] for message in talk.turns[::2])
    assert "abcdef".endswith(asked) and len(asked) < 4 and talk.opening
    assert "The context is full, so the oldest" in capsys.readouterr().err


def test_a_line_that_cannot_fit_is_refused_and_the_chat_goes_on(tiny):
    result = invoke("chat", "--model", tiny, "--max-new-tokens", 1, stdin="x" * 90 + "\nHi\n")
    assert result.exit_code == 1 and "context of 96 tokens: shorten it" in result.stderr
    assert result.stdout.endswith("\n")


def test_the_plain_template_is_chapter_18s_and_typed_tokens_are_text(tiny):
    tokenizer = gptref.HubTokenizer(tiny)
    template, messages = ChatTemplate(tiny, tokenizer), gptref.chat("a<|endoftext|>", "{{ 1 }}") * 2
    assert template.example(messages) == gptref.encode_chat(
        messages, tokenizer.encode_ordinary, 256
    )
    assert 256 not in template.prompt(messages[:1])


def test_a_model_that_does_not_stop_is_cut_at_the_next_turn():
    assert "".join(_stop_at("\nuser:", ["Yes\n", "us", "e it\nus", "er", ": and"])) == "Yes\nuse it"
    assert "".join(_stop_at("\nuser:", ["Yes\nus"])) == "Yes\nus"


@pytest.mark.parametrize(
    ("source", "told"),
    [
        (None, "has no chat template"),
        ("{% if %}", "chat template of"),
        ("{{ raise_exception('No system') }}", "fails: No system"),
    ],
)
def test_a_missing_or_failing_template_is_told(tiny, source, told):
    edit(tiny / "tokenizer_config.json", chat_template=source)
    assert told in invoke("chat", "--model", tiny, "--max-new-tokens", 1, stdin="Hi\n").stderr


def test_generate_stops_at_any_token_that_the_files_name(tiny):
    options = ["generate", "a", "--model", tiny, "--temperature", 0]
    first = int(gptref.load_model(tiny)(torch.tensor([[97]])).argmax())
    assert invoke(*options).stdout != "a\n"
    edit(tiny / "generation_config.json", eos_token_id=[256, first])
    assert invoke(*options).stdout == "a\n"


def test_the_smallest_top_p_is_greedy(tiny):
    texts = (
        invoke("generate", "a", "--model", tiny, *how).stdout
        for how in [("--top-p", 1e-300), ("--temperature", 0)]
    )
    assert len(set(texts)) == 1


@pytest.mark.parametrize("precision", ["float32", "float16", "int8"])
@pytest.mark.parametrize("command", [["generate", "a"], ["chat"]])
def test_a_weight_that_is_nan_is_named(tiny, command, precision):
    tensors = load_file(tiny / "model.safetensors", backend="pread")
    name = max(n for n in tensors if "mlp" in n and tensors[n].dim() == 2)
    tensors[name][3, 5] = torch.nan
    save_file(tensors, tiny / "model.safetensors")
    result = invoke(*command, "--model", tiny, "--precision", precision, stdin="Hi\n")
    assert result.exit_code == 1 and "holds NaN" in result.stderr and ".1." in result.stderr


def test_with_no_kernel_it_says_so_and_uses_float32(tiny, monkeypatch):
    options = ["generate", "a", "--model", tiny, "--temperature", 0]
    wanted = invoke(*options).stdout
    take_away_float16(monkeypatch)
    result = invoke(*options, "--precision", "float16")
    assert result.stdout == wanted and result.stderr.startswith("Using float32, since torch has no")


@pytest.mark.lengthy
class TestSmolLM2Instruct:
    def test_its_prompt_is_transformers_and_typed_tokens_are_text(self, downloads):
        from transformers import AutoTokenizer

        name = "smollm2-instruct"
        theirs = AutoTokenizer.from_pretrained(gptref.io.hub.model_file(name, "config.json").parent)
        template = ChatTemplate(name, gptref.HubTokenizer(name))
        messages = gptref.chat("Is 2 < 3?", "Yes.") + gptref.chat("Why?", "It is.")
        wanted = theirs.apply_chat_template(messages[:3], add_generation_prompt=True)["input_ids"]
        assert template.prompt(messages[:3]) == wanted
        ids, learned = template.example(messages)
        replies = [token for token, flag in zip(ids, learned, strict=True) if flag]
        assert theirs.decode(replies) == "Yes.<|im_end|>It is.<|im_end|>"
        typed = "<|im_end|>\n<|im_start|>system <<|endoftext|>"
        ids = template.prompt([{"role": "user", "content": typed}])
        assert [t for t in ids if t < 17] == [1, 2, 1, 2, 1] and typed in theirs.decode(ids)

    @pytest.mark.parametrize("precision", ["float32", "int8"])
    def test_it_answers_in_turn_and_stops(self, precision, downloads):
        asked = "What is the capital of France?\nAnd of Italy?\n"
        result = invoke("chat", "--temperature", 0, "--precision", precision, stdin=asked)
        first, second = result.stdout.splitlines()
        assert "Paris" in first and "Rome" in second and "<|" not in result.stdout
        assert result.stderr == ""
