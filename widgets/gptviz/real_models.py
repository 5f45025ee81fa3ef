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

Model = Callable[[Tensor], Tensor]


def copy_weights(source: nn.Module, target: nn.Module) -> nn.Module:
    """Fill `target` from `source` by parameter name, and return it in eval mode."""
    load_by_name(target, parameters(source))
    return target.eval()


def gpt2_with(gpt2: GPT, **answers: Any) -> nn.Module:
    """A new model with gpt2's weights, built from these answers and the learner's earlier ones.

    The reference supplies the rest, and its parts call the learner's.
    """
    return copy_weights(gpt2, _built_from(answers, "GPT")(gpt2.config))


def smollm_with(smollm: nn.Module, config: ModernConfig, **answers: Any) -> nn.Module:
    """As `gpt2_with`, for the model of chapter 15."""
    return copy_weights(smollm, _built_from(answers, "ModernGPT")(config))


def _built_from(answers: dict[str, Any], model: str) -> Any:
    chapter = max(find_exercise(name).chapter for name in answers)
    earlier = assemble(Path.cwd(), before=chapter, reuse=True)
    own = {name: part.value for name, part in earlier.items() if part.is_learners}
    return completed_for_models(own | answers)[model]


def completed_for_models(answers: Mapping[str, Any]) -> dict[str, Any]:
    """These answers and the reference's others, such that GPT-2 runs a given `pre_norm` too.

    The reference's block writes its two sums out, and so would never call that answer. It is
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
    """Name the first layer with weights whose output differs between two models."""
    own, wanted = (layer_outputs(each, ids) for each in (model, trusted))
    shared = [name for name in wanted if name in own]
    for name in shared:
        gap = float((own[name] - wanted[name]).abs().max())
        if not gap <= 1e-3 * float(wanted[name].abs().max()):
            return paragraph(f"The first layer to differ is {name}, by up to {gap:.2g}.")
    return paragraph(f"The two models agree at all {len(shared)} layers compared.")


def layer_outputs(model: nn.Module, ids: Tensor) -> dict[str, Tensor]:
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
    """Each model's likeliest continuation, and how far its logits are from the first model's."""
    ids = encode_prompt(tokenizer, prompt)[:, -GPTConfig.context_length :]
    logits = [model(ids) for model in models.values()]
    rows = []
    for (name, model), own in zip(models.items(), logits, strict=True):
        text = "".join(
            decode_stream(tokenizer, stream_ids(model, ids, tokens, GPTConfig.context_length))
        )
        gap = "" if own is logits[0] else f"{float((own - logits[0]).abs().max()):.3g}"
        rows.append([name, text.replace("\n", "↵"), gap])
    header = ["model", f"{prompt} ...", "largest change in a logit"]
    return table(header if len(rows) > 1 else header[:2], rows if len(rows) > 1 else [rows[0][:2]])
