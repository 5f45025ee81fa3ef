"""Chapter 08: the whole model, and its weights."""

import random
from collections.abc import Callable, Iterator
from dataclasses import replace
from numbers import Real
from typing import Any

import torch
from torch import Tensor, nn, randint, randn
from torch.overrides import TorchFunctionMode

import gptref
from gptcheck.judging.calling import parameters, run
from gptcheck.judging.cases import Call, Case, Trial, on_slices
from gptcheck.judging.describing import shape
from gptcheck.judging.exercise import CAUSAL, Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptcheck.topics.ch07_block import (
    DROPOUT_IN_EVAL,
    DROPOUT_MISPLACED,
    DROPOUT_MISSING,
    EPS_NOT_PASSED,
    SMALL,
    _under_each_setting,
)
from gptref import GPTConfig
from gptref.challenges import ch08


def gpt() -> Iterator[Case]:
    yield from _under_each_setting(randint(17, (2, 5)), tolerance=5e-5)
    one_block = Call(replace(SMALL, n_layers=1))
    whole = Call(randint(17, (1, 7)))
    yield Case(whole, "when T is the whole context length", one_block, tolerance=5e-5)
    yield on_slices(Call(randint(17, (2, 5))), one_block, tolerance=5e-5)


def count_parameters() -> Iterator[Case]:
    yield Case(Call(GPTConfig(vocab_size=100, context_length=7, d_model=10, n_heads=2, n_layers=1)))
    yield Case(Call(SMALL), "with several blocks")
    yield Case(Call(replace(SMALL, qkv_bias=False)), "when qkv_bias is False")
    yield Case(Call(GPTConfig()), "for GPT-2's own sizes")
    yield Case(Call(GPTConfig(d_model=12 * random.randint(2, 99), n_layers=random.randint(3, 48))))


def split_qkv() -> Iterator[Case]:
    yield Case(Call(torch.arange(12.0).view(2, 6)))
    yield Case(Call(torch.arange(6.0)), "on a bias")
    yield Case(Call(randn(5, 15)), "at another size")


def load_linear() -> Iterator[Case]:
    yield Case(Call(nn.Linear(2, 3), randn(2, 3), randn(3)))
    yield Case(Call(nn.Linear(4, 4), randn(4, 4), randn(4)), "on a square weight")
    yield on_slices(Call(nn.Linear(2, 3), randn(2, 3), randn(3)))


def checkpoint(config: GPTConfig) -> dict[str, Tensor]:
    """Random tensors, with the names, shapes and order of GPT-2's published file."""
    d, length = config.d_model, config.context_length
    tensors = {"wte.weight": randn(config.vocab_size, d), "wpe.weight": randn(length, d)}
    layers = {"ln_f": (d,)} | {
        f"h.{index}.{layer}": sizes
        for index in range(config.n_layers)
        for layer, sizes in {
            "ln_1": (d,),
            "ln_2": (d,),
            "attn.c_attn": (d, 3 * d),
            "attn.c_proj": (d, d),
            "mlp.c_fc": (d, 4 * d),
            "mlp.c_proj": (4 * d, d),
        }.items()
    }
    for layer, sizes in layers.items():
        tensors |= {f"{layer}.weight": randn(sizes), f"{layer}.bias": randn(sizes[-1])}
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


def _trace_weights(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """Trace the first wrongly filled parameter back to the stored tensor that it holds."""
    model, *stored = trial.case.call.args
    before, wanted = parameters(model), trial.expected.value
    loaded = {name: p.detach() for name, p in parameters(trial.actual.call.args[0]).items()}
    if trial.actual.error:
        yield from _misfit(exercise, trial)
        return
    wrong = [
        name for name in wanted if name not in loaded or not _equal(loaded[name], wanted[name])
    ]
    if not wrong:
        return
    name, others = wrong[0], f" {len(wrong)} of {len(wanted)} parameters are wrong."
    own, right = loaded.get(name), wanted[name]
    if own is None:
        yield finding("parameter-removed", f"After loading, the model has no parameter `{name}`.")
    elif name == "head.weight" and _equal(own, before[name]):
        yield finding(
            "head-not-tied",
            "The embedding matrix is filled, but the LM head still holds its old numbers.",
            "A new parameter has taken that matrix's place. Copy into the one that they share.",
        )
    elif _equal(own, before[name]):
        listed = ", ".join(f"`{n}`" for n in wrong[:4] if _equal(loaded.get(n), before[n]))
        yield finding(
            "not-loaded",
            f"{listed}: never filled, and still as before the call.{others}",
            "Each parameter needs numbers copied into it. Assigning to a variable, or to another "
            "attribute name, does not do that.",
        )
    elif own.dim() == 2 and _equal(own.T, right):
        table = "embedding" in name
        yield finding(
            "table-transposed" if table else "weight-not-transposed",
            f"`{name}` holds the right numbers, transposed.{others}",
            "The embeddings are stored just as `nn.Embedding` keeps them."
            if table
            else "The file stores (in, out) and `nn.Linear` keeps (out, in). Every linear weight "
            "needs exactly one transpose, even a square one, where no error shows it.",
        )
    elif right.dim() == 2 and _equal(own.flatten(), right.T.flatten()):
        yield finding(
            "reshape-for-transpose",
            f"`{name}` is reshaped where it should be transposed, which scrambles it.{others}",
        )
    elif source := _source_of(own, stored):
        yield finding(
            "wrong-source",
            f"`{name}` is filled from {source}. It should come from {_source_of(right, stored)}."
            + others,
        )
    elif own.shape != right.shape:
        yield finding(
            "parameter-shape", f"After loading, `{name}` is {shape(own)}; expected {shape(right)}."
        )


def _misfit(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """A copy failed on its sizes. Run again, and look at the two tensors."""
    assert trial.actual.error
    copies = _LastCopy()
    with copies:
        run(exercise, trial.subject, trial.case)
    target, source = copies.shapes
    if len(target) == 2 and target != source and target == source[::-1]:
        yield finding(
            "weight-not-transposed",
            f"You copy a tensor of shape {source} into a parameter of shape {target}. The file "
            "stores a linear weight as (in, out), so that needs one transpose. An embedding "
            "needs none.",
        )


class _LastCopy(TorchFunctionMode):
    shapes: tuple[tuple[int, ...], ...] = ((), ())

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func is Tensor.copy_:
            self.shapes = tuple(tuple(getattr(tensor, "shape", ())) for tensor in args[:2])
        return func(*args, **(kwargs or {}))


def _equal(one: Tensor | None, other: Tensor) -> bool:
    return one is not None and one.shape == other.shape and torch.allclose(one.float(), other)


def _source_of(values: Tensor, stored: list) -> str | None:
    """The stored tensor that all of these numbers come from. They are random, so it is unique."""
    tensors = stored[0] if isinstance(stored[0], dict) else {"weight": stored[0], "bias": stored[1]}
    for name, tensor in tensors.items():
        if torch.isin(values, tensor).all():
            if "c_attn" not in name:
                return f"`{name}`"
            thirds = zip(("first", "second", "last"), tensor.chunk(3, dim=-1), strict=True)
            where = next((n for n, third in thirds if torch.isin(values, third).all()), None)
            return f"the {where} third of `{name}`" if where else f"all three thirds of `{name}`"
    return None


def _term_that_is_off(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    """Find which term of the count is off, by seeing how it responds to each size."""
    base = replace(trial.case.call.args[0], d_model=12, n_heads=2, n_layers=2)

    def excess(**sizes: Any) -> float:
        config: GPTConfig = replace(base, **sizes)
        count = run(exercise, trial.subject, Case(Call(config))).value
        return float(count) - exercise.reference(config) if isinstance(count, Real) else 0

    def per_block(width: int) -> float:
        return excess(d_model=width, n_layers=3) - excess(d_model=width)

    def too(amount: float, unit: str) -> str:
        return f"{abs(amount):g}{unit} too {'many' if amount > 0 else 'few'}"

    squares = (per_block(24) - 2 * per_block(12)) / (2 * 12**2)
    if tokens := (excess(vocab_size=base.vocab_size + 1) - excess()) / 12:
        yield finding(
            "count-token-table",
            f"For each token you count {too(tokens, ' × D')}. It has one row in the embedding "
            "matrix, and no bias in the LM head.",
        )
    if positions := (excess(context_length=base.context_length + 1) - excess()) / 12:
        yield finding(
            "count-position-table",
            f"For each position you count {too(positions, ' × D')}. Look at the position "
            "embeddings.",
        )
    if heads := excess(n_heads=4) - excess():
        yield finding(
            "count-heads",
            f"Your count changes with n_heads ({too(heads, '')}). The heads share the same four "
            "layers.",
        )
    if squares:
        yield finding(
            "count-weights",
            f"In each block you count {too(squares, ' × D²')}: a weight matrix is off.",
        )
    if vectors := per_block(12) / 12:
        yield finding(
            "count-biases",
            f"In each block you count {too(vectors, ' × D')}. Look at the biases, and at both "
            "norms' scale and shift.",
        )
    if rest := excess() / 12:
        yield finding(
            "count-final-norm",
            f"Outside the blocks and embeddings you count {too(rest, ' × D')}. Look at the "
            "final norm.",
        )


ALLOCATES = frozenset({"empty"})  # Every layer of torch's makes its weights with this.

BUILDS_A_MODEL = finding(
    "builds-a-model",
    "You build layers and count their parameters.",
    "Work it out by arithmetic, which serves for a model too large to build as well.",
)


def reorder_stream() -> Iterator[Case]:
    one_block = replace(DEEP, n_layers=1)
    yield Case(Call(checkpoint(one_block), torch.tensor([2, 0, 3, 1])))
    yield Case(Call(checkpoint(SMALL), torch.randperm(12)), "with several blocks")
    yield Case(Call(checkpoint(DEEP), torch.tensor([1, 2, 0, 3])), "with eleven blocks")


EXERCISES = [
    Exercise(gptref.GPT, gpt, properties=CAUSAL),
    Exercise(
        gptref.count_parameters,
        count_parameters,
        ALLOCATES,
        if_banned=BUILDS_A_MODEL,
        invariants=_term_that_is_off,
    ),
    Exercise(gptref.split_qkv, split_qkv, results=("q", "k", "v")),
    Exercise(
        gptref.load_linear,
        load_linear,
        gradients=False,
        fills_first_argument=True,
        trace=_trace_weights,
    ),
    Exercise(
        gptref.load_block,
        load_block,
        gradients=False,
        fills_first_argument=True,
        trace=_trace_weights,
    ),
    Exercise(
        gptref.load_gpt2_weights,
        load_gpt2_weights,
        gradients=False,
        fills_first_argument=True,
        trace=_trace_weights,
    ),
]
CHALLENGE = Exercise(ch08.reorder_stream, reorder_stream, gradients=False)

EMBEDDED = "self.dropout(self.embedding(ids))"
LOGITS = "self.head(self.final_norm(x))"
THIRDS = "q, k, v = fused.chunk(3, dim=-1)\n    return q, k, v"
COUNT = "count_parameters"

MISTAKES = [
    EPS_NOT_PASSED.made_by(Edit("GPT", ", config.eps", "")),
    DROPOUT_IN_EVAL.made_by(
        Edit("GPT", EMBEDDED, "nn.functional.dropout(self.embedding(ids), self.dropout.p)")
    ),
    DROPOUT_MISSING.made_by(Edit("GPT", EMBEDDED, "self.embedding(ids)")),
    DROPOUT_MISPLACED.made_by(
        Edit(
            "GPT", EMBEDDED, "self.embedding(ids)", "self.blocks(x)", "self.dropout(self.blocks(x))"
        )
    ),
    Mistake(
        "final-norm-misplaced",
        "The final norm is applied once, after the last block and before the LM head.",
        Edit("GPT", LOGITS, "self.head(x)", "self.blocks(x)", "self.blocks(self.final_norm(x))"),
        Edit("GPT", LOGITS, "self.final_norm(self.head(x))"),
    ),
    Mistake(
        "returns-probabilities",
        "You apply a softmax to the logits. The model returns the LM head's raw scores.",
        Edit("GPT", LOGITS, f"{LOGITS}.softmax(-1)"),
        Edit("GPT", LOGITS, f"{LOGITS}.log_softmax(-1)"),
    ),
    Mistake(
        "last-position-only",
        "You return logits for the last position only. The model returns them for every position.",
        Edit("GPT", LOGITS, f"{LOGITS}[:, -1]"),
        Edit("GPT", LOGITS, f"{LOGITS}[:, -1:]"),
    ),
    Mistake(
        "blocks-not-chained",
        "Each block is given the embedding. It must be given the previous block's output.",
        Edit("GPT", "self.blocks(x)", "self.blocks[-1](x)"),
    ),
    Mistake(
        "extra-shortcut",
        "You add something to the residual stream that does not belong there. The embedding "
        "includes the positions, and each block has its own residual connections.",
        Edit("GPT", "x = self.blocks(x)", "for block in self.blocks: x = x + block(x)"),
        Edit("GPT", "x = self.blocks(x)", "x = x + self.blocks(x)"),
        Edit("GPT", "(ids))", "(ids) + self.embedding.position.weight[: ids.shape[1]])"),
    ),
    Mistake(
        "head-counted-twice",
        "You count the LM head. Its weight is the embedding matrix, which is counted already.",
        Edit(COUNT, "return tables", "return config.vocab_size * d + tables"),
    ),
    Mistake(
        "qkv-bias-ignored",
        "Your count does not follow `qkv_bias`. It switches the biases of query, key and value, "
        "and not that of `out`.",
        Edit(COUNT, "if config.qkv_bias", "if True"),
        Edit(COUNT, "if config.qkv_bias", "if False"),
        Edit(COUNT, "+ d + (3 * d if", "+ (4 * d if"),
        Edit(COUNT, "(3 * d if", "(d if"),
    ),
    Mistake(
        "qkv-wrong-axis",
        "You cut the wrong axis. The three parts lie side by side along the last one, in the "
        "weight and in the bias.",
        Edit("split_qkv", "dim=-1", "dim=0"),
        Edit("split_qkv", "dim=-1", "dim=1"),
        Edit("split_qkv", THIRDS, "return fused.chunk(3)"),
    ),
    Mistake(
        "qkv-interleaved",
        "You take every third column. Each of q, k and v is one run of D consecutive columns.",
        Edit("split_qkv", "fused.chunk(3, dim=-1)", "(fused[..., i::3] for i in range(3))"),
    ),
    Mistake(
        "qkv-order",
        "The three parts come back in the wrong order. It is query, key, value.",
        *(
            Edit("split_qkv", "return q, k, v", f"return {o}")
            for o in ("k, q, v", "q, v, k", "v, k, q")
        ),
    ),
    Mistake(
        "qkv-piece-size",
        "You cut pieces of a fixed size. You need three equal pieces, whatever the tensor's size: "
        "`split` takes a size, and `chunk` a count.",
        Edit("split_qkv", THIRDS, "return fused.split(3, dim=-1)"),
        Edit("split_qkv", THIRDS, "return fused.split(768, dim=-1)"),
        Edit("split_qkv", "fused.chunk(3, dim=-1)", "fused.tensor_split([768, 1536], dim=-1)"),
    ),
    Mistake(
        "order-inverted",
        "You move feature i to place order[i]. It is the other way round: place i takes feature "
        "order[i].",
        Edit("reorder_stream", "    reordered = {}", "    reordered, order = {}, order.argsort()"),
    ),
    Mistake(
        "square-weight-wrong-axis",
        "`attn.c_proj` is square, so either axis fits, but only one is the residual stream's. That "
        "layer reads the merged heads, and writes to the stream.",
        Edit("reorder_stream", '"c_fc.weight")', '"c_fc.weight", "attn.c_proj.weight")'),
        Edit(
            "reorder_stream",
            "= tensor[..., order]",
            '= tensor[order][:, order] if "attn.c_proj.w" in name else tensor[..., order]',
        ),
    ),
    Mistake(
        "norms-not-reordered",
        "A norm's scale and shift are left as they were. Its mean and variance ignore the order, "
        "but each feature has a scale and a shift of its own.",
        Edit("reorder_stream", "elif name.endswith(", 'elif "ln_" in name or name.endswith('),
        Edit("reorder_stream", "elif name.endswith(", 'elif "ln_f" in name or name.endswith('),
    ),
    Mistake(
        "output-bias-not-reordered",
        "The biases of the `c_proj` layers are left as they were. They are added to the residual "
        "stream too.",
        Edit("reorder_stream", '"c_fc.bias",', '"c_fc.bias", "c_proj.bias",'),
    ),
    Mistake(
        "positions-not-reordered",
        "The position embeddings are left as they were. They are added to the residual stream, "
        "just as the rows of the embedding matrix are.",
        Edit("reorder_stream", '"c_fc.bias",', '"c_fc.bias", "wpe.weight",'),
    ),
]

MEANINGS = [
    Meaning(
        r"KeyError: '((?:h\.|wte|wpe|ln_|lm_head|transformer|head).*)'",
        "no-such-tensor",
        r"The file has no entry `\1`. Hold the name against the chapter's list.",
    ),
    Meaning(
        r"IndexError: index \d+ is out of range",
        "fixed-block-count",
        "You ask for a block that this model does not have. Take the count from the model.",
    ),
]
