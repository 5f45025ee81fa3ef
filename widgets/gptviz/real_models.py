"""Putting a learner's parts into the real GPT-2, and comparing what models write."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.judging.calling import parameters
from gptcheck.notebooks.assembling import assemble, complete_with_reference
from gptcheck.topics import find_exercise
from gptcheck.watching import watching
from gptref import (
    GPT,
    GPTConfig,
    ModernConfig,
    Tokenizer,
    decode_stream,
    encode_prompt,
    load_by_name,
    stream_ids,
)
from gptviz.ui.markup import paragraph, table
from gptviz.ui.style import Picture

Model = Callable[[Tensor], Tensor]  # From ids to logits.
LAYER_TOLERANCE = 1e-3  # As a share of the largest number in a layer's output.


def copy_weights(source: nn.Module, target: nn.Module) -> nn.Module:
    """Copy each parameter of `source` into the one of the same name in `target`.

    It returns `target`, in eval mode.
    """
    load_by_name(target, parameters(source))
    return target.eval()


def gpt2_with(gpt2: GPT, **answers: Any) -> nn.Module:
    """Return a new GPT with the weights of `gpt2`, in which your answers replace the reference's.

    Give each answer under its exercise's name, as in `gpt2_with(gpt2, gelu=gelu)`. Your passing
    answers of earlier chapters are used too. The reference supplies the other parts, and those call
    yours.
    """
    return copy_weights(gpt2, _model_class("GPT", answers)(gpt2.config))


def smollm_with(smollm: nn.Module, config: ModernConfig, **answers: Any) -> nn.Module:
    """Return a new ModernGPT with the weights of `smollm`, built on your answers.

    `config` holds its sizes. The answers are given as for `gpt2_with`.
    """
    return copy_weights(smollm, _model_class("ModernGPT", answers)(config))


def _model_class(name: str, answers: dict[str, Any]) -> Any:
    """Return the class called `name`, built on these answers and the learner's earlier ones."""
    chapter = max(find_exercise(exercise).chapter for exercise in answers)
    earlier = assemble(Path.cwd(), before=chapter, reuse=True)
    learners = {exercise: part.value for exercise, part in earlier.items() if part.is_learners}
    return complete_for_models(learners | answers)[name]


def complete_for_models(answers: Mapping[str, Any]) -> dict[str, Any]:
    """Return an answer to every exercise: these, and reference answers that call them all.

    The reference's block writes its two sums out, and so would never call a `pre_norm`. It is
    therefore replaced by one that does, unless a block is among the answers.
    """
    parts = complete_with_reference(answers)
    if "pre_norm" not in answers or "TransformerBlock" in answers:
        return parts
    pre_norm = answers["pre_norm"]
    reference_block: Any = parts["TransformerBlock"]

    class TransformerBlock(reference_block):
        def attention_sublayer(self, x: Tensor) -> Tensor:
            return self.dropout(self.attention(x))

        def feed_forward_sublayer(self, x: Tensor) -> Tensor:
            return self.dropout(self.feed_forward(x))

        def forward(self, x: Tensor) -> Tensor:
            x = pre_norm(x, self.norm1, self.attention_sublayer)
            return pre_norm(x, self.norm2, self.feed_forward_sublayer)

    return complete_with_reference({**answers, "TransformerBlock": TransformerBlock})


@torch.no_grad()
def first_divergence(model: nn.Module, trusted: nn.Module, ids: Tensor) -> Picture:
    """Run two models on `ids` (B, T), and name the first layer whose outputs differ.

    Only layers that have weights, and that have the same name in both models, are compared.
    """
    actual = layer_outputs(model, ids)
    expected = layer_outputs(trusted, ids)
    shared = [name for name in expected if name in actual]
    for name in shared:
        gap = float((actual[name] - expected[name]).abs().max())
        if not gap <= LAYER_TOLERANCE * float(expected[name].abs().max()):  # NaN differs too.
            return paragraph(f"The first layer to differ is {name}, by up to {gap:.2g}.")
    return paragraph(f"The two models agree at all {len(shared)} layers compared.")


def layer_outputs(model: nn.Module, ids: Tensor) -> dict[str, Tensor]:
    """Run a model on ids, and return the output of each layer that has weights, by name."""
    layers = [name for name, part in model.named_modules() if list(part.parameters(recurse=False))]
    # How the positions are looked up, and so the shape that comes back, is the learner's choice.
    layers = ["embedding", *(name for name in layers if not name.startswith("embedding"))]
    with watching(model, layers) as calls:
        model(ids)
    return {call.name: call.output for call in calls}


@torch.no_grad()
def compare_text(
    tokenizer: Tokenizer, prompt: str, models: dict[str, Model], tokens: int = 10
) -> Picture:
    """Show a table of what each model writes after a prompt, with greedy decoding.

    `models` maps a label to a model, and each writes `tokens` tokens. For every model after the
    first, the table also says how far its logits on the prompt are from the first model's.
    """
    ids = encode_prompt(tokenizer, prompt)[:, -GPTConfig.context_length :]
    header = ["model", f"{prompt} ..."]
    if len(models) > 1:
        header.append("largest change in a logit")
    first_logits = None
    rows = []
    for name, model in models.items():
        logits = model(ids)
        new_ids = stream_ids(model, ids, tokens, GPTConfig.context_length)
        row = [name, "".join(decode_stream(tokenizer, new_ids)).replace("\n", "↵")]
        if first_logits is not None:
            row.append(f"{float((logits - first_logits).abs().max()):.3g}")
        else:
            first_logits = logits
            if len(models) > 1:
                row.append("")
        rows.append(row)
    return table(header, rows)
