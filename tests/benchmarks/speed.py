"""Generating and training beside transformers: `python tests/benchmarks/speed.py`. Needs Unix."""

import os
import statistics
import subprocess
import sys
import time

import torch
import transformers
from torch.nn.functional import cross_entropy

import gptref
from gptcourse.models.training.run import Run, Settings
from gptref.fast import load_fast

PROMPT = "Data visualization empowers users to"
NEW, ROUNDS = 64, 5
FOLDER = gptref.hub.model_file("gpt2", "model.safetensors").parent
THEIR_SCRIPT = f"""
import sys
from tokenizers import Tokenizer
from transformers import GPT2LMHeadModel
import torch
tokenizer = Tokenizer.from_file(sys.argv[1])
model = GPT2LMHeadModel.from_pretrained({str(FOLDER)!r})
ids = torch.tensor([tokenizer.encode({PROMPT!r}).ids])
text = model.generate(ids, max_new_tokens=int(sys.argv[2]), do_sample=False)
print(tokenizer.decode(text[0].tolist()), flush=True)
"""


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def side_by_side(ours, theirs, rounds=ROUNDS):
    """The median of each one's measurements, taken in turns after one to warm up."""
    pairs = [(ours(), theirs()) for _ in range(rounds + 1)][1:]
    return [statistics.median(each) for each in zip(*pairs, strict=True)]


def report(what, ours, theirs):
    print(f"{what} | {ours:.4g} | {theirs:.4g} | {ours / theirs:.2f}", flush=True)


def generation():
    fast, tokenizer = load_fast("gpt2")
    peer = transformers.GPT2LMHeadModel.from_pretrained(FOLDER).eval()
    long = gptref.encode_prompt(tokenizer, gptref.sample_text()[:20_000])
    for ids in (gptref.encode_prompt(tokenizer, PROMPT), long[:, :900]):
        texts = set()

        def ours(ids=ids, texts=texts):
            fast(torch.tensor([[0]]))  # Or it would remember the prompt from the round before.
            new = gptref.stream_ids(fast, ids, NEW, 1024)
            return NEW / seconds(lambda: texts.add(tuple(new)))

        def theirs(ids=ids, texts=texts):
            def generate():
                text = peer.generate(ids, max_new_tokens=NEW, do_sample=False)
                texts.add(tuple(text[0, -NEW:].tolist()))

            return NEW / seconds(generate)

        report(f"tokens/s after {ids.shape[1]} tokens", *side_by_side(ours, theirs))
        assert len(texts) == 1, "the tokens differ"
    reading = min(seconds(lambda: [t.sum() for t in fast.tensors.values()]) for _ in range(20))
    print(f"tokens/s if reading each weight once were all | {1 / reading:.4g}")
    plain = gptref.generate_greedy(gptref.load_gpt2(), long[:, :1021], 6, 1024)[0, 1021:]
    assert list(gptref.stream_ids(fast, long[:, :1021], 6, 1024)) == plain.tolist()
    print("past the context, the same tokens as the plain loop | yes")


def whole_command(*arguments):
    """Seconds until the first new token is printed, and the peak memory in MB."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    child = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert child.stdout.read(len(PROMPT) + 2) == f"{PROMPT} v".encode()
    first = time.perf_counter() - start
    child.stdout.read()
    peak = os.wait4(child.pid, 0)[2].ru_maxrss
    return first, peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def commands():
    ours = ["-m", "gptcourse", "generate", PROMPT, "--temperature", 0, "--max-new-tokens"]
    theirs = ["-c", THEIR_SCRIPT, gptref.hub.model_file("gpt2", "tokenizer.json")]
    for what, new, index in [("s to the first token", 1, 0), (f"peak MB, {NEW} tokens", NEW, 1)]:
        each = (lambda c=c, n=new, i=index: whole_command(*c, n)[i] for c in (ours, theirs))
        report(what, *side_by_side(*each, rounds=3))


def training():
    run = Run(Settings(), gptref.sample_text().encode())
    sizes = run.config
    no_dropout = dict.fromkeys(("resid_pdrop", "embd_pdrop", "attn_pdrop"), 0.0)
    config = transformers.GPT2Config(
        vocab_size=sizes.vocab_size,
        n_positions=sizes.context_length,
        n_embd=sizes.d_model,
        n_layer=sizes.n_layers,
        n_head=sizes.n_heads,
        use_cache=False,
        **no_dropout,
    )
    peer = transformers.GPT2LMHeadModel(config).train()
    optimizer = torch.optim.AdamW(peer.parameters(), fused=True)

    def their_step():
        inputs, targets = (each.long() for each in run.batch())
        optimizer.zero_grad()
        cross_entropy(peer(inputs).logits.flatten(0, 1), targets.flatten()).backward()
        torch.nn.utils.clip_grad_norm_(peer.parameters(), 1.0)
        optimizer.step()

    rates = side_by_side(lambda: 1 / seconds(run.step), lambda: 1 / seconds(their_step), 40)
    report("training steps/s", *rates)


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print("measure | gptcourse | transformers | ratio")
    commands()  # First: on Linux a child's peak starts from its parent's.
    generation()
    training()
