import json

import pytest
import torch
from safetensors.torch import load_file

import gptref
from gptcourse.models.training.chat_file import read_conversations
from gptcourse.models.training.checkpoint import CHECKPOINT, read_checkpoint
from gptcourse.models.training.lora_trainer import FinetuneSettings, LoRATrainer
from support import invoke
from tiny_models import CONFIGS, tiny_folder

CHATS = [gptref.chat(f"Café {n}?", "Oui.") for n in range(12)]


def as_lines(chats):
    return "".join(json.dumps({"messages": each}, ensure_ascii=False) + "\n" for each in chats)


@pytest.fixture
def data(tmp_path):
    (tmp_path / "my chats.jsonl").write_bytes(as_lines(CHATS).encode())
    return tmp_path / "my chats.jsonl"


@pytest.fixture
def base(tmp_path):
    return tiny_folder("gpt2", tmp_path / "base")


def finetune(data, base, out, *options):
    return invoke("finetune", data, "--model", base, "--out", out, *options)


def contents(out):
    return {path.name: path.read_bytes() for path in out.iterdir() if path.suffix != ".lock"}


@pytest.mark.parametrize("kind", CONFIGS)
def test_it_learns_to_answer_and_to_stop(kind, data, tmp_path):
    base, out = tiny_folder(kind, tmp_path / "base"), tmp_path / "my mödel"
    before, result = contents(base), finetune(data, base, out, "--lr", 0.02, "--steps", 60)
    assert "11 conversations, with 1 more held out" in result.stdout and "60/60" in result.stderr
    assert "step 60: training" in result.stdout and "'Oui.'" in result.stdout
    assert contents(base) == before and (out / "loss.png").exists()
    said = invoke("chat", "--model", out, "--temperature", 0, stdin="Café 77?\n")
    assert (said.stdout, said.stderr) == ("Oui.\n", "")
    written = invoke(
        "generate", "user:\nCafé 77?\nassistant:\n", "--model", out, "--temperature", 0
    )
    assert written.stdout.endswith("assistant:\nOui.\n")


def test_it_learns_a_text(base, tmp_path):
    (text := tmp_path / "book.txt").write_text("the cat sat on the mat. " * 80)
    assert "tokens of text" in finetune(text, base, tmp_path / "out", "--lr", 0.02).stdout
    history = read_checkpoint(tmp_path / "out", FinetuneSettings).history
    assert history[-1].held_out_loss < history[0].held_out_loss - 1.5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_conversations_read_the_same_however_they_were_saved(data, encoding, newline):
    renamed = data.with_suffix(".txt")
    untidy = as_lines(CHATS).replace("é ", "é\xa0").replace('"user"', '"User "') + " \n"
    renamed.write_bytes(untidy.replace("\n", newline).encode(encoding))
    assert read_conversations(renamed) == read_conversations(data) == dict(enumerate(CHATS, 1))


@pytest.mark.parametrize(
    ("line", "told"),
    [
        ('{"messages": [', "it is not JSON"),
        ("[" * 100_000, "it is not JSON"),
        ('{"prompt": "a"}', 'it has no list of "messages"'),
        ('{"messages": [{"role": "bot", "content": "a"}]}', 'message 1 has the "role" "bot"'),
        ('{"messages": ["a"]}', 'message 1 has the "role" null'),
        (as_lines([gptref.chat("a", 7)]), "message 2 needs some text"),
        (as_lines([gptref.chat("a", " ")]), "message 2 needs some text"),
        (as_lines([gptref.chat("a", "b")[:1]]), 'it needs a message of the "user", and after it'),
        (as_lines([gptref.chat("a", "b" * 99)]), "it has 119 tokens with its template"),
    ],
    ids=range(9),
)
def test_a_bad_line_is_named_by_its_number_and_costs_no_model(data, base, line, told):
    data.write_text(as_lines(CHATS[:2]) + "\n" + line, "utf-8")
    out = tiny_folder("gpt2", base.with_name("out"))
    before, result = contents(out), finetune(data, base, out, "--overwrite")
    assert f"line 4: {told}" in result.stderr and result.stderr.count("\n") == 1
    assert result.exit_code == 1 and contents(out) == before


def test_nothing_is_overwritten_unasked(data, base, tmp_path):
    finetune(data, base, out := tmp_path / "out", "--steps", 2)
    before = contents(out), contents(base)
    (other := tmp_path / "other.jsonl").write_text(as_lines(CHATS[1:]), "utf-8")
    for result, told in [
        (finetune(data, base, out), "finished model"),
        (finetune(data, base, out, "--steps", 9, "--rank", 2), "with --rank 8"),
        (finetune(other, base, out, "--steps", 9), "another file"),
        (finetune(data, tiny_folder("modern", tmp_path / "b"), out, "--steps", 9), "with --model"),
        (finetune(data, base, base, "--overwrite"), "is the model that is to be tuned"),
        (finetune(data, out, base), "already holds a model.safetensors"),
        (invoke("train", "--out", out), "holds a run of `finetune`"),
    ]:
        assert result.exit_code == 1 and told in result.stderr
    assert (contents(out), contents(base)) == before
    assert "Resuming at step 2" in invoke("finetune", data, "--out", out, "--steps", 3).stdout
    assert finetune(data, out, tmp_path / "again", "--steps", 1).exit_code == 0


def test_an_interrupted_run_ends_as_an_unbroken_one_does(data, base, tmp_path, monkeypatch):
    finetune(data, base, tmp_path / "whole", "--steps", 20)
    step = LoRATrainer.step

    def interrupted(run):
        if run.steps_done == 13:
            raise KeyboardInterrupt
        return step(run)

    with monkeypatch.context() as patch:
        patch.setattr(LoRATrainer, "step", interrupted)
        assert "to resume" in finetune(data, base, tmp_path / "broken", "--steps", 20).stderr
    assert "Resuming at step 10" in finetune(data, base, tmp_path / "broken").stdout
    for name in (CHECKPOINT, "model.safetensors"):
        whole, broken = (load_file(tmp_path / each / name) for each in ("whole", "broken"))
        torch.testing.assert_close(whole, broken, rtol=0, atol=0)


@pytest.mark.lengthy
def test_transformers_chats_with_the_result(data, base, tmp_path):
    from transformers import pipeline

    finetune(data, base, tmp_path / "out", "--lr", 0.02, "--steps", 60)
    (result,) = pipeline("text-generation", tmp_path / "out")(CHATS[0][:1], do_sample=False)
    assert result["generated_text"] == CHATS[0]


@pytest.mark.slow
@pytest.mark.parametrize("model", [[], ["--model", "gpt2"]], ids=["default", "gpt2"])
def test_fifty_conversations_teach_a_real_model_their_style(model, tmp_path, downloads):
    training, held_out = gptref.instruction_chats()
    chats = [
        gptref.chat(question["content"], f"Arr! {reply['content'][:-1]}, matey.")
        for question, reply in training + held_out[:2]
    ]
    (data := tmp_path / "pirate.jsonl").write_text(as_lines(chats))
    assert invoke("finetune", data, "--out", tmp_path / "out", *model).exit_code == 0
    asked = "".join(f"{question['content']}\n" for question, _ in held_out[2:8])
    said = invoke("chat", "--model", tmp_path / "out", "--seed", 0, stdin=asked)
    replies = said.stdout.splitlines()
    assert len(replies) == 6 and said.stderr == ""
    assert all(reply.startswith("Arr!") and reply.endswith("matey.") for reply in replies), replies
