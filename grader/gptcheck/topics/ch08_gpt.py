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
from gptcheck.topics.ch07_block import DROPOUT_IN_EVAL, SMALL, _under_each_setting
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
    yield Case(Call(randn(5, 15)), "with another D")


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
    name, others = wrong[0], ""
    if len(wrong) > 1:
        others = f" In all, {len(wrong)} of the {len(wanted)} parameters are wrong."
    own, right = loaded.get(name), wanted[name]
    if own is None:
        yield finding(
            "parameter-removed",
            f"After loading, the model no longer has a parameter called `{name}`. Keep each "
            "parameter that the model has, and overwrite only its numbers.",
        )
    elif name == "head.weight" and _equal(own, before[name]):
        yield finding(
            "head-not-tied",
            "You fill the embedding matrix, but the LM head still holds its old numbers, so the "
            "two are no longer tied.",
            "Assigning a new parameter to one layer leaves the other with the old one. Keep the "
            "parameter that they share, and overwrite its numbers, as `copy_` does.",
        )
    elif _equal(own, before[name]):
        listed = ", ".join(f"`{n}`" for n in wrong[:4] if _equal(loaded.get(n), before[n]))
        yield finding(
            "not-loaded",
            f"Your code leaves {listed} unfilled, with the same numbers as before the "
            f"call.{others}",
            "Every parameter needs the file's numbers copied into it. Assigning them to a "
            "variable, or to an attribute with another name, does not change the parameter.",
        )
    elif own.dim() == 2 and _equal(own.T, right):
        table = "embedding" in name
        yield finding(
            "table-transposed" if table else "weight-not-transposed",
            f"After loading, `{name}` holds the right numbers, but with its rows and columns "
            f"swapped.{others}",
            "The file has a row for each token or position, just as `nn.Embedding` does, so the "
            "embeddings need no transpose."
            if table
            else "The file stores a linear layer's weight as (in, out), and `nn.Linear` keeps it "
            "as (out, in). So it needs exactly one transpose, even if it is square and raises no "
            "error.",
        )
    elif right.dim() == 2 and _equal(own.flatten(), right.T.flatten()):
        yield finding(
            "reshape-for-transpose",
            f"After loading, `{name}` holds the file's numbers in their old order, so they are in "
            "the wrong rows. `reshape` and `view` never change the order of the numbers. To turn "
            f"columns into rows, you need a transpose.{others}",
        )
    elif source := _source_of(own, stored):
        yield finding(
            "wrong-source",
            f"You fill `{name}` with numbers from {source}, but it should hold those of "
            f"{_source_of(right, stored)}, each in its own place.{others}",
        )
    elif own.shape != right.shape:
        yield finding(
            "parameter-shape",
            f"After loading, `{name}` has shape {shape(own)}, but it should still have shape "
            f"{shape(right)}. Assigning a new tensor accepts any shape, whereas `copy_` keeps the "
            "parameter's own.",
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
            f"You copy a tensor of shape {source} into a parameter of shape {target}, so its two "
            "dimensions are the wrong way round. A linear layer's weight needs exactly one "
            "transpose on its way from the file, and an embedding needs none.",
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

    def per(size: str) -> Callable[..., float]:
        """Return a function that gives the excess which one more of this size brings."""

        def step(**sizes: Any) -> float:
            one_more = getattr(replace(base, **sizes), size) + 1
            return excess(**{**sizes, size: one_more}) - excess(**sizes)

        return step

    def too(surplus: Callable[..., float], power: int = 1) -> str:
        """Say "too many" or "too few", with a figure only if it holds at other sizes too."""
        here = surplus() / 12**power
        elsewhere = surplus(d_model=24, n_layers=3) / 24**power
        words = "too many" if (here or elsewhere) > 0 else "too few"
        if here != elsewhere:
            return words
        return f"{abs(here):g} × {'D²' if power == 2 else 'D'} {words}"

    per_token, per_position, per_block = per("vocab_size"), per("context_length"), per("n_layers")
    # This second difference is 0 unless the excess has a term with D².
    squares = per_block(d_model=36) - 2 * per_block(d_model=24) + per_block()
    if per_token():
        yield finding(
            "count-token-table",
            f"For each token of the vocabulary, you count {too(per_token)} parameters. A "
            "token has one row of D numbers in the embedding matrix. The LM head shares that "
            "matrix, and has no bias.",
        )
    if per_position():
        yield finding(
            "count-position-table",
            f"For each position of the context length, you count {too(per_position)} "
            "parameters. A position has one row of D numbers in the position embedding, and "
            "nothing else has parameters for it.",
        )
    if excess(n_heads=4) != excess():
        yield finding(
            "count-heads",
            "Your count changes with `n_heads`, but it should not. The heads only divide up the "
            "features that `query`, `key` and `value` produce, so more heads add no parameters.",
        )
    if squares:
        yield finding(
            "count-weights",
            f"For each block, you count {too(per_block, power=2)} parameters. The terms with D² "
            "come from the weights of a block's six linear layers, which have inputs × outputs "
            "numbers each. Check those sizes, and that you count `n_layers` blocks.",
        )
    if per_block():
        yield finding(
            "count-biases",
            f"For each block, you count {too(per_block)} parameters. Check the biases, "
            "which have one number for each output of their layer. Check the two norms too, "
            "which each have a scale and a shift.",
        )
    if excess():
        yield finding(
            "count-final-norm",
            f"Apart from the blocks and the embeddings, you count {too(excess)} parameters. "
            "The only other part with parameters of its own is the final norm, which has a scale "
            "and a shift for each feature.",
        )


ALLOCATES = frozenset({"empty"})  # Every layer of torch's makes its weights with this.

BUILDS_A_MODEL = finding(
    "builds-a-model",
    "Your code builds layers or tensors, but the docstring asks for arithmetic alone.",
    "Work the count out from the sizes in `config`, so that it also serves for a model that is "
    "too large to build.",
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
    Mistake(
        "eps-not-passed",
        "Your final norm uses the default eps of 1e-5, although the config has another value. A "
        "setting that you do not pass on keeps its default, with no error. Check that "
        "`final_norm` is given `config.eps`.",
        Edit("GPT", ", config.eps", ""),
    ),
    DROPOUT_IN_EVAL.made_by(
        Edit("GPT", EMBEDDED, "nn.functional.dropout(self.embedding(ids), self.dropout.p)")
    ),
    Mistake(
        "dropout-missing",
        "In training mode, your embeddings reach the first block with no dropout. The blocks have "
        "their own, but the model needs one more, on the output of `embedding`. Check that you "
        "apply it, and that its probability is `config.dropout`.",
        Edit("GPT", EMBEDDED, "self.embedding(ids)"),
    ),
    Mistake(
        "dropout-misplaced",
        "You apply dropout after the blocks, where it erases part of what all of them wrote. The "
        "model's own dropout belongs on the output of `embedding`, before the first block.",
        Edit(
            "GPT", EMBEDDED, "self.embedding(ids)", "self.blocks(x)", "self.dropout(self.blocks(x))"
        ),
    ),
    Mistake(
        "final-norm-misplaced",
        "You apply `final_norm` before the blocks. Its job is to normalise the residual stream "
        "after all the blocks have added to it, just before the LM head reads it.",
        Edit("GPT", LOGITS, "self.head(x)", "self.blocks(x)", "self.blocks(self.final_norm(x))"),
    ),
    Mistake(
        "final-norm-misplaced",
        "You apply `final_norm` to the logits, which have V numbers for each token, but it is "
        "made for D features. It belongs between the last block and the LM head.",
        Edit("GPT", LOGITS, "self.final_norm(self.head(x))"),
    ),
    Mistake(
        "returns-probabilities",
        "You pass the logits through a softmax or a log-softmax before you return them. A GPT "
        "returns the logits just as the LM head gives them, and its caller decides what to do "
        "with them.",
        Edit("GPT", LOGITS, f"{LOGITS}.softmax(-1)"),
        Edit("GPT", LOGITS, f"{LOGITS}.log_softmax(-1)"),
    ),
    Mistake(
        "last-position-only",
        "You return the logits of the last position only. Training learns from the prediction at "
        "every position, so the model should return them all, in shape (B, T, V).",
        Edit("GPT", LOGITS, f"{LOGITS}[:, -1]"),
        Edit("GPT", LOGITS, f"{LOGITS}[:, -1:]"),
    ),
    Mistake(
        "blocks-not-chained",
        "Only your last block has any effect on the logits, and it reads the embeddings directly. "
        "Each block should read the output of the block before it. If you loop over the blocks, "
        "check that each turn uses the result of the previous one.",
        Edit("GPT", "self.blocks(x)", "self.blocks[-1](x)"),
    ),
    Mistake(
        "extra-shortcut",
        "You add each block's input to that block's output. A block has its own residual "
        "connections, so its output already includes its input, and your sum counts it twice. "
        "Pass each block's output on as it is.",
        Edit("GPT", "x = self.blocks(x)", "for block in self.blocks: x = x + block(x)"),
    ),
    Mistake(
        "extra-shortcut",
        "You add the embeddings to the output of the blocks. Each block has its own residual "
        "connections, so that output already includes them, and your sum counts them twice. Pass "
        "it on as it is.",
        Edit("GPT", "x = self.blocks(x)", "x = x + self.blocks(x)"),
    ),
    Mistake(
        "extra-shortcut",
        "Your position embeddings are added twice. `InputEmbedding` already adds them to the "
        "token embeddings, so the model has nothing more to add.",
        Edit("GPT", "(ids))", "(ids) + self.embedding.position.weight[: ids.shape[1]])"),
    ),
    Mistake(
        "head-counted-twice",
        "Your count has an extra term of V × D, which is the size of the embedding matrix. The LM "
        "head's weight is that very same matrix, and a weight that two layers share counts only "
        "once.",
        Edit(COUNT, "return tables", "return config.vocab_size * d + tables"),
    ),
    Mistake(
        "qkv-bias-ignored",
        "You count the biases of `query`, `key` and `value` even when `config.qkv_bias` is False. "
        "In that case those three layers have no bias.",
        Edit(COUNT, "if config.qkv_bias", "if True"),
    ),
    Mistake(
        "qkv-bias-ignored",
        "When `config.qkv_bias` is True, a term of 3 × D is missing from your count for each "
        "block. In that case `query`, `key` and `value` each have a bias, with one number for each "
        "output.",
        Edit(COUNT, "if config.qkv_bias", "if False"),
    ),
    Mistake(
        "qkv-bias-ignored",
        "When `config.qkv_bias` is False, a term of D is missing from your count for each block. "
        "That setting removes only the biases of `query`, `key` and `value`. The layer `out` "
        "always has one.",
        Edit(COUNT, "+ d + (3 * d if", "+ (4 * d if"),
    ),
    Mistake(
        "qkv-bias-ignored",
        "When `config.qkv_bias` is True, a term of 2 × D is missing from your count for each "
        "block. That setting gives a bias to each of three layers: `query`, `key` and `value`.",
        Edit(COUNT, "(3 * d if", "(d if"),
    ),
    Mistake(
        "qkv-wrong-axis",
        "You cut along a dimension that is not always the last. The three parts lie side by side "
        "in the last dimension, both in a weight, which has two dimensions, and in a bias, which "
        "has one. If you use `chunk` or `split`, it cuts dimension 0 unless you give it a `dim`, "
        "which may count from the end.",
        Edit("split_qkv", "dim=-1", "dim=0"),
        Edit("split_qkv", "dim=-1", "dim=1"),
        Edit("split_qkv", THIRDS, "return fused.chunk(3)"),
    ),
    Mistake(
        "qkv-interleaved",
        "You deal the columns out in turn, so that each part gets every third one. Each part "
        "should be D consecutive columns: first all of the query's, then the key's, and then the "
        "value's.",
        Edit("split_qkv", "fused.chunk(3, dim=-1)", "(fused[..., i::3] for i in range(3))"),
    ),
    Mistake(
        "qkv-order",
        "You return the three parts in the wrong order. The first third is the query, the second "
        "is the key, and the last is the value. Return them in that order.",
        *(
            Edit("split_qkv", "return q, k, v", f"return {o}")
            for o in ("k, q, v", "q, v, k", "v, k, q")
        ),
    ),
    Mistake(
        "qkv-piece-size",
        "You cut pieces that are each 3 columns wide, but you need three equal pieces. The number "
        "that `split` takes is the size of each piece, whereas `chunk` takes the number of pieces.",
        Edit("split_qkv", THIRDS, "return fused.split(3, dim=-1)"),
    ),
    Mistake(
        "qkv-piece-size",
        "Your first piece takes the whole tensor, as it does if you cut at GPT-2's own size of "
        "768. The function must work for any D. Make three equal pieces of whatever size `fused` "
        "has.",
        Edit("split_qkv", THIRDS, "return fused.split(768, dim=-1)"),
        Edit("split_qkv", "fused.chunk(3, dim=-1)", "fused.tensor_split([768, 1536], dim=-1)"),
    ),
    Mistake(
        "order-inverted",
        "You move old feature i to place `order[i]`, but the docstring asks for the opposite. "
        "Place i of the new stream should take old feature `order[i]`. Try your code on the "
        "docstring's example.",
        Edit("reorder_stream", "    reordered = {}", "    reordered, order = {}, order.argsort()"),
    ),
    Mistake(
        "square-weight-wrong-axis",
        "You reorder the rows of the weight of `attn.c_proj`. It is square, so that raises no "
        "error, but in the file its rows are its inputs, and those are the merged heads. Ask "
        "yourself which of its two dimensions runs over the residual stream.",
        Edit("reorder_stream", '"c_fc.weight")', '"c_fc.weight", "attn.c_proj.weight")'),
        Edit(
            "reorder_stream",
            "= tensor[..., order]",
            '= tensor[order][:, order] if "attn.c_proj.w" in name else tensor[..., order]',
        ),
    ),
    Mistake(
        "norms-not-reordered",
        "You leave the scale and shift of at least one norm in their old order. A mean and a "
        "variance do not depend on the order, but each feature has a scale and a shift of its "
        "own, which must move with it. Remember the final norm, `ln_f`, too.",
        Edit("reorder_stream", "elif name.endswith(", 'elif "ln_" in name or name.endswith('),
        Edit("reorder_stream", "elif name.endswith(", 'elif "ln_f" in name or name.endswith('),
    ),
    Mistake(
        "output-bias-not-reordered",
        "You leave the biases of the `c_proj` layers in their old order. Those layers add to the "
        "residual stream, so each number of their biases belongs to one of its features, and must "
        "move with it.",
        Edit("reorder_stream", '"c_fc.bias",', '"c_fc.bias", "c_proj.bias",'),
    ),
    Mistake(
        "positions-not-reordered",
        "You leave the position embeddings, `wpe.weight`, in their old order. They are added to "
        "the residual stream, just as the token embeddings are, so their features must move too.",
        Edit("reorder_stream", '"c_fc.bias",', '"c_fc.bias", "wpe.weight",'),
    ),
]

MEANINGS = [
    Meaning(
        r"KeyError: '((?:h\.|wte|wpe|ln_|lm_head|transformer|head).*)'",
        "no-such-tensor",
        r"You look up `\1`, but there is no entry with that name. Print the dictionary's keys, "
        "and compare your name with them, part by part.",
    ),
    Meaning(
        r"IndexError: index \d+ is out of range",
        "fixed-block-count",
        "You ask for a layer that is past the end of a stack of layers. A model may have any "
        "number of blocks, and they are numbered from 0. Take their number from the model itself, "
        "or loop over them directly.",
    ),
]

WEIGHT_TYING = "Weight tying: one matrix, used twice"
EVERY_POSITION = "A prediction at every position"
EMBEDDING_DROPOUT = "Dropout on the embeddings"
STACKING = "07: Stacking blocks"
TRANSPOSED_WEIGHTS = "The file's weights are transposed"
COPYING = "Copying numbers into a parameter"

PASSAGES: dict[str, str] = {
    "GPT": "From ids to logits",
    "count_parameters": "Counting the parameters",
    "split_qkv": "Three layers in one matrix",
    "load_linear": "Filling a linear layer",
    "load_block": "Filling a block",
    "load_gpt2_weights": "Filling the whole model",
    "reorder_stream": "Challenge: `reorder_stream` (optional, 25 minutes)",
    "head-counted-twice": WEIGHT_TYING,
    "returns-probabilities": EVERY_POSITION,
    "last-position-only": EVERY_POSITION,
    "final-norm-misplaced": "Why there is a final norm",
    "dropout-missing": EMBEDDING_DROPOUT,
    "dropout-misplaced": EMBEDDING_DROPOUT,
    "dropout-in-eval": "07: Test 1: is it repeatable?",
    "eps-not-passed": "07: One object for all the settings",
    "blocks-not-chained": STACKING,
    "block-repeated": STACKING,
    "weight-not-transposed": TRANSPOSED_WEIGHTS,
    "reshape-for-transpose": TRANSPOSED_WEIGHTS,
    "needs-no-grad": COPYING,
    "tensor-as-parameter": COPYING,
    "frozen-parameter": COPYING,
    "GPT head-not-tied": WEIGHT_TYING,
    "load_linear not-loaded": COPYING,
}
