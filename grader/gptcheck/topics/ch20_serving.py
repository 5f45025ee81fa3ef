"""Chapter 20: serving."""

import math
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
from gptcheck.tracebacks import running_line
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
                self.places = running_line()
        return made


def _stays_small(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if trial.case.when == ON_A_LONG_TEXT:
        with _Largest() as largest:
            run(exercise, trial.subject, trial.case)
        if largest.size >= LONG * LONG:
            fault = finding(
                "whole-matrix-made",
                f"Your output is right, but for {LONG} tokens you make a tensor of shape "
                f"{largest.shape}. That is as large as the whole (T, T) matrix of scores, so the "
                "tiles save no memory.",
                "Make the scores and their mask for just one tile of keys at a time.",
            )
            yield replace(fault, pointers=(point_to(largest.places, Reason.NAMED),))


def leftover_probs() -> Iterator[Case]:
    yield Case(Call(tensor([0.5, 0.3, 0.15, 0.05]), tensor([0.2, 0.2, 0.2, 0.4])))
    yield Case(Call(tensor([0.6, 0.4, 0.0]), tensor([0.0, 0.3, 0.7])), "with zeros")
    yield Case(Call(*(2 * randn(2, 9)).softmax(-1)), "on a larger vocabulary", tolerance=1e-3)


def _sum(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if abs((total := float(trial.actual.value.sum())) - 1) > 1e-3:
        text = (
            f"Your result adds up to {total:.3g}. A replacement token will be drawn from it, so "
            "it must be a set of probabilities that add up to 1. Check what you divide by."
        )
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
        "Your codes are not rounded to the nearest whole number. Converting to int8 does not "
        "round: it drops whatever follows the decimal point. Check that you round before you "
        "convert, in a way that is right for negative numbers too.",
        Edit(ROWS, ".round()", ""),
        Edit(ROWS, ".round()", ".floor()"),
        Edit(ROWS, ".round()", ".add(0.5)"),
    ),
    Mistake(
        "one-scale-for-all",
        "You use one scale for the whole matrix, or one for each column. Each row needs a scale "
        "of its own, so that an outlier coarsens only its own row. Check along which dimension "
        "you look for the weight that is furthest from zero.",
        Edit(ROWS, FURTHEST, "weight.abs().max().expand(len(weight), 1)"),
        Edit(ROWS, FURTHEST, "weight.abs().max()"),
        Edit(ROWS, "dim=-1", "dim=0"),
    ),
    Mistake(
        "scale-ignores-negatives",
        "Your scale comes from the highest weight, with its sign taken into account. The weight "
        "that is furthest from zero may be a negative one, and then its code does not fit. "
        "Compare the weights without their signs when you look for it.",
        Edit(ROWS, ".abs()", ""),
        Edit(ROWS, FURTHEST, "weight.amax(dim=-1, keepdim=True).abs()"),
    ),
    Mistake(
        "code-limit",
        "Your limit, the largest code, is too high, so the codes do not fit in `bits` bits. An "
        "int8 holds nothing above 127, and a larger number silently turns into a wrong one. "
        "Compare your limit with the one in the docstring.",
        Edit(ROWS, "limit = 2 ** (bits - 1) - 1\n", "limit = 2 ** (bits - 1)\n"),
        Edit(ROWS, "limit = 2 ** (bits - 1) - 1\n", "limit = 2**bits - 1\n"),
    ),
    Mistake(
        "bits-ignored",
        "Your limit, the largest code, is always 127, which is right only for 8 bits. With fewer "
        "bits there are fewer codes, so work the limit out from the argument `bits`.",
        Edit(ROWS, "limit = 2 ** (bits - 1) - 1\n", "limit = 127\n"),
    ),
    Mistake(
        "scale-inverted",
        "Multiplying your codes by the scales that you return does not give the weights back. A "
        "row's scale is the size of one unit of its codes. Try the docstring's example, and see "
        "what you would have to multiply the code -127 by to get -1.27.",
        Edit(ROWS, "int8), scales", "int8), 1 / scales"),
        Edit(ROWS, "int8), scales", "int8), scales * limit"),
    ),
    Mistake(
        "zero-row",
        "A row of zeros does not get the scale 1 from your code. The docstring asks for that, "
        "because the usual formula would give it the scale 0, and dividing by that gives `nan`. "
        "Check that you handle this case, and that it is the finished scale that becomes 1.",
        Edit(ROWS, SCALES, "furthest / limit"),
        Edit(ROWS, SCALES, "torch.where(furthest > 0, furthest, 1.0) / limit"),
    ),
    Mistake(
        "old-sum-not-rescaled",
        "Your old total is not corrected when the top rises. Its exponentials were measured from "
        "the old top, so ask yourself how each of them changes when a higher top is subtracted "
        "from its score. If you do apply a factor, check that you have not overwritten the old "
        "top before you use it.",
        Edit(RUNNING, f"total * {RESCALE}", "total"),
    ),
    Mistake(
        "old-sum-not-rescaled",
        "Your correction factor makes the old total larger when the top rises. A higher top is "
        "subtracted from every old score, so the old total should get smaller. Check which way "
        "round your factor compares the two tops.",
        Edit(RUNNING, RESCALE, "torch.exp(new_top - top)"),
    ),
    Mistake(
        "old-sum-not-rescaled",
        "Your running sum of values is not corrected when the top rises, so the earlier tiles "
        "count for too much. It is made of the same exponentials as the total, and needs the same "
        "correction. If you do apply a factor, check that it still has the top from before this "
        "tile to work with.",
        Edit(TILED, f"mixed * {RESCALE}", "mixed"),
    ),
    Mistake(
        "top-not-carried",
        "Each tile wipes out the tiles before it. That happens if every tile starts again from "
        "the first top, -inf, or if the running sums are replaced or reset inside the loop. Check "
        "that the top and the sums from one turn of your loop are the ones that the next turn "
        "starts from.",
        Edit(TILED, "top = new_top", "top = top"),
    ),
    Mistake(
        "top-starts-at-zero",
        "Your code fails when all the scores are far below 0. That happens if the top starts at "
        "0, or if hidden scores count as 0 when you find it: the real scores never beat that top, "
        "so their exponentials all underflow to 0. The top must start at a value that any real "
        "score will beat.",
        Edit(TILED, "torch.full_like(q[..., :1], -math.inf)", "torch.zeros_like(q[..., :1])"),
    ),
    Mistake(
        "values-width",
        "Your running sum of values has as many features as a query. It adds up values, which may "
        "have a different number of features from the queries and keys. Check which tensor you "
        "take its shape from.",
        Edit(TILED, "zeros_like(v)", "zeros_like(q)"),
    ),
    Mistake(
        "last-tile-shorter",
        "Your code expects every tile to hold `tile` keys, but the last tile may hold fewer. A "
        "slice stops at the end of a tensor, while `torch.arange` does not. Check that your mask "
        "has just as many columns as this tile has keys.",
        Edit(TILED, "positions[here]", "torch.arange(start, start + tile)"),
    ),
    Mistake(
        "top-forgets",
        "Your new top is the highest score of this tile alone. It must be the highest score so "
        "far, and that may have come in an earlier tile. Take the old `top` into account too.",
        Edit(RUNNING, NEW_TOP, "scores.amax(dim=-1, keepdim=True)"),
    ),
    Mistake(
        "top-forgets",
        "Your new top uses the highest score of the whole tensor, so the rows affect one another. "
        "Each row belongs to a different query, and needs its own top. With no `dim`, `max` and "
        "`amax` look at every number in a tensor.",
        Edit(RUNNING, "scores.amax(dim=-1, keepdim=True)", "scores.max()"),
    ),
    Mistake(
        "tile-measured-from-wrong-top",
        "The exponentials of the new tile are not measured from the new top, so they cannot be "
        "added to the corrected sum of the earlier tiles. Every term of a running sum must have "
        "the same top subtracted from its score. Check what you subtract from this tile's scores.",
        Edit(RUNNING, "scores - new_top", "scores - top"),
        Edit(RUNNING, "scores - new_top", "scores - scores.amax(dim=-1, keepdim=True)"),
        Edit(RUNNING, "scores - new_top", "scores"),
        Edit(TILED, "torch.exp(scores - new_top)", "torch.exp(scores)"),
    ),
    Mistake(
        "tile-measured-from-wrong-top",
        "You weight each tile's values by a softmax over that tile alone. That makes every tile's "
        "weights add up to 1, however low its scores are. Weight the values by the same "
        "exponentials that go into the running total, and leave the division until the end.",
        Edit(TILED, "torch.exp(scores - new_top)", "scores.softmax(dim=-1)"),
        Edit(TILED, "torch.exp(scores - new_top)", "scores.softmax(dim=-1).nan_to_num()"),
    ),
    Mistake(
        "masked-tile-nan",
        "You get `nan` when a row's whole tile is masked. That tile's highest score is -inf, and "
        "if you subtract it from a score of -inf, you get `nan`. Ask yourself which top is always "
        "a real number, even for such a tile.",
        Edit(RUNNING, "scores - new_top", "scores - (m := scores.amax(-1, True)) + (m - new_top)"),
    ),
    Mistake(
        "softmax-unstable",
        "Your code is not numerically stable on scores far from 0. If you take the exponential of "
        "a number such as 1000, it overflows, and that of -1000 underflows to 0, before any "
        "division can bring it back. Check that you take exponentials only of differences, and "
        "never of a score or a top by itself.",
        Edit(RUNNING, RESCALE, "top.exp() / new_top.exp()"),
    ),
    Mistake(
        "tiles-not-normalised",
        "You return the running sum of values without dividing it by the total. The exponentials "
        "in that sum do not add up to 1, so it is not yet a weighted average of the values.",
        Edit(TILED, "mixed / total", "mixed"),
    ),
    Mistake(
        "tiles-not-normalised",
        "You divide the running sum of values by the total after every tile, so the earlier tiles "
        "are divided again and again. The total is complete only after the last tile, so divide "
        "just once, after the loop.",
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
        "No causal mask takes effect in your attention, so each query also sees the later tokens. "
        "Hide the keys that come after each query, in every tile. Note that `masked_fill` returns "
        "a new tensor, which you must keep.",
        Edit(TILED, FUTURE, "positions[here] < 0"),
    ),
    Mistake(
        "tile-mask",
        "Your mask counts each key's position from the start of its tile, so it is right only for "
        "the first tile. The queries' positions count from the start of the text, and the keys' "
        "positions must do so too.",
        Edit(TILED, "positions[here] >", "positions[here] - start >"),
    ),
    Mistake(
        "tile-mask",
        "Your mask hides keys that a query should see, and leaves a query with no key at all, "
        "which gives `nan`. A query may attend to its own key and to all the earlier ones. Check "
        "how you choose the keys to hide. If you use `masked_fill`, it hides the places that are "
        "True.",
        Edit(TILED, "positions[here] >", "positions[here] >="),
        Edit(TILED, "positions[here] >", "positions[here] <="),
    ),
    Mistake(
        "tile-mask",
        "Your hidden scores count as 0, as happens if you fill them with 0 or multiply the scores "
        "by the mask. The exponential of 0 is 1, so those keys still get some weight. A hidden "
        "score needs a value whose exponential is 0.",
        Edit(TILED, "1), -math.inf)", "1), 0)"),
    ),
    Mistake(
        "scale-missing",
        "Your scores are not divided by the square root of dk, the number of features in a query "
        "or a key. Tiled attention must use the same scaled scores as ordinary attention. Your "
        "`attention_scores` computes them.",
        Edit(TILED, "attention_scores(q, k[..., here, :])", "q @ k[..., here, :].mT"),
        Edit(
            TILED,
            "attention_scores(q, k[..., here, :])",
            "q @ k[..., here, :].mT / v.shape[-1] ** 0.5",
        ),
    ),
    Mistake(
        "last-tile-dropped",
        "You leave out the keys that come after the last full tile. When T is not a multiple of "
        "`tile`, those keys make one more, shorter tile. Check which tile is your last.",
        Edit(TILED, "range(0, len(positions), tile)", "range(0, len(positions) - tile + 1, tile)"),
        Edit(
            TILED,
            "range(0, len(positions), tile)",
            "range(0, max(1, len(positions) - tile + 1), tile)",
        ),
    ),
    Mistake(
        "leftover-is-target",
        "You draw the replacement in proportion to the target model's own probabilities. But the "
        "accepted drafts have already supplied part of each token's probability, so some tokens "
        "would come out too often. The replacement must come from the leftover probabilities, "
        "which supply only what is still missing.",
        Edit(LEFTOVER, MISSING, "target"),
        Edit(LEFTOVER, MISSING, "target * (target > draft)"),
        Edit(VERIFY, "leftover_probs(target[i], draft[i])", "target[i]"),
    ),
    Mistake(
        "leftover-wrong-side",
        "You give leftover probability to tokens that the draft model already proposes more often "
        "than the target wants. Those tokens have had their full share, and must get 0. Ask "
        "yourself which tokens are still missing some probability, and check the sign of your "
        "difference for them.",
        Edit(LEFTOVER, "target - draft", "draft - target"),
        Edit(LEFTOVER, ".clamp(min=0)", ".abs()"),
    ),
    Mistake(
        "leftover-not-normalised",
        "Your amounts of probability are not scaled to add up to 1. A replacement token will be "
        "drawn from your result, so it must add up to 1, with the proportions of the amounts that "
        "are missing.",
        Edit(LEFTOVER, "missing / missing.sum()", "missing"),
    ),
    Mistake(
        "leftover-not-normalised",
        "You use a softmax to make the missing amounts add up to 1. The exponential of 0 is 1, so "
        "that gives a share to the tokens that must get none. The amounts are not logits, and "
        "they must keep their proportions.",
        Edit(LEFTOVER, "missing / missing.sum()", "missing.softmax(dim=-1)"),
    ),
    Mistake(
        "accept-rule",
        "Your code accepts or rejects the wrong tokens. The accept rule compares a token's chance "
        "with a ratio of the two models' probabilities for that token. Check that you use all "
        "three numbers, and which way round your ratio and your comparison are. A token that the "
        "target finds at least as likely as the draft model does must always be accepted.",
        Edit(VERIFY, RATIO, "draft[i, token] / target[i, token]"),
        Edit(VERIFY, RATIO, "target[i, token]"),
        Edit(VERIFY, ">=", "<"),
        Edit(VERIFY, f"chances[i] >= {RATIO}", "target[i, token] < draft[i, token]"),
        Edit(VERIFY, f"chances[i] >= {RATIO}", "target[i].argmax() != token"),
    ),
    Mistake(
        "draft-goes-on",
        "You count tokens that pass the test even when they come after a rejected token. They "
        "were drafted to follow the rejected token, so they must be dropped with it. Stop at the "
        "first rejection.",
        Edit(
            VERIFY,
            f"return {REFUSAL}",
            "n = int((chances < (target[:-1] / draft).gather(1, tokens[:, None])[:, 0]).sum()); "
            "return n, leftover_probs(target[n], draft[n])",
        ),
    ),
    Mistake(
        "draft-off-by-one",
        "When a token is rejected, your count of accepted tokens is one too high. The rejected "
        "token itself does not count. Ask yourself what the count should be when the very first "
        "token is rejected.",
        Edit(VERIFY, "return i,", "return i + 1,"),
    ),
    Mistake(
        "draft-off-by-one",
        "When every token is accepted, you return the probabilities for the position of the last "
        "drafted token. The next token comes after the whole draft. The docstring says which row "
        "of `target` is for that token.",
        Edit(VERIFY, "target[-1]", "target[-2]"),
    ),
    Mistake(
        "draft-off-by-one",
        "You judge each drafted token by the target's probabilities for the next position. Row i "
        "of `target` and row i of `draft` are for the same position, that of token i, so neither "
        "needs to be shifted.",
        Edit(VERIFY, "target[i, token]", "target[i + 1, token]"),
    ),
    Mistake(
        "draft-off-by-one",
        "After a rejection, you compute the leftover probabilities from the next row of `target`. "
        "The replacement takes the rejected token's place, so both models' rows must be those of "
        "that same position.",
        Edit(VERIFY, "(target[i], ", "(target[i + 1], "),
    ),
    Mistake(
        "draft-off-by-one",
        "When every token is accepted, your count is one too low. If you return a loop's index, "
        "remember that after a loop over K tokens it is K - 1, which is not the number of tokens.",
        Edit(VERIFY, "return len(tokens)", "return len(tokens) - 1"),
    ),
    Mistake(
        "shares-weigh-the-same",
        "You take the plain average of the parts' outputs. Each output was divided by its own "
        "part's total, so it must count in proportion to that total. Use `log_totals` to work out "
        "each part's share.",
        Edit(JOIN, "log_totals.softmax(dim=0)", "log_totals.new_ones(1) / len(outputs)"),
    ),
    Mistake(
        "shares-weigh-the-same",
        "You weight each part's output by the number in `log_totals`, which is only the logarithm "
        "of its total. Each output must count in proportion to the total itself.",
        Edit(JOIN, "log_totals.softmax(dim=0)", "log_totals / log_totals.sum(dim=0)"),
    ),
    Mistake(
        "softmax-unstable",
        "Your code is not numerically stable on extreme totals. If you take the exponential of a "
        "number such as 1000, it overflows, and that of -1000 underflows to 0. Which function do "
        "you know that turns numbers into shares in a numerically stable way?",
        Edit(JOIN, "log_totals.softmax(dim=0)", "log_totals.exp() / log_totals.exp().sum(dim=0)"),
    ),
    Mistake(
        "wrong-axis",
        "Your shares add up to 1 over the queries. Each query is joined separately, so its shares "
        "must add up to 1 over the P parts. Check which dimension of `log_totals` holds the "
        "parts.",
        Edit(JOIN, "softmax(dim=0)", "softmax(dim=-1)"),
    ),
]

CODES = "Codes and a scale"
ROW_SCALES = "A scale for each row"
ONLINE_SOFTMAX = "A running top and a running total"
VALUES = "The values, in the same sweep"
ACCEPT_RULE = "The accept rule"

PASSAGES: dict[str, str] = {
    "quantize_rows": CODES,
    "running_softmax": ONLINE_SOFTMAX,
    "tiled_attention": "All the queries at once",
    "leftover_probs": ACCEPT_RULE,
    "verify_draft": "Checking a whole draft",
    "join_attention": "Challenge: `join_attention` (optional, 20 minutes)",
    "one-scale-for-all": ROW_SCALES,
    "zero-row": ROW_SCALES,
    "top-not-carried": ONLINE_SOFTMAX,
    "top-starts-at-zero": ONLINE_SOFTMAX,
    "tiled_attention old-sum-not-rescaled": VALUES,
    "tiled_attention tile-measured-from-wrong-top": VALUES,
    "tiles-not-normalised": VALUES,
    "tiled_attention scale-missing": "05: Why we divide by the square root",
    "leftover-is-target": ACCEPT_RULE,
}
