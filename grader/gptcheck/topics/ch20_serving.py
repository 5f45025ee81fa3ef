"""Chapter 20: serving."""

import math
import sys
import traceback
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, rand, randint, randn, tensor

import gptref
from gptcheck.judging.calling import Watcher, run
from gptcheck.judging.cases import Call, Case, Trial, on_slices
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, Place, Reason, finding, point_to
from gptcheck.mistakes import Edit, Mistake
from gptcheck.tracebacks import is_learners, place_in
from gptref.challenges import ch20

INF = math.inf
LONG, ON_A_LONG_TEXT = 29, "on a longer text"


def quantize_rows() -> Iterator[Case]:
    def weight(rows: int, columns: int, limit: int) -> Tensor:
        """No number is near a tie, where two right ways of dividing could round apart."""
        codes = randint(1 - limit, limit, (rows, columns)) + 0.8 * rand(rows, columns) - 0.4
        codes[:, 0] = limit * (-1.0) ** torch.arange(rows)
        return codes * (0.5 + 3 * rand(rows, 1)) / limit

    yield Case(Call(tensor([[0.3, -1.27, 0.508], [25.4, 0.75, -3.13]])))
    yield Case(Call(weight(3, 5, 127)), "on a larger matrix")
    yield Case(Call(weight(4, 4, 7), 4), "with 4 bits")
    yield Case(Call(tensor([[0.0, 0.0], [2.0, -0.4]])), "on a row of zeros")
    yield Case(Call(tensor([[1.27e-8, -0.3e-8], [2.0, -0.4]])), "on a row of tiny weights")


def running_softmax() -> Iterator[Case]:
    def case(when: str, top: float, total: float, scores: list[float]) -> Case:
        return Case(Call(tensor([top]), tensor([total]), tensor(scores)), when, tolerance=1e-4)

    yield case("", 1.0, 1.5, [2.5, 0.5])
    yield case("when the top does not rise", 3.0, 1.5, [2.5, 0.5])
    yield case("on the first tile", -INF, 0.0, [-2.0, -0.5, -1.0])
    yield Case(Call(randn(2, 3, 1), 1 + rand(2, 3, 1), randn(2, 3, 4)), "with leading dimensions")
    yield case("when the whole tile is masked", 1.0, 1.5, [-INF, -INF])
    yield case("on large scores", 1000.0, 1.5, [1001.0, 999.0])
    yield case("on very negative scores", -1000.0, 1.5, [-999.0, -1001.0])


def tiled_attention() -> Iterator[Case]:
    def call(*leading: int, length: int, tile: int, size: float = 1) -> Call:
        q, k = (size * randn(*leading, length, 3) for _ in range(2))
        return Call(q, k, randn(*leading, length, 2), tile)

    rising = tensor([[1.0], [1.0], [2.0], [1.5]]), tensor([[0.5], [-1.0], [2.0], [1.0]])
    yield Case(Call(*rising, tensor([[1.0, 0.0], [2.0, 5.0], [-3.0, 1.0], [4.0, -2.0]]), 2))
    yield Case(call(length=4, tile=6), "when one tile holds every key")
    yield Case(call(length=7, tile=3), "when the last tile is shorter")
    yield Case(call(2, 4, length=5, tile=2), "with leading dimensions")
    yield Case(call(length=6, tile=2, size=15), "on large scores", tolerance=2e-3)
    opposed = Call(torch.full((3, 1), 20.0), tensor([[-10.0], [-10.1], [-9.9]]), randn(3, 2), 2)
    yield Case(opposed, "on very negative scores", tolerance=2e-3)
    yield Case(call(length=LONG, tile=8), ON_A_LONG_TEXT)
    yield on_slices(call(2, 4, length=5, tile=2))


class _Largest(Watcher):
    """Notes the largest tensor made, and where. A view holds no more than its source."""

    def __init__(self) -> None:
        super().__init__()
        self.size, self.shape, self.places = 0, tuple[int, ...](), tuple[Place, ...]()

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        made = func(*args, **(kwargs or {}))
        if isinstance(made, Tensor) and not self.finished:
            size = made.untyped_storage().nbytes() // made.element_size()
            if size > self.size:
                self.size, self.shape = size, tuple(made.shape)
                self.places = _learners_line()
        return made


def _learners_line() -> tuple[Place, ...]:
    for frame, line in traceback.walk_stack(sys._getframe()):
        if is_learners(frame.f_globals):
            return (place_in(frame.f_code, line),)
    return ()


def _stays_small(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if trial.case.when == ON_A_LONG_TEXT:
        with _Largest() as largest:
            run(exercise, trial.subject, trial.case)
        if largest.size >= LONG * LONG:
            fault = finding(
                "whole-matrix-made",
                f"Your output is right, but for {LONG} tokens you make a tensor of shape "
                f"{largest.shape}, which is the memory that tiles are meant to save.",
                "Make the scores, and their mask, for one tile of keys at a time.",
            )
            yield replace(fault, pointers=(point_to(largest.places, Reason.NAMED),))


def leftover_probs() -> Iterator[Case]:
    yield Case(Call(tensor([0.5, 0.3, 0.15, 0.05]), tensor([0.2, 0.2, 0.2, 0.4])))
    yield Case(Call(tensor([0.6, 0.4, 0.0]), tensor([0.0, 0.3, 0.7])), "with zeros")
    yield Case(Call(*(2 * randn(2, 9)).softmax(-1)), "on a larger vocabulary", tolerance=1e-3)


def _sum(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if abs((total := float(trial.actual.value.sum())) - 1) > 1e-3:
        text = f"Your probabilities sum to {total:.3g}. Divide them by their own sum."
        yield finding("leftover-not-normalised", text)


def verify_draft() -> Iterator[Case]:
    draft = tensor([[0.2, 0.5, 0.2, 0.1], [0.4, 0.1, 0.2, 0.3], [0.1, 0.15, 0.25, 0.5]])
    target = tensor(
        [
            [0.4, 0.3, 0.25, 0.05],
            [0.1, 0.2, 0.6, 0.1],
            [0.3, 0.25, 0.35, 0.1],
            [0.7, 0.1, 0.15, 0.05],
        ]
    )
    for tokens, chances, when in [
        ([1, 0, 3], [0.55, 0.3, 0.1], ""),  # Accepted with probability 0.6, 0.25 and 0.2.
        ([1, 0, 3], [0.7, 0.1, 0.1], "when the first token is rejected"),
        ([1, 0, 3], [0.1, 0.2, 0.9], "when the last token is rejected"),
        ([1, 0, 3], [0.5, 0.2, 0.15], "when every token is accepted"),
        ([0, 1, 2], [0.99, 0.95, 0.9], "when the target model gives every token more probability"),
    ]:
        yield Case(Call(tensor(tokens), draft, target, tensor(chances)), when)
    one = Call(tensor([3]), draft[:1], target[:2], tensor([0.6]))
    yield Case(one, "with a draft of one token")
    never = tensor([[0.5, 0.3, 0.2, 0.0], [0.25, 0.25, 0.25, 0.25]])
    yield Case(
        Call(tensor([3]), draft[:1], never, tensor([0.0])),
        "when the target model gives the token probability 0",
    )


def join_attention() -> Iterator[Case]:
    yield Case(Call(tensor([[[1.0, 2.0]], [[5.0, -2.0]]]), tensor([[0.5], [2.0]])))
    yield Case(Call(randn(3, 4, 5), 2 * randn(3, 4)), "with more parts and queries")
    extreme = tensor([[1000.0, -1000.0], [999.0, -998.0]])
    yield Case(Call(randn(2, 2, 3), extreme), "on extreme totals", tolerance=1e-3)


EXERCISES = [
    Exercise(
        gptref.quantize_rows,
        quantize_rows,
        gradients=False,
        results=("codes", "scales"),
        styles=(Edit("quantize_rows", ".to(", ".clamp(-limit, limit).to("),),
    ),
    Exercise(gptref.running_softmax, running_softmax, gradients=False, results=("top", "total")),
    Exercise(
        gptref.tiled_attention,
        tiled_attention,
        frozenset({"scaled_dot_product_attention"}),
        gradients=False,
        own_rules=_stays_small,
        own_mistakes_only=True,
    ),
    Exercise(gptref.leftover_probs, leftover_probs, gradients=False, invariants=_sum),
    Exercise(
        gptref.verify_draft,
        verify_draft,
        gradients=False,
        results=("the number accepted", "the next probabilities"),
    ),
]
CHALLENGE = Exercise(ch20.join_attention, join_attention, gradients=False)

ROWS, RUNNING, TILED = "quantize_rows", "running_softmax", "tiled_attention"
LEFTOVER, VERIFY, JOIN = "leftover_probs", "verify_draft", "join_attention"
FURTHEST = "weight.abs().amax(dim=-1, keepdim=True)"
SCALES = "torch.where(furthest > 0, furthest / limit, 1.0)"
NEW_TOP = "torch.maximum(top, scores.amax(dim=-1, keepdim=True))"
RESCALE, FUTURE = "torch.exp(top - new_top)", "positions[here] > positions.unsqueeze(1)"
MISSING = "(target - draft).clamp(min=0)"
RATIO, REFUSAL = "target[i, token] / draft[i, token]", "i, leftover_probs(target[i], draft[i])"

MISTAKES = [
    Mistake(
        "codes-truncated",
        "You cut the fractions off, which moves every weight towards zero. Round to the nearest "
        "whole number before you convert.",
        Edit(ROWS, ".round()", ""),
        Edit(ROWS, ".round()", ".floor()"),
        Edit(ROWS, ".round()", ".add(0.5)"),
    ),
    Mistake(
        "one-scale-for-all",
        "Your scale is shared by the whole matrix, or by a column. Each row needs its own, or one "
        "outlier would coarsen them all.",
        Edit(ROWS, FURTHEST, "weight.abs().max().expand(len(weight), 1)"),
        Edit(ROWS, FURTHEST, "weight.abs().max()"),
        Edit(ROWS, "dim=-1", "dim=0"),
    ),
    Mistake(
        "scale-ignores-negatives",
        "Your scale comes from a row's highest weight. The weight furthest from zero may be "
        "negative, and then its code does not fit. Drop the signs before you take the maximum.",
        Edit(ROWS, ".abs()", ""),
        Edit(ROWS, FURTHEST, "weight.amax(dim=-1, keepdim=True).abs()"),
    ),
    Mistake(
        "code-limit",
        "Your largest code is not 2 ** (bits - 1) - 1. With 8 bits it must be 127, because an int8 "
        "cannot hold 128.",
        Edit(ROWS, "limit = 2 ** (bits - 1) - 1\n", "limit = 2 ** (bits - 1)\n"),
        Edit(ROWS, "limit = 2 ** (bits - 1) - 1\n", "limit = 2**bits - 1\n"),
    ),
    Mistake(
        "bits-ignored",
        "Your codes run to 127, whatever `bits` is. Work the limit out from `bits`.",
        Edit(ROWS, "limit = 2 ** (bits - 1) - 1\n", "limit = 127\n"),
    ),
    Mistake(
        "scale-inverted",
        "Your codes times your scales do not give the weights back. A row's scale is the distance "
        "from zero of its furthest weight, divided by the limit.",
        Edit(ROWS, "int8), scales", "int8), 1 / scales"),
        Edit(ROWS, "int8), scales", "int8), scales * limit"),
    ),
    Mistake(
        "zero-row",
        "A row of zeros must get the scale 1, and no other row may be affected. Yours divides 0 by "
        "0, or gets another scale.",
        Edit(ROWS, SCALES, "furthest / limit"),
        Edit(ROWS, SCALES, "torch.where(furthest > 0, furthest, 1.0) / limit"),
    ),
    Mistake(
        "old-sum-not-rescaled",
        "What you have summed so far was measured from the old top. When the top rises, it must "
        "shrink by exp(old top - new top), and yours does not.",
        Edit(RUNNING, f"total * {RESCALE}", "total"),
        Edit(RUNNING, RESCALE, "torch.exp(new_top - top)"),
        Edit(TILED, f"mixed * {RESCALE}", "mixed"),
    ),
    Mistake(
        "top-not-carried",
        "The new top is not carried on to the next tile, so each tile wipes out those before it. "
        "At the end of each turn of the loop, the new top must replace the old one.",
        Edit(TILED, "top = new_top", "top = top"),
    ),
    Mistake(
        "top-starts-at-zero",
        "Your top starts at 0, so the exponentials of scores far below 0 all underflow to 0. Start "
        "it at -inf.",
        Edit(TILED, "torch.full_like(q[..., :1], -math.inf)", "torch.zeros_like(q[..., :1])"),
    ),
    Mistake(
        "values-width",
        "Your running sum of values has the shape of q. It must have the shape of v, because dv "
        "may differ from dk.",
        Edit(TILED, "zeros_like(v)", "zeros_like(q)"),
    ),
    Mistake(
        "last-tile-shorter",
        "Your code expects every tile to hold `tile` keys, but the last one may hold fewer. Take "
        "the keys' positions with the same slice as the keys.",
        Edit(TILED, "positions[here]", "torch.arange(start, start + tile)"),
    ),
    Mistake(
        "top-forgets",
        "Your top comes from this tile alone, or is shared by all the rows. It must be each row's "
        "largest score so far, so compare the tile's largest score with the old top.",
        Edit(RUNNING, NEW_TOP, "scores.amax(dim=-1, keepdim=True)"),
        Edit(RUNNING, "scores.amax(dim=-1, keepdim=True)", "scores.max()"),
    ),
    Mistake(
        "tile-measured-from-wrong-top",
        "The new tile's exponentials are not measured from the new top, so they do not fit with "
        "what you have summed so far.",
        Edit(RUNNING, "scores - new_top", "scores - top"),
        Edit(RUNNING, "scores - new_top", "scores - scores.amax(dim=-1, keepdim=True)"),
        Edit(RUNNING, "scores - new_top", "scores"),
        Edit(TILED, "torch.exp(scores - new_top)", "torch.exp(scores)"),
        Edit(TILED, "torch.exp(scores - new_top)", "scores.softmax(dim=-1)"),
        Edit(TILED, "torch.exp(scores - new_top)", "scores.softmax(dim=-1).nan_to_num()"),
    ),
    Mistake(
        "masked-tile-nan",
        "You subtract the tile's own largest score. In a row that is all masked, that gives -inf "
        "minus -inf, which is nan. Subtract the new top instead.",
        Edit(RUNNING, "scores - new_top", "scores - (m := scores.amax(-1, True)) + (m - new_top)"),
    ),
    Mistake(
        "softmax-unstable",
        "You take exp of a score or a top by itself, which overflows or rounds to 0. Subtract "
        "first, and then take exp.",
        Edit(RUNNING, RESCALE, "top.exp() / new_top.exp()"),
    ),
    Mistake(
        "tiles-not-normalised",
        "The sum of the weighted values must be divided by the total just once, after the last "
        "tile. You divide at another time, or never.",
        Edit(TILED, "mixed / total", "mixed"),
        Edit(
            TILED,
            "top = new_top",
            "top, mixed = new_top, mixed / total",
            "return mixed / total",
            "return mixed",
        ),
    ),
    Mistake(
        "tile-mask",
        "A tile's mask is wrong or missing. A query may attend to the keys up to and including "
        "itself, and a key's position is counted from the start of the text, not of its tile.",
        Edit(TILED, FUTURE, "positions[here] < 0"),
        Edit(TILED, "positions[here] >", "positions[here] - start >"),
        Edit(TILED, "positions[here] >", "positions[here] >="),
        Edit(TILED, "positions[here] >", "positions[here] <="),
        Edit(TILED, "1), -math.inf)", "1), 0)"),
    ),
    Mistake(
        "scale-missing",
        "Your scores are not divided by sqrt(dk). Use `attention_scores`, which does that.",
        Edit(TILED, "attention_scores(q, k[..., here, :])", "q @ k[..., here, :].mT"),
        Edit(
            TILED,
            "attention_scores(q, k[..., here, :])",
            "q @ k[..., here, :].mT / v.shape[-1] ** 0.5",
        ),
    ),
    Mistake(
        "last-tile-dropped",
        "You leave out the keys after the last whole tile. They make one more, shorter tile.",
        Edit(TILED, "range(0, len(positions), tile)", "range(0, len(positions) - tile + 1, tile)"),
        Edit(
            TILED,
            "range(0, len(positions), tile)",
            "range(0, max(1, len(positions) - tile + 1), tile)",
        ),
    ),
    Mistake(
        "leftover-is-target",
        "You draw from the target again. But accepted drafts have supplied part of each token's "
        "probability already, so only what is still missing may be added.",
        Edit(LEFTOVER, MISSING, "target"),
        Edit(LEFTOVER, MISSING, "target * (target > draft)"),
        Edit(VERIFY, "leftover_probs(target[i], draft[i])", "target[i]"),
    ),
    Mistake(
        "leftover-wrong-side",
        "You give probability to tokens that the draft model proposes too often. Only those that "
        "it proposes too rarely are still missing some.",
        Edit(LEFTOVER, "target - draft", "draft - target"),
        Edit(LEFTOVER, ".clamp(min=0)", ".abs()"),
    ),
    Mistake(
        "leftover-not-normalised",
        "The missing amounts must be divided by their sum, so that they add up to 1. A softmax "
        "will not do, because it gives a share to the tokens that must get none.",
        Edit(LEFTOVER, "missing / missing.sum()", "missing"),
        Edit(LEFTOVER, "missing / missing.sum()", "missing.softmax(dim=-1)"),
    ),
    Mistake(
        "accept-rule",
        "Your accept rule is wrong. A token is accepted if its chance is below p / q, where p is "
        "the target model's probability for it, and q is the draft model's.",
        Edit(VERIFY, RATIO, "draft[i, token] / target[i, token]"),
        Edit(VERIFY, RATIO, "target[i, token]"),
        Edit(VERIFY, ">=", "<"),
        Edit(VERIFY, f"chances[i] >= {RATIO}", "target[i, token] < draft[i, token]"),
        Edit(VERIFY, f"chances[i] >= {RATIO}", "target[i].argmax() != token"),
    ),
    Mistake(
        "draft-goes-on",
        "You go on past a rejected token. The tokens after it were drafted to follow it, so they "
        "must be dropped too.",
        Edit(
            VERIFY,
            f"return {REFUSAL}",
            "n = int((chances < (target[:-1] / draft).gather(1, tokens[:, None])[:, 0]).sum()); "
            "return n, leftover_probs(target[n], draft[n])",
        ),
    ),
    Mistake(
        "draft-off-by-one",
        "A count or a row is off by one. If token i is rejected, i tokens are accepted, and row i "
        "gives its replacement. If none is rejected, the next token comes from the target's last "
        "row.",
        Edit(VERIFY, "return i,", "return i + 1,"),
        Edit(VERIFY, "target[-1]", "target[-2]"),
        Edit(VERIFY, "target[i, token]", "target[i + 1, token]"),
        Edit(VERIFY, "(target[i], ", "(target[i + 1], "),
        Edit(VERIFY, "return len(tokens)", "return len(tokens) - 1"),
    ),
    Mistake(
        "shares-weigh-the-same",
        "Each part's output must count in proportion to that part's total, and yours do not. The "
        "total is the exponential of the number in `log_totals`.",
        Edit(JOIN, "log_totals.softmax(dim=0)", "log_totals.new_ones(1) / len(outputs)"),
        Edit(JOIN, "log_totals.softmax(dim=0)", "log_totals / log_totals.sum(dim=0)"),
    ),
    Mistake(
        "softmax-unstable",
        "You take exp of `log_totals` itself, which overflows or underflows. A softmax gives the "
        "same shares, and is stable.",
        Edit(JOIN, "log_totals.softmax(dim=0)", "log_totals.exp() / log_totals.exp().sum(dim=0)"),
    ),
    Mistake(
        "wrong-axis",
        "Your shares add up to 1 over the queries. For each query, they must add up to 1 over the "
        "P parts, which are dimension 0.",
        Edit(JOIN, "softmax(dim=0)", "softmax(dim=-1)"),
    ),
]
