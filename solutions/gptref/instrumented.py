"""One forward pass that shows every step, and lets any step be replaced or switched off.

Hooks cannot see attention scores or remove a shortcut in freely written code. So this pass
reads a model's weights by name and does the arithmetic itself, leaving the model untouched.
"""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, rms_norm, silu

from gptref.architecture import count_blocks, eval_logits, modern_config_of, plain_weights
from gptref.errors import CourseError
from gptref.feed_forward import gelu
from gptref.layernorm import layer_norm
from gptref.modern import rotary_angles, rotate_pairs, share_heads
from gptref.multi_head import causal_mask, merge_heads, split_heads
from gptref.self_attention import softmax
from gptref.shortcuts import pre_norm

Step = Callable[[Tensor], Tensor]
USUAL_HEAD_SIZE = 64


@dataclass(frozen=True)
class Parts:
    """The steps of a forward pass that an `Inspector` lets you replace. The defaults are GPT-2's.

    For example, `Parts(activation=relu)` runs a model with ReLU in place of GELU. In a ModernGPT,
    the default norm and activation stand for its own, and `positions` is given the rotary angles.
    """

    positions: Step = lambda vectors: vectors
    norm: Callable[[Tensor, Tensor, Tensor, float], Tensor] = layer_norm
    shortcut: Callable[[Tensor, Step, Step], Tensor] = pre_norm
    divisor: Callable[[int], float] = math.sqrt
    mask: Callable[[int], Tensor] = causal_mask
    softmax: Step = softmax
    activation: Step = gelu
    silent_heads: frozenset[tuple[int, int]] = frozenset()  # (block, head)
    skipped_blocks: frozenset[int] = frozenset()


SWITCHES: dict[str, dict[str, Any]] = {
    "positions": {"positions": torch.zeros_like},
    "norms": {"norm": lambda x, scale, shift, eps: x},
    "shortcuts": {"shortcut": lambda x, norm, layer: layer(norm(x))},
    "scale": {"divisor": lambda d_head: 1.0},
    "mask": {"mask": lambda length: torch.ones(length, length, dtype=torch.bool)},
    "context": {"mask": lambda length: torch.eye(length, dtype=torch.bool)},
    "gelu": {"activation": lambda x: x},
}


def without(*switches: str) -> Parts:
    """Return `Parts` in which some steps are switched off, as in `without("norms", "mask")`.

    The switches are positions, norms, shortcuts, scale (of the attention scores), mask, context (so
    that each token sees only itself) and gelu.
    """
    parts = Parts()
    for switch in switches:
        if switch not in SWITCHES:
            raise CourseError(f"Cannot switch off {switch!r}: choose from {', '.join(SWITCHES)}.")
        parts = replace(parts, **SWITCHES[switch])
    return parts


@dataclass
class Trace:
    """Everything that one forward pass computed. `Inspector.trace` returns it.

    `blocks` has a dictionary for each block, with these tensors in order: input, norm1, q, k, v,
    scores, scaled, masked, weights, heads, attention, middle, norm2, expanded, activated,
    feed_forward and output. A skipped block has only input and output. A ModernGPT's blocks also
    have gate, and its position vectors are the rotary angles. `final` is what the LM head reads.
    """

    token_vectors: Tensor
    position_vectors: Tensor
    blocks: list[dict[str, Tensor]] = field(default_factory=list)
    final: Tensor = field(init=False)
    logits: Tensor = field(init=False)


class Inspector:
    """Runs a GPT's or a ModernGPT's weights step by step, so that any step can be seen or replaced.

    It works on any model with the course's parameter names, as that model runs in eval mode, and
    never changes the model. It warns when its logits differ from the model's own, since its
    pictures would then mislead. `activation` is for a GPT that has another one than GELU.
    """

    def __init__(self, model: nn.Module, activation: Step = gelu) -> None:
        self.activation = activation
        self.weights = plain_weights(model)
        self.modern = modern_config_of(model) if "token.weight" in self.weights else None
        try:
            self.table = self.weights["token.weight" if self.modern else "embedding.token.weight"]
            self.vocab_size, self.d_model = self.table.shape
            if self.modern:
                self.context_length = self.modern.context_length
            else:
                self.context_length = len(self.weights["embedding.position.weight"])
            self.n_layers = count_blocks(self.weights)
            self._match(model)
        except KeyError as name:
            raise CourseError(f"This model has no {name}: pass a GPT or a ModernGPT.") from None

    def _match(self, model: nn.Module) -> None:
        """Find the head count and eps, which a model need not store, by matching its logits."""
        device = self.weights["head.weight"].device
        ids = torch.arange(min(4, self.context_length), device=device)[None] % self.vocab_size
        expected = eval_logits(model, ids)
        config = self.modern or getattr(model, "config", None)
        self.eps = getattr(config, "eps", getattr(model.final_norm, "eps", 1e-5))
        tolerance = (1e-4 if self.modern else 1e-5) * float(expected.abs().max())
        gaps = {}
        for n_heads in _possible_head_counts(config, self.d_model):
            self.n_heads = n_heads
            # Adding a number to all of a position's logits changes no probability.
            difference = self.trace(ids).logits - expected
            gaps[n_heads] = float((difference - difference.mean(-1, keepdim=True)).abs().max())
            if gaps[n_heads] <= tolerance:
                return
        self.n_heads = min(gaps, key=gaps.__getitem__)
        warnings.warn(
            f"This model's logits differ by {gaps[self.n_heads]:.2g} from those that the course's "
            "code computes with the same weights. What you see comes from the course's code, so it "
            "is not quite what your model does. `gptcheck.audit(model)` may find the reason.",
            stacklevel=3,
        )

    def model(self, parts: Parts) -> Step:
        """Return a function from ids to logits, which runs these weights with the given parts."""
        return lambda ids: self.trace(ids, parts).logits

    @torch.no_grad()
    def trace(self, ids: Tensor, parts: Parts | None = None) -> Trace:
        """Run ids (B, T) through the model's weights, and return the result of every step."""
        parts = parts or Parts()
        length = ids.shape[1]
        if not 1 <= length <= self.context_length:
            raise CourseError(f"Give 1 to {self.context_length} tokens, not {length}.")
        if self.modern:
            angles = rotary_angles(length, self.modern.d_head, self.modern.rotary_base)
            places = angles.to(ids.device)
            parts = _as_modern(parts)
        else:
            if parts.activation is gelu:
                parts = replace(parts, activation=self.activation)
            places = self.weights["embedding.position.weight"][:length].clone()
        trace = Trace(self.table[ids], parts.positions(places))
        if self.modern:  # Positions enter inside attention.
            x = trace.token_vectors.clone()
        else:
            x = trace.token_vectors + trace.position_vectors
        for index in range(self.n_layers):
            steps = {"input": x}
            if index not in parts.skipped_blocks:
                x = self._block(x, index, parts, steps, trace.position_vectors)
            trace.blocks.append(steps | {"output": x})
        trace.final = self._norm("final_norm", x, parts)
        trace.logits = self._linear("head", trace.final)
        return trace

    def _block(
        self, x: Tensor, index: int, parts: Parts, steps: dict[str, Tensor], angles: Tensor
    ) -> Tensor:
        block = f"blocks.{index}"

        def keep(name: str, value: Tensor) -> Tensor:
            steps[name] = value
            return value

        def norm(name: str) -> Step:
            return lambda h: keep(name, self._norm(f"{block}.{name}", h, parts))

        def attention(h: Tensor) -> Tensor:
            def heads_of(layer: str) -> Tensor:
                wide = self._linear(f"{block}.attention.{layer}", h)
                heads = split_heads(wide, self.n_heads * wide.shape[-1] // self.d_model)
                if self.modern and layer != "value":
                    heads = rotate_pairs(heads, angles)
                return share_heads(heads, self.n_heads) if self.modern else heads

            q, k, v = (keep(layer[0], heads_of(layer)) for layer in ("query", "key", "value"))
            scores = keep("scores", q @ k.mT)
            scaled = keep("scaled", scores / parts.divisor(q.shape[-1]))
            allowed = parts.mask(h.shape[1]).to(h.device)
            masked = keep("masked", scaled.masked_fill(~allowed, -math.inf))
            heads = keep("heads", keep("weights", parts.softmax(masked)) @ v)
            heads[:, [head for at, head in parts.silent_heads if at == index]] = 0
            return keep("attention", self._linear(f"{block}.attention.out", merge_heads(heads)))

        def feed_forward(h: Tensor) -> Tensor:
            expanded = keep("expanded", self._linear(f"{block}.feed_forward.expand", h))
            if self.modern:
                gate = keep("gate", self._linear(f"{block}.feed_forward.gate", h))
                activated = keep("activated", parts.activation(gate) * expanded)
            else:
                activated = keep("activated", parts.activation(expanded))
            return keep("feed_forward", self._linear(f"{block}.feed_forward.project", activated))

        x = keep("middle", parts.shortcut(x, norm("norm1"), attention))
        return parts.shortcut(x, norm("norm2"), feed_forward)

    def _norm(self, name: str, x: Tensor, parts: Parts) -> Tensor:
        scale = self.weights[f"{name}.scale"]
        shift = torch.zeros_like(scale) if self.modern else self.weights[f"{name}.shift"]
        return parts.norm(x, scale, shift, self.eps)

    def _linear(self, name: str, x: Tensor) -> Tensor:
        return linear(x, self.weights[f"{name}.weight"], self.weights.get(f"{name}.bias"))


def _possible_head_counts(config: Any, d_model: int) -> list[int]:
    """Return the config's number of heads, or else each possible one, the likeliest first."""
    if config and hasattr(config, "n_heads"):
        return [config.n_heads]
    divisors = [n for n in range(1, d_model + 1) if d_model % n == 0]
    if d_model % USUAL_HEAD_SIZE != 0:
        return divisors
    usual = d_model // USUAL_HEAD_SIZE
    return [usual, *(n for n in divisors if n != usual)]


def _as_modern(parts: Parts) -> Parts:
    """Return the parts with GPT-2's norm and activation, if they are there, made a ModernGPT's."""

    def without_mean(x: Tensor, scale: Tensor, shift: Tensor, eps: float) -> Tensor:
        return rms_norm(x, scale.shape, scale, eps)

    return replace(
        parts,
        norm=without_mean if parts.norm is layer_norm else parts.norm,
        activation=silu if parts.activation is gelu else parts.activation,
    )
