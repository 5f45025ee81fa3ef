"""Chapter 18's labs: a chat as tokens, the rank of an adapter, and a model to talk to."""

from collections.abc import Callable, Mapping

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from gptref import Tokenizer, chat, decode_stream, stream_ids
from gptviz.real_models import Model
from gptviz.ui.markup import chips, paragraph, table, token_labels
from gptviz.ui.panel import MAX_TOKENS, Panel, short_prompt, slider, text_box
from gptviz.ui.plotting import figure, plot
from gptviz.ui.style import NARROW, SIGNED, Picture

OUTPUTS, INPUTS = 24, 32  # Of the small layer in `rank_lab`.
CONTEXT_LENGTH = 2 * MAX_TOKENS  # Room for a question and its reply.


def show_chat(tokenizer: Tokenizer, ids: list[int], learned: list[bool]) -> Picture:
    """Show a conversation's tokens, with those that are to be learned marked.

    `ids` and `learned` are the two results of `encode_chat`.
    """
    marked = [place for place, flag in enumerate(learned) if flag]
    captions = ["learn" if flag else "·" for flag in learned]
    return chips(token_labels(tokenizer, ids), captions, marked)


def template_lab(encode_chat: Callable, tokenizer: Tokenizer) -> Panel:
    """Type a question and a reply, and see their tokens, and which of those count in the loss."""

    def draw(question: str, reply: str) -> Picture:
        short_prompt(tokenizer, question)
        if reply:
            short_prompt(tokenizer, reply)
        messages = chat(question, reply)
        ids, learned = encode_chat(messages, tokenizer.encode_ordinary, tokenizer.eot_token)
        learned_ids = [token for token, is_learned in zip(ids, learned, strict=True) if is_learned]
        count = paragraph(f"Tokens in all: {len(ids)}. To be learned: {len(learned_ids)}.")
        return show_chat(tokenizer, ids, learned) + count

    controls = {
        "question": text_box("User", "What is the opposite of hot?"),
        "reply": text_box("Assistant", "It is cold."),
    }
    return Panel(draw, controls, discussed=[{"reply": ""}])


def _wanted_change() -> Tensor:
    """A matrix that is the sum of three of rank 1, and a little noise."""
    rows, columns = torch.linspace(-1, 1, OUTPUTS), torch.linspace(-1, 1, INPUTS)
    patterns = (
        1.6 * torch.outer(rows, columns)
        + 0.6 * torch.outer((6 * rows).cos(), (4 * columns).cos())
        + 0.4 * torch.outer((9 * rows).sin(), (11 * columns).sin())
    )
    noise = torch.randn(OUTPUTS, INPUTS, generator=torch.Generator().manual_seed(0))
    return patterns + 0.03 * noise


@plot
def _heat_map(title: str, values: Tensor) -> Figure:
    drawn = figure(3.0, NARROW)
    axes = drawn.subplots()
    axes.imshow(values.numpy(), cmap=SIGNED, vmin=-2, vmax=2, interpolation="none")
    axes.set(title=title, xlabel="input", ylabel="output")
    return drawn


def rank_lab(lora_linear: Callable) -> Panel:
    """Choose a rank, and see how nearly a LoRA adapter can make a given change to a small layer.

    `lora_linear` is an answer to the exercise `LoRALinear`.
    """
    wanted = _wanted_change()
    # The singular value decomposition gives the nearest matrix of each rank, with no training.
    left, sizes, right = torch.linalg.svd(wanted, full_matrices=False)

    @torch.no_grad()
    def draw(rank: int) -> Picture:
        base = nn.Linear(INPUTS, OUTPUTS)
        layer = lora_linear(base, rank, rank)
        layer.down.weight.copy_(right[:rank])
        layer.up.weight.copy_(left[:, :rank] * sizes[:rank])
        one_hot_inputs = torch.eye(INPUTS)
        made = (layer(one_hot_inputs) - base(one_hot_inputs)).T

        trained = layer.down.weight.numel() + layer.up.weight.numel()
        missed = (wanted - made).norm() / wanted.norm()
        summary = paragraph(
            f"The adapter has {trained} numbers, where the whole matrix has {wanted.numel()}. "
            f"It misses {missed:.0%} of the change."
        )
        wish = _heat_map("The change that we want", wanted)
        return wish + _heat_map(f"The nearest change of rank {rank}", made) + summary

    return Panel(draw, {"rank": slider("Rank", 1, 1, 8)}, discussed=[{"rank": 3}])


def assistant_lab(
    encode_chat: Callable,
    tokenizer: Tokenizer,
    models: Mapping[str, Model],
    question: str,
    most_tokens: int = 16,
    frequency_penalty: float = 0.0,
) -> Panel:
    """Type a question, and see the reply that each model gives with greedy decoding.

    `models` maps a label to a model. A reply is cut off after `most_tokens`, and
    `frequency_penalty` is that of `gptref.stream_ids`. The last reply is also shown as a training
    example.
    """

    def draw(question: str) -> Picture:
        short_prompt(tokenizer, question)
        eos_id = tokenizer.eot_token
        ids, _ = encode_chat(chat(question, ""), tokenizer.encode_ordinary, eos_id)
        prompt = torch.tensor([ids[:-1]])  # Without the stop token of the empty reply.
        rows = []
        for name, model in models.items():
            stream = stream_ids(
                model,
                prompt,
                most_tokens,
                CONTEXT_LENGTH,
                eos_id,
                frequency_penalty=frequency_penalty,
            )
            new = list(stream)
            reply = "".join(decode_stream(tokenizer, new))
            ending = "stops" if len(new) < most_tokens else f"is cut off at {len(new)} tokens"
            rows.append([name, reply.replace("\n", "↵"), ending])
        whole = encode_chat(chat(question, reply), tokenizer.encode_ordinary, eos_id)
        note = paragraph("The last reply, as it would be if it were a training example:")
        return table(["model", "reply", "and then it"], rows) + note + show_chat(tokenizer, *whole)

    return Panel(draw, {"question": text_box("You", question)})
