"""Presenting anybody's GPT under the course's parameter names, which is what the explorer reads."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from gptcheck.auditing.auditor import examine, undisturbed
from gptcheck.auditing.course_weights import read_course_weights
from gptcheck.auditing.notes import Notes
from gptcheck.auditing.steps.feed_forward import ACTIVATIONS, GPT2_ACTIVATION
from gptcheck.auditing.steps.walk import Anatomy
from gptcheck.auditing.subject import Subject
from gptref import CourseError, GPTConfig, ModernConfig

# Choices of design that the explorer can draw, in a model like GPT-2 and in one like SmolLM2.
ALWAYS_DRAWN = {
    "eps", "no-biases", "untied-head", "head-bias", "separate-heads", "hidden-width",
    "grouped-queries", "scaled-embedding", "log-probabilities", "norm-without-scale",
    "sequence-first",
}  # fmt: skip
DRAWN_IF_CLASSIC = {"activation", "sinusoidal-positions", "norm-without-shift"}
MODERN = {"rope", "rms-norm", "gated"}
AUDIT_ADVICE = "`gptcheck.audit(model)` says what it finds in it."


class RenamedModel(nn.Module):
    """Holds a model's weights under the course's names. Calling it runs the model's own code."""

    def __init__(
        self,
        subject: Subject,
        weights: dict[str, Tensor],
        config: GPTConfig | ModernConfig,
        activation_name: str,
    ) -> None:
        super().__init__()
        self.subject = subject
        self.config = config
        self.activation_name = activation_name
        for name, tensor in weights.items():
            *path, last = name.split(".")
            owner: nn.Module = self
            for part in path:
                if not hasattr(owner, part):
                    owner.add_module(part, nn.Module())
                owner = owner.get_submodule(part)
            owner.register_parameter(last, nn.Parameter(tensor, requires_grad=False))

    @property
    def activation(self) -> Callable[[Tensor], Tensor]:
        return ACTIVATIONS[self.activation_name]

    def forward(self, ids: Tensor) -> Tensor:
        return self.subject.logits(ids)


def rename_model(model: nn.Module) -> RenamedModel:
    """Return a copy that the explorer can open, or raise a CourseError that says why not."""
    with undisturbed():
        examination = examine(model)
        subject, notes, anatomy = examination.subject, examination.notes, examination.anatomy
        course_weights = read_course_weights(subject, anatomy) if anatomy else None
    if anatomy is None or course_weights is None:
        raise CourseError(f"The explorer cannot tell this model's layers apart. {AUDIT_ADVICE}")
    is_modern = notes.choices.keys() >= MODERN
    _refuse_other_designs(notes, is_modern)

    weights = course_weights.tensors
    tokens = weights.pop("embedding.token.weight")
    vocab_size, width = tokens.shape
    if "scaled-embedding" in notes.choices:
        tokens = tokens * anatomy.embedding.token_factor
    weights["token.weight" if is_modern else "embedding.token.weight"] = tokens
    if weights["blocks.0.attention.query.weight"].shape != (width, width):
        raise CourseError("The explorer draws only heads whose widths add up to the model's width.")
    if not is_modern and "embedding.position.weight" not in weights:
        raise CourseError(f"The explorer finds no table of positions in this model. {AUDIT_ADVICE}")
    _fill_in_norms(weights, len(anatomy.attentions), width)

    config = _make_config(anatomy, weights, vocab_size, width, is_modern)
    activation = anatomy.networks[0].activation or GPT2_ACTIVATION
    if is_modern and activation != "SiLU":
        raise CourseError(f"The explorer draws a gate with SiLU, and this one has {activation}.")
    return RenamedModel(subject, weights, config, activation)


def _refuse_other_designs(notes: Notes, is_modern: bool) -> None:
    drawn = ALWAYS_DRAWN | (MODERN if is_modern else DRAWN_IF_CLASSIC)
    others = [choice.text for choice in notes.choices.values() if choice.id not in drawn]
    if others:
        raise CourseError(
            "The explorer draws pre-norm models that are like GPT-2, or that have all of RMS norm, "
            f"RoPE and SwiGLU, like SmolLM2. This one is like neither. {' '.join(others)}"
        )


def _fill_in_norms(weights: dict[str, Tensor], block_count: int, width: int) -> None:
    """Give each norm that lacks a scale or a shift one that changes nothing."""
    names = [f"blocks.{index}.norm{number}" for index in range(block_count) for number in (1, 2)]
    for name in [*names, "final_norm"]:
        weights.setdefault(f"{name}.scale", torch.ones(width))
        weights.setdefault(f"{name}.shift", torch.zeros(width))


def _make_config(
    anatomy: Anatomy, weights: dict[str, Tensor], vocab_size: int, width: int, is_modern: bool
) -> GPTConfig | ModernConfig:
    head_count = anatomy.attentions[0].head_count
    norms = [norm for stop in anatomy.stops for norm in stop.norms or [] if norm.eps > 0]
    eps = float(f"{norms[0].eps:.3g}") if norms else GPTConfig.eps
    if not is_modern:
        return GPTConfig(vocab_size, d_model=width, n_heads=head_count, eps=eps)
    rotation = anatomy.attentions[0].groups[0].rotation
    assert rotation
    return ModernConfig(
        vocab_size,
        d_model=width,
        n_heads=head_count,
        n_kv_heads=head_count,
        rotary_base=float(f"{rotation.base:.3g}"),
        eps=eps,
    )
