"""Cases for blocks, the whole model and its weights: chapters 07 and 08."""

import random
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor, nn, randint, randn

import gptref
from gptcheck.judging.exercise import Call, Case, Exercise
from gptref import GPTConfig

SMALL = GPTConfig(vocab_size=17, context_length=7, d_model=12, n_heads=3, n_layers=2, dropout=0.0)
CAUSAL = frozenset({"rows", "causal"})


def _under_each_setting(inputs: Tensor, tolerance: float) -> Iterator[Case]:
    def case(x: Tensor, when: str, build: Call, training: bool = False) -> Case:
        return Case(Call(x), when, build, training, gradients=training, tolerance=tolerance)

    plain, dropping = Call(SMALL), Call(replace(SMALL, dropout=0.25))
    yield case(inputs[:1], "", plain)
    yield case(inputs, "with a batch above 1", plain)
    yield case(inputs[:, :1], "with a single token", plain)
    yield case(inputs, "in eval mode when dropout is above 0", dropping)
    yield case(inputs, "in training mode when dropout is above 0", dropping, training=True)
    yield case(inputs, "when the config's eps is not the default", Call(replace(SMALL, eps=0.5)))
    other = replace(SMALL, qkv_bias=False, n_heads=2, n_layers=3)
    yield case(inputs, "with other sizes and qkv_bias=False", Call(other))


def block() -> Iterator[Case]:
    return _under_each_setting(1.5 * randn(2, 5, 12) + 0.5, tolerance=1e-5)


def stack() -> Iterator[Case]:
    return _under_each_setting(1.5 * randn(2, 5, 12) + 0.5, tolerance=5e-5)


def gpt() -> Iterator[Case]:
    yield from _under_each_setting(randint(17, (2, 5)), tolerance=5e-5)
    one_block = Call(replace(SMALL, n_layers=1))
    whole = Call(randint(17, (1, 7)))
    yield Case(whole, "when T is the whole context length", one_block, tolerance=5e-5)


def count_parameters() -> Iterator[Case]:
    yield Case(Call(GPTConfig(vocab_size=100, context_length=7, d_model=10, n_heads=2, n_layers=1)))
    yield Case(Call(SMALL), "with several blocks")
    yield Case(Call(replace(SMALL, qkv_bias=False)), "when qkv_bias is False")
    yield Case(Call(GPTConfig()), "for GPT-2's own sizes")
    yield Case(Call(GPTConfig(d_model=12 * random.randint(2, 99), n_layers=random.randint(3, 48))))


def split_qkv() -> Iterator[Case]:
    yield Case(Call(torch.arange(12.0).view(2, 6)))
    yield Case(Call(torch.arange(6.0)), "on a bias")
    yield Case(Call(randn(5, 15)), "at another width")


def load_linear() -> Iterator[Case]:
    yield Case(Call(nn.Linear(2, 3), randn(2, 3), randn(3)))
    yield Case(Call(nn.Linear(4, 4), randn(4, 4), randn(4)), "on a square weight")


def checkpoint(config: GPTConfig) -> dict[str, Tensor]:
    """Random tensors, with the names, shapes and order of GPT-2's published file."""
    d, length = config.d_model, config.context_length
    tensors = {"wte.weight": randn(config.vocab_size, d), "wpe.weight": randn(length, d)}
    layers = {"ln_f": (d,)} | {
        f"h.{index}.{layer}": shape
        for index in range(config.n_layers)
        for layer, shape in {
            "ln_1": (d,),
            "ln_2": (d,),
            "attn.c_attn": (d, 3 * d),
            "attn.c_proj": (d, d),
            "mlp.c_fc": (d, 4 * d),
            "mlp.c_proj": (4 * d, d),
        }.items()
    }
    for layer, shape in layers.items():
        tensors |= {f"{layer}.weight": randn(shape), f"{layer}.bias": randn(shape[-1])}
    for index in range(config.n_layers):
        tensors[f"h.{index}.attn.bias"] = torch.ones(1, 1, length, length).tril()
    return dict(sorted(tensors.items()))


# With eleven blocks, "h.1" is a prefix of "h.10".
DEEP = replace(SMALL, d_model=4, n_heads=2, n_layers=11)


def load_block() -> Iterator[Case]:
    yield Case(Call(gptref.TransformerBlock(SMALL), checkpoint(SMALL), 0))
    yield Case(Call(gptref.TransformerBlock(DEEP), checkpoint(DEEP), 1), "when index is not 0")


def load_gpt2_weights() -> Iterator[Case]:
    yield Case(Call(gptref.GPT(SMALL), checkpoint(SMALL)))
    yield Case(Call(gptref.GPT(DEEP), checkpoint(DEEP)), "with eleven blocks")


EXERCISES = [
    Exercise(gptref.TransformerBlock, "07_block", block, properties=CAUSAL),
    Exercise(gptref.stack_blocks, "07_block", stack, properties=CAUSAL),
    Exercise(gptref.RepairedBlock, "07_block", block, properties=CAUSAL),
    Exercise(gptref.GPT, "08_gpt", gpt, properties=CAUSAL),
    # Every layer of torch's allocates its weights with `empty`.
    Exercise(gptref.count_parameters, "08_gpt", count_parameters, frozenset({"empty"})),
    Exercise(gptref.split_qkv, "08_gpt", split_qkv, results=("q", "k", "v")),
    *[
        Exercise(reference, "08_gpt", cases, gradients=False, fills_first_argument=True)
        for reference, cases in [
            (gptref.load_linear, load_linear),
            (gptref.load_block, load_block),
            (gptref.load_gpt2_weights, load_gpt2_weights),
        ]
    ],
]
