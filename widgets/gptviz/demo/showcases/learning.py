"""Showcases for chapters 16 to 19: gradients, optimizers, fine-tuning and preferences."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

import gptref
from gptref import GPTConfig, encode_prompt
from gptref.conversations import Chat
from gptviz.demo.showcases.common import (
    PROMPT,
    ByteTask,
    Outcome,
    Parts,
    Run,
    Showcase,
    passage_loss,
    same_draws,
    take_step,
)

SENTENCE = f"{PROMPT} bake better bread."
QUESTION = "What is the opposite of heavy?"
DESCENT_STEPS = 4
OPTIMIZER_STEPS = 200
TUNING_STEPS = 12
DPO_STEPS = 4
PAIRS_PER_STEP = 4
MAX_REPLY_TOKENS = 12
LORA_RANK, LORA_ALPHA = 8, 16
REFERENCE: Parts = vars(gptref)
# In the order of BackwardRules' fields.
BACKWARD_FUNCTIONS = (
    "linear_backward",
    "gelu_backward",
    "loss_backward",
    "layer_norm_backward",
    "attention_backward",
)


def _prepare_descent() -> Run:
    """Teach the real GPT-2 one sentence, with gradients from the parts' backward functions."""
    gpt2 = gptref.load_gpt2()
    tokenizer = gptref.gpt2_tokenizer()
    prompt = encode_prompt(tokenizer, PROMPT)
    ids = encode_prompt(tokenizer, SENTENCE)

    @torch.no_grad()
    def run(parts: Parts) -> Outcome:
        model = copy.deepcopy(gpt2)
        rules = gptref.BackwardRules(*(parts[name] for name in BACKWARD_FUNCTIONS))
        for _ in range(DESCENT_STEPS):
            gradients = gptref.gradients_by_hand(model, ids[:, :-1], ids[:, 1:], rules)
            for name, parameter in model.named_parameters():
                parameter.sub_(2e-3 * gradients.parameters[name])
        written = gptref.stream_ids(model, prompt, 6, GPTConfig.context_length)
        return Outcome(tokenizer.decode(list(written)), (passage_loss(model, ids),))

    return run


def _prepare_optimizer() -> Run:
    """Train a small GPT with the parts' initialization, clipping, schedule and AdamW."""
    task = ByteTask()
    peak_lr, floor_lr = 5e-3, 5e-4
    warmup_steps = 20
    max_norm = 1.0
    weight_decay = 0.1

    def run(parts: Parts) -> Outcome:
        with same_draws():
            model = gptref.GPT(task.config(n_layers=2))
            parts["scale_by_depth"](model)
            weights = list(model.parameters())
            means = [torch.zeros_like(weight) for weight in weights]
            squares = [torch.zeros_like(weight) for weight in weights]
            for step in range(1, OPTIMIZER_STEPS + 1):
                inputs, targets = task.random_batch(gptref.make_batch, batch_size=32)
                grads = torch.autograd.grad(gptref.next_token_loss(model(inputs), targets), weights)
                clipped = parts["clip_gradients"](list(grads), max_norm)
                lr = parts["learning_rate_at"](
                    step, peak_lr, floor_lr, warmup_steps, OPTIMIZER_STEPS
                )
                for i, (weight, grad) in enumerate(zip(weights, clipped, strict=True)):
                    weight.data, means[i], squares[i] = parts["adamw_update"](
                        weight.data, grad, means[i], squares[i], step, lr, weight_decay
                    )
        return Outcome(task.sample(model), (task.validation_loss(model),))

    return run


def _make_chat_batch(
    parts: Parts, tokenizer: gptref.Tokenizer, chats: Sequence[Chat]
) -> tuple[Tensor, Tensor]:
    """Return the inputs and targets of some conversations, as the parts make them."""
    eos_id = tokenizer.eot_token
    examples = [parts["encode_chat"](chat, tokenizer.encode_ordinary, eos_id) for chat in chats]
    return parts["chat_batch"](examples, eos_id)


def _copy_with_lora(
    parts: Parts, smollm: nn.Module, lr: float
) -> tuple[Any, torch.optim.Optimizer]:
    """Return a copy of a model with the parts' adapters, and an optimizer for those."""
    model = copy.deepcopy(smollm)
    parts["add_lora"](model, LORA_RANK, LORA_ALPHA)
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    return model, torch.optim.AdamW(trainable, lr)


def _prepare_finetuning() -> Run:
    """Fine-tune SmolLM2 with the parts, merge their adapters, and ask it a question."""
    smollm = gptref.load_smollm()
    tokenizer = gptref.HubTokenizer("smollm2")
    training, validation = gptref.instruction_chats()
    prompt, _ = _make_chat_batch(REFERENCE, tokenizer, [gptref.chat(QUESTION, "")])
    validation_inputs, validation_targets = _make_chat_batch(REFERENCE, tokenizer, validation[:9])

    def run(parts: Parts) -> Outcome:
        with same_draws():
            model, optimizer = _copy_with_lora(parts, smollm, lr=2e-3)
            for step in range(TUNING_STEPS):
                inputs, targets = _make_chat_batch(parts, tokenizer, training[step::TUNING_STEPS])
                take_step(optimizer, parts["reply_loss"](model(inputs), targets))
        for block in model.blocks:
            for name, layer in list(block.attention.named_children()):
                if hasattr(layer, "base"):  # It is a LoRALinear.
                    setattr(block.attention, name, parts["merge_lora"](layer))
        with torch.no_grad():
            loss = gptref.reply_loss(model(validation_inputs), validation_targets).item()
        reply = list(
            gptref.stream_ids(
                model, prompt, MAX_REPLY_TOKENS, context_length=64, eos_id=tokenizer.eot_token
            )
        )
        text = tokenizer.decode(reply)
        if len(reply) == MAX_REPLY_TOKENS:
            text += " ..."
        return Outcome(text, (loss,))

    return run


def _prepare_preferences() -> Run:
    """Train SmolLM2 with the parts' DPO, and compare how likely it finds kind and rude replies."""
    smollm = gptref.load_smollm()
    tokenizer = gptref.HubTokenizer("smollm2")
    training, validation = gptref.preference_pairs()

    def make_batches(pairs: list[tuple[Chat, Chat]]) -> tuple[gptref.Batch, gptref.Batch]:
        chosen = _make_chat_batch(REFERENCE, tokenizer, [chosen for chosen, _ in pairs])
        rejected = _make_chat_batch(REFERENCE, tokenizer, [rejected for _, rejected in pairs])
        return chosen, rejected

    @torch.no_grad()
    def log_probs(model: nn.Module, batch: gptref.Batch) -> Tensor:
        inputs, targets = batch
        return gptref.reply_log_probs(model(inputs), targets)

    def run(parts: Parts) -> Outcome:
        beta = 0.1
        with same_draws():
            model, optimizer = _copy_with_lora(parts, smollm, lr=1e-3)
            reference = parts["frozen_copy"](model)
            for step in range(DPO_STEPS):
                start = step * PAIRS_PER_STEP
                chosen, rejected = make_batches(training[start : start + PAIRS_PER_STEP])
                take_step(optimizer, parts["dpo_loss"](model, reference, chosen, rejected, beta))
        chosen, rejected = make_batches(validation[:8])
        kind = log_probs(model, chosen)
        rude = log_probs(model, rejected)
        wins = int(torch.count_nonzero(kind > rude))
        return Outcome(f"{wins} of {len(kind)}", (float(kind.mean()), float(rude.mean())))

    return run


ALL = [
    Showcase(
        BACKWARD_FUNCTIONS,
        _prepare_descent,
        losses=("loss on the sentence",),
        note=f"GPT-2 has taken {DESCENT_STEPS} steps against these gradients, to learn the "
        f"sentence “{SENTENCE}”",
    ),
    Showcase(
        ("adamw_update", "clip_gradients", "learning_rate_at", "scale_by_depth"),
        _prepare_optimizer,
        model="a small GPT",
        text="The ...",
        losses=("validation loss",),
        note=f"Each model has trained for {OPTIMIZER_STEPS} steps, from the same start.",
    ),
    Showcase(
        ("encode_chat", "chat_batch", "reply_loss", "add_lora", "merge_lora"),
        _prepare_finetuning,
        model="SmolLM2",
        text=QUESTION,
        losses=("validation loss on replies",),
        note=f"Each model has been tuned for {TUNING_STEPS} steps, from the same start.",
    ),
    Showcase(
        ("dpo_loss", "frozen_copy"),
        _prepare_preferences,
        model="SmolLM2",
        text="the kind reply is likelier in",
        losses=("ln p of the kind replies", "of the rude ones"),
        note=f"Each model has had {DPO_STEPS} steps of DPO, and is measured on validation pairs.",
    ),
]
