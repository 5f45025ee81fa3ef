"""Showcases for the parts of the models, and for running them."""

import re
from contextlib import ExitStack

import torch
from torch import Tensor, nn

import gptref
from gptref import GPTConfig, encode_prompt, next_token_loss
from gptviz.demo.showcases.common import (
    NEW_TOKENS,
    PASSAGE,
    PROMPT,
    Parts,
    Run,
    Showcase,
    Shown,
    continuation,
    passage_loss,
    same_draws,
)
from gptviz.real_models import Model, copy_weights

TRAINING_STEPS, TRANSLATOR_STEPS = 200, 300


def _gpt2() -> Run:
    tensors, tokenizer = gptref.gpt2_tensors(), gptref.gpt2_tokenizer()

    def run(parts: Parts) -> Shown:
        with same_draws():
            model = parts["GPT"](GPTConfig()).eval()
            parts["load_gpt2_weights"](model, {name: t.clone() for name, t in tensors.items()})
            return continuation(model, tokenizer, parts["generate_greedy"])

    return run


def _tokenizer() -> Run:
    model, tokenizer = gptref.load_gpt2(), gptref.gpt2_tokenizer()
    ranks = gptref.merge_ranks(tokenizer)

    @torch.no_grad()
    def run(parts: Parts) -> Shown:
        def encoded(text: str) -> Tensor:
            words = ([bytes([b]) for b in w.encode()] for w in re.findall(r" ?\w+|\S", text))
            return torch.tensor([[ranks[p] for w in words for p in parts["bpe_merge"](w, ranks)]])

        ids = gptref.generate_greedy(model, encoded(PROMPT), NEW_TOKENS, GPTConfig.context_length)
        return Shown(
            tokenizer.decode(ids[0, -NEW_TOKENS:].tolist()),
            (passage_loss(model, encoded(PASSAGE)),),
        )

    return run


def _sampler() -> Run:
    model, tokenizer = gptref.load_gpt2(), gptref.gpt2_tokenizer()
    prompt = encode_prompt(tokenizer, PROMPT)

    @torch.no_grad()
    def run(parts: Parts) -> Shown:
        ids, count = prompt, 2 * NEW_TOKENS
        with same_draws():
            for _ in range(count):
                drawn = parts["sample_next_token"](model(ids)[:, -1], 0.8, 50, 0.9)
                ids = torch.cat([ids, drawn], dim=1)
        loss = next_token_loss(model(ids[:, :-1])[:, -count:], ids[:, -count:])
        return Shown(tokenizer.decode(ids[0, -count:].tolist()), (loss.item(),))

    return run


def _training() -> Run:
    tokenizer = gptref.byte_tokenizer()
    tokens = torch.tensor(tokenizer.encode(gptref.sample_text()))
    config = GPTConfig(
        vocab_size=257, context_length=16, d_model=64, n_heads=4, n_layers=1, dropout=0
    )
    seen, unseen = tokens[:-10_000], tokens[-10_000:]
    held_out = gptref.make_batch(unseen, torch.arange(0, 9_000, 90), 16)

    def run(parts: Parts) -> Shown:
        with same_draws():
            model = gptref.GPT(config).apply(gptref.init_weights)
            optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
            for _ in range(TRAINING_STEPS):
                batch = parts["make_batch"](seen, torch.randint(len(seen) - 40, (64,)), 16)
                parts["train_step"](model, optimizer, *batch)
            reported = float(parts["held_out_loss"](model, *held_out))
        ids = gptref.generate_greedy(model.eval(), encode_prompt(tokenizer, "The "), 30, 16)
        losses = gptref.held_out_loss(model, *held_out), reported
        return Shown(tokenizer.decode(ids[0, -30:].tolist()), losses)

    return run


def _cache() -> Run:
    model, tokenizer, config = gptref.load_gpt2(), gptref.gpt2_tokenizer(), GPTConfig()

    def run(parts: Parts) -> Shown:
        def in_pieces(ids: Tensor) -> Tensor:
            caches, pieces = gptref.empty_caches(config), []
            for piece in ids.split(4, dim=1):
                logits, caches = parts["cached_forward"](model, config.n_heads, piece, caches)
                pieces.append(logits)
            return torch.cat(pieces, dim=1)

        def write(_: Model, ids: Tensor, count: int, __: int) -> Tensor:
            return parts["generate_cached"](model, config, ids, count)

        return continuation(in_pieces, tokenizer, write)

    return run


def _lens() -> Run:
    model, tokenizer = gptref.load_gpt2(), gptref.gpt2_tokenizer()
    return lambda parts: continuation(lambda ids: parts["logit_lens"](model, ids)[-2], tokenizer)


def _silenced() -> Run:
    model, tokenizer = gptref.load_gpt2(), gptref.gpt2_tokenizer()

    def run(parts: Parts) -> Shown:
        def hook(_: nn.Module, inputs: tuple) -> Tensor:
            return parts["silence_heads"](inputs[0], GPTConfig.n_heads, [3, 8])

        with ExitStack() as hooks:
            for block in model.blocks:
                out = block.get_submodule("attention.out")
                hooks.enter_context(out.register_forward_pre_hook(hook))
            return continuation(model, tokenizer)

    return run


def _bert() -> Run:
    bert, tokenizer = gptref.load_bert(), gptref.bert_tokenizer()
    texts = ["The [MASK] rang twice.", "The [MASK] sank in the storm, a mile from the coast."]
    ids, answers = (
        torch.tensor([each.ids for each in tokenizer.encode_batch(batch)])
        for batch in (
            texts,
            [texts[0].replace("[MASK]", "phone"), texts[1].replace("[MASK]", "ship")],
        )
    )
    blank = tokenizer.token_to_id("[MASK]")

    @torch.no_grad()
    def run(parts: Parts) -> Shown:
        model = copy_weights(bert, parts["BERT"](gptref.bert_config()))
        filled = parts["fill_blanks"](model, ids.clone(), blank)
        loss = next_token_loss(model(ids)[ids == blank], answers[ids == blank])
        return Shown(" / ".join(tokenizer.decode_batch(filled.tolist())), (loss.item(),))

    return run


def _translator() -> Run:
    pairs = [("27 september 1984", "1984-09-27"), *gptref.date_pairs(5000)]
    alphabet = "_^" + "".join(sorted({character for pair in pairs for character in "".join(pair)}))
    sources, targets = (
        nn.utils.rnn.pad_sequence([torch.tensor([*map(alphabet.index, t)]) for t in texts], True)
        for texts in ([written for written, _ in pairs], [f"^{standard}" for _, standard in pairs])
    )
    config = GPTConfig(vocab_size=len(alphabet), d_model=64, n_heads=4, n_layers=1, dropout=0)

    def run(parts: Parts) -> Shown:
        def loss(rows: Tensor | slice) -> Tensor:
            return next_token_loss(model(sources[rows], targets[rows, :-1]), targets[rows, 1:])

        with same_draws():
            model = parts["Translator"](config)
            optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
            for _ in range(TRANSLATOR_STEPS):
                optimizer.zero_grad()
                loss(torch.randint(200, len(pairs), (32,))).backward()
                optimizer.step()
        written = parts["translate"](model.eval(), sources[:1], 1, 10)
        return Shown("".join(alphabet[i] for i in written[0]), (loss(slice(200)).item(),))

    return run


def _smollm() -> Run:
    smollm, tokenizer = gptref.load_smollm(), gptref.HubTokenizer("smollm2")
    return lambda parts: continuation(
        copy_weights(smollm, parts["ModernGPT"](gptref.ModernConfig())), tokenizer
    )


ALL = [
    # A wrong `pre_norm` reaches GPT-2 through the block that `completed_for_models` gives it.
    Showcase(("GPT", "pre_norm", "load_gpt2_weights", "generate_greedy"), _gpt2),
    Showcase(("bpe_merge",), _tokenizer),
    Showcase(
        ("sample_next_token",),
        _sampler,
        note="Each run has the same random draws, with temperature 0.8, top-k 50 and top-p 0.9. "
        "The loss is GPT-2's surprise at the text that was drawn.",
    ),
    Showcase(
        ("make_batch", "train_step", "held_out_loss"),
        _training,
        "a small GPT",
        "The ...",
        ("true validation loss", "as reported"),
        f"Each model has trained for {TRAINING_STEPS} steps, from the same start.",
    ),
    Showcase(("generate_cached",), _cache),
    Showcase(("logit_lens",), _lens, "GPT-2, read after block 10"),
    Showcase(("silence_heads",), _silenced, "GPT-2 without heads 3 and 8"),
    Showcase(
        ("BERT", "fill_blanks"),
        _bert,
        "BERT",
        "two blanks filled",
        note="The loss is the model's surprise at “phone” and “ship” in the blanks.",
    ),
    Showcase(
        ("Translator", "translate"),
        _translator,
        "the translator",
        "27 september 1984",
        ("validation loss",),
        f"Each model has trained for {TRANSLATOR_STEPS} steps.",
    ),
    Showcase(("ModernGPT",), _smollm, "SmolLM2"),
]
