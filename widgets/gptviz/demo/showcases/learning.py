"""Showcases for gradients, optimizers, fine-tuning and preferences."""

import copy
from typing import Any

import torch
from torch import Tensor, nn

import gptref
from gptref import GPTConfig, encode_prompt
from gptviz.demo.showcases.common import (
    PROMPT,
    Parts,
    Run,
    Showcase,
    Shown,
    passage_loss,
    same_draws,
)

SENTENCE = f"{PROMPT} bake better bread."
DESCENT_STEPS, SMALL_STEPS, TUNING_STEPS, DPO_STEPS = 4, 200, 12, 4
RULES = (
    "linear_backward",
    "gelu_backward",
    "loss_backward",
    "layer_norm_backward",
    "attention_backward",
)


def _descent() -> Run:
    gpt2, tokenizer = gptref.load_gpt2(), gptref.gpt2_tokenizer()
    prompt, ids = (encode_prompt(tokenizer, text) for text in (PROMPT, SENTENCE))

    @torch.no_grad()
    def run(parts: Parts) -> Shown:
        model, rules = copy.deepcopy(gpt2), gptref.BackwardRules(*(parts[n] for n in RULES))
        for _ in range(DESCENT_STEPS):
            found = gptref.gradients_by_hand(model, ids[:, :-1], ids[:, 1:], rules)
            for name, parameter in model.named_parameters():
                parameter.sub_(2e-3 * found.parameters[name])
        written = gptref.stream_ids(model, prompt, 6, GPTConfig.context_length)
        return Shown(tokenizer.decode(list(written)), (passage_loss(model, ids),))

    return run


def _optimizer() -> Run:
    tokenizer = gptref.byte_tokenizer()
    tokens = torch.tensor(tokenizer.encode(gptref.sample_text()))
    config = GPTConfig(257, 16, d_model=64, n_heads=4, n_layers=2, dropout=0)
    seen, unseen = tokens[:-10_000], tokens[-10_000:]
    held_out = gptref.make_batch(unseen, torch.arange(0, 9_000, 90), 16)

    def run(parts: Parts) -> Shown:
        with same_draws():
            model = gptref.GPT(config)
            parts["scale_by_depth"](model)
            weights = list(model.parameters())
            states = [[torch.zeros_like(w), torch.zeros_like(w)] for w in weights]
            for step in range(1, SMALL_STEPS + 1):
                inputs, targets = gptref.make_batch(seen, torch.randint(len(seen) - 40, (32,)), 16)
                grads = torch.autograd.grad(gptref.next_token_loss(model(inputs), targets), weights)
                clipped = parts["clip_gradients"](list(grads), 1.0)
                lr = parts["learning_rate_at"](step, 5e-3, 5e-4, 20, SMALL_STEPS)
                for w, grad, state in zip(weights, clipped, states, strict=True):
                    w.data, *state[:] = parts["adamw_update"](w.data, grad, *state, step, lr, 0.1)
        ids = gptref.generate_greedy(model.eval(), encode_prompt(tokenizer, "The "), 30, 16)
        text = tokenizer.decode(ids[0, -30:].tolist())
        return Shown(text, (gptref.held_out_loss(model, *held_out),))

    return run


def _batch(parts: Parts, tokenizer: gptref.Tokenizer, chats: Any) -> tuple[Tensor, Tensor]:
    stop = tokenizer.eot_token
    encoded = [parts["encode_chat"](each, tokenizer.encode_ordinary, stop) for each in chats]
    return parts["chat_batch"](encoded, stop)


def _adapted(parts: Parts, smollm: nn.Module, lr: float) -> tuple[Any, torch.optim.Optimizer]:
    model = copy.deepcopy(smollm)
    parts["add_lora"](model, 8, 16)
    return model, torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def _finetuning() -> Run:
    smollm, tokenizer = gptref.load_smollm(), gptref.HubTokenizer("smollm2")
    training, held_out = gptref.instruction_chats()
    question = gptref.chat("What is the opposite of heavy?", "")
    prompt = _batch(vars(gptref), tokenizer, [question])[0]
    inputs, targets = _batch(vars(gptref), tokenizer, held_out[:9])

    def run(parts: Parts) -> Shown:
        with same_draws():
            model, optimizer = _adapted(parts, smollm, 2e-3)
            for step in range(TUNING_STEPS):
                given, wanted = _batch(parts, tokenizer, training[step::TUNING_STEPS])
                _descend(optimizer, parts["reply_loss"](model(given), wanted))
        for block in model.blocks:
            for name, layer in list(block.attention.named_children()):
                if hasattr(layer, "base"):
                    setattr(block.attention, name, parts["merge_lora"](layer))
        with torch.no_grad():
            loss = gptref.reply_loss(model(inputs), targets).item()
        reply = list(gptref.stream_ids(model, prompt, 12, 64, tokenizer.eot_token))
        return Shown(tokenizer.decode(reply) + " ..." * (len(reply) == 12), (loss,))

    return run


def _preferences() -> Run:
    smollm, tokenizer = gptref.load_smollm(), gptref.HubTokenizer("smollm2")
    training, held_out = gptref.preference_pairs()

    def sides(pairs: Any) -> list[tuple[Tensor, Tensor]]:
        return [_batch(vars(gptref), tokenizer, side) for side in zip(*pairs, strict=True)]

    def run(parts: Parts) -> Shown:
        with same_draws():
            model, optimizer = _adapted(parts, smollm, 1e-3)
            reference = parts["frozen_copy"](model)
            for step in range(DPO_STEPS):
                chosen, rejected = sides(training[4 * step : 4 * step + 4])
                _descend(optimizer, parts["dpo_loss"](model, reference, chosen, rejected, 0.1))
        with torch.no_grad():
            kind, rude = (gptref.reply_log_probs(model(i), t) for i, t in sides(held_out[:8]))
        wins = f"{int((kind > rude).sum())} of {len(kind)}"
        return Shown(wins, (float(kind.mean()), float(rude.mean())))

    return run


ALL = [
    Showcase(
        RULES,
        _descent,
        losses=("loss on the sentence",),
        note=f"GPT-2 has taken {DESCENT_STEPS} steps against these gradients, to learn the "
        f"sentence “{SENTENCE}”",
    ),
    Showcase(
        ("adamw_update", "clip_gradients", "learning_rate_at", "scale_by_depth"),
        _optimizer,
        "a small GPT",
        "The ...",
        ("validation loss",),
        f"Each model has trained for {SMALL_STEPS} steps, from the same start.",
    ),
    Showcase(
        ("encode_chat", "chat_batch", "reply_loss", "add_lora", "merge_lora"),
        _finetuning,
        "SmolLM2",
        "What is the opposite of heavy?",
        ("validation loss on replies",),
        f"Each model has been tuned for {TUNING_STEPS} steps, from the same start.",
    ),
    Showcase(
        ("dpo_loss", "frozen_copy"),
        _preferences,
        "SmolLM2",
        "the kind reply is likelier in",
        ("ln p of the kind replies", "of the rude ones"),
        f"Each model has had {DPO_STEPS} steps of DPO, and is measured on validation pairs.",
    ),
]
