"""Chapter 09: generation and sampling."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case, Trial, large_case
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.judging.limits import Endless
from gptcheck.mistakes import Edit, Meaning, Mistake
from gptcheck.topics.ch05_attention import sums_to_one
from gptref.challenges import ch09

VOCABULARY = 13
# How far a share of the draws may be from its probability, in standard errors. A right answer is
# further away in fewer than one check in a million.
MAX_SHARE_ERROR = 5.5


class ToyModel(nn.Module):
    """A language model whose choice depends on every token that it is fed, and on their order."""

    logits: Tensor

    def __init__(self, context_length: int) -> None:
        super().__init__()
        self.limit = context_length
        self.calls = 0
        # Close logits, so that sampling seldom picks what argmax does.
        self.register_buffer("logits", 0.1 * torch.rand(101, VOCABULARY).argsort(dim=-1))
        self.eval()

    def __repr__(self) -> str:
        return "model"

    def forward(self, ids: Tensor) -> Tensor:
        self.calls += 1
        if self.calls > 200:
            raise Endless
        if not isinstance(ids, Tensor) or ids.dim() != 2 or ids.is_floating_point():
            raise TypeError("the model takes a tensor of whole-number ids, of shape (1, T)")
        if ids.shape[1] > self.limit:
            raise IndexError(f"{ids.shape[1]} tokens do not fit a context of {self.limit}")
        places = torch.arange(1, ids.shape[1] + 1)
        return self.logits[((ids + 1) * places**2).cumsum(dim=1) % 101]


def _story(suits: Callable[[list[int], list[int]], bool]) -> tuple[ToyModel, Tensor, list[int]]:
    """A model, a prompt of 3 and its greedy continuation of 6, drawn until they suit."""
    while True:
        model, prompt = ToyModel(16), randint(VOCABULARY, (1, 3))
        new = gptref.generate_greedy(model, prompt, 6, 16)[0, 3:].tolist()
        model.calls = 0
        if suits(prompt[0].tolist(), new):
            return model, prompt, new


def generate_greedy() -> Iterator[Case]:
    model, prompt, new = _story(lambda old, new: len({*old, *new[:4]}) == 7 and 0 not in new[:3])
    yield Case(Call(model, prompt, 4, 16))
    yield Case(Call(model, prompt, 0, 16), "when max_new_tokens is 0")
    yield Case(Call(ToyModel(4), prompt, 8, 4), "once the text is longer than the context length")
    long_prompt = randint(VOCABULARY, (1, 7))
    yield Case(
        Call(ToyModel(4), long_prompt, 5, 4), "when the prompt is longer than the context length"
    )
    yield Case(Call(model, prompt, 6, 16, eos_id=new[2]), "when eos_id is generated")
    yield Case(Call(model, prompt, 4, 16, eos_id=int(prompt[0, -1])), "when the prompt has eos_id")
    model, prompt, new = _story(lambda old, new: 0 in new[1:5] and 0 not in [*old, new[0]])
    yield Case(Call(model, prompt, 6, 16, eos_id=0), "when eos_id is 0")
    yield Case(Call(model, prompt, 6, 16), "when token 0 is generated and there is no eos_id")


def _distinct_logits(*shape: int) -> Tensor:
    return 0.45 * torch.rand(shape).argsort(dim=-1) + 0.3 * torch.rand(shape) - 2


def top_k_filter() -> Iterator[Case]:
    yield Case(Call(tensor([1.0, 4.0, -2.0, 3.0]), 2))
    yield Case(Call(_distinct_logits(2, 5) + tensor([[0.0], [-9.0]]), 3), "with several rows")
    yield Case(Call(_distinct_logits(2, 3, 7), 4), "with three dimensions")
    yield Case(Call(_distinct_logits(5), 1), "when k is 1")
    yield Case(Call(_distinct_logits(2, 5), 5), "when k is V")
    yield Case(Call(_distinct_logits(2, 5), 9), "when k is more than V")


def _clear_of(p: float, *shape: int, before: Callable[[Tensor], Tensor] = lambda x: x) -> Tensor:
    """Logits whose running totals come nowhere near p, so that rounding decides nothing."""
    while True:
        logits = _distinct_logits(*shape) * (0.6 + torch.rand(*shape[:-1], 1)) + randn(())
        totals = before(logits).softmax(dim=-1).sort(descending=True).values.cumsum(dim=-1)
        if (totals - p).abs().min() > 2e-3:
            return logits


def top_p_mask() -> Iterator[Case]:
    def probs(p: float, *shape: int) -> Tensor:
        return _clear_of(p, *shape).softmax(dim=-1).sort(descending=True).values

    yield Case(Call(tensor([0.5, 0.3, 0.15, 0.05]), 0.7))
    yield Case(Call(tensor([0.5, 0.3, 0.15, 0.05]), 0.2), "when the first token alone reaches p")
    yield Case(Call(tensor([0.5, 0.3, 0.2]), 0.9), "when every token is needed")
    yield Case(Call(probs(0.8, 3, 7), 0.8), "with several rows")
    yield Case(Call(probs(0.6, 2, 3, 7), 0.6), "with three dimensions")


def top_p_filter() -> Iterator[Case]:
    logits = tensor([1.0, 0.0, 2.5, 2.0])
    yield Case(Call(logits, 0.7))
    yield Case(Call(logits, 0.2), "when the likeliest token alone reaches p")
    yield Case(Call(logits, 0.99), "when every token is needed")
    yield Case(Call(_clear_of(0.8, 3, 7), 0.8), "with several rows")
    yield Case(Call(_clear_of(0.6, 2, 3, 7), 0.6), "with three dimensions")
    yield large_case(1000, _needing_more_than)


def _needing_more_than(count: int) -> Case:
    """Nearly flat logits, with a p that takes a tenth more than this many tokens to reach."""
    flat = torch.linspace(0, -0.5, count + count // 5)
    last = count + count // 10
    p = float(flat.softmax(dim=-1).cumsum(dim=-1)[last : last + 2].mean())  # Between two totals.
    return Case(Call(flat.flip(-1), p), f"when over {count:,} tokens are needed")


# On these, each order of temperature, top-k and top-p keeps other tokens.
LOGITS = tensor([1.0, 0.2, 3.0, 0.6, 2.0, 0.8])


def next_token_probs() -> Iterator[Case]:
    yield Case(Call(LOGITS))
    yield Case(Call(LOGITS, temperature=2.0), "with a temperature")
    yield Case(Call(LOGITS, top_k=2), "with top_k")
    yield Case(Call(LOGITS, top_p=0.7), "with top_p")
    yield Case(Call(LOGITS, temperature=3.0, top_p=0.7), "with a temperature and top_p together")
    yield Case(Call(LOGITS, top_k=3, top_p=0.85), "with top_k and top_p together")
    yield Case(Call(LOGITS, top_k=2, top_p=0.9), "with top_k and top_p together")
    yield Case(Call(LOGITS, top_k=9), "when top_k is more than V")
    batch = _clear_of(0.9, 2, 3, 7, before=lambda x: gptref.top_k_filter(x / 0.7, 5))
    yield Case(Call(batch, 0.7, 5, 0.9), "on a batch")


def sample_next_token() -> Iterator[Case]:
    """Few draws, since an answer may make them one row at a time.

    So each case has logits on which its setting moves a lot of probability: the filters get flat
    ones, and the temperature gets steep ones.
    """
    yield _drawing([LOGITS], draws=750)
    yield _drawing([3 * LOGITS], "with a temperature", temperature=3.0)
    yield _drawing([LOGITS / 3], "with top_k", top_k=2)
    yield _drawing([LOGITS], "with top_p", top_p=0.5)
    rows = [LOGITS, LOGITS.roll(int(randint(1, len(LOGITS), ())))]
    when = "with all three settings, and rows that differ"
    yield _drawing(rows, when, temperature=3.0, top_k=3, top_p=0.6)


def _drawing(rows: list[Tensor], when: str = "", draws: int = 300, **settings: Any) -> Case:
    """A batch in which these rows take turns, until each has come `draws` times."""
    logits = torch.stack(rows)
    largest_share = float(gptref.next_token_probs(logits, **settings).max())
    tolerance = _allowed_error(draws) / largest_share
    return Case(Call(logits.repeat(draws, 1), **settings), when, tolerance=tolerance)


def _allowed_error(draws: int) -> float:
    """How far a share may be from its probability. That of a probability of 0.5 varies most."""
    return MAX_SHARE_ERROR * 0.5 / draws**0.5


def frequencies(ids: Any, call: Call) -> Any:
    """The form of a draw, and how often each id came up for each of the distinct rows.

    Shares that are within chance of the probabilities are replaced by those. An answer is then
    compared with exact numbers, and not with the reference's own luck, which halves the draws
    that it takes.
    """
    logits = call.args[0]
    if not isinstance(ids, Tensor) or ids.shape != (len(logits), 1) or ids.is_floating_point():
        return ids, None
    distinct_rows = len(logits.unique(dim=0))
    hits = ids.reshape(-1, distinct_rows, 1) == torch.arange(logits.shape[-1])
    shares = hits.float().mean(dim=0)
    probs = gptref.next_token_probs(logits[:distinct_rows], **call.kwargs)
    is_within_chance = (shares - probs).abs().max() <= _allowed_error(len(hits))
    return torch.zeros_like(ids), probs if is_within_chance else shares


def _filtered_logits(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    logits, result, wanted = trial.case.call.args[0], trial.actual.value, trial.expected.value
    if result.isnan().any():  # Such a token is neither kept nor cut.
        return
    kept, to_keep = result > -torch.inf, wanted > -torch.inf
    lowest_kept = logits.masked_fill(~kept, torch.inf).amin(dim=-1, keepdim=True)
    if torch.equal(kept, to_keep):
        yield finding(
            "filter-changes-logits",
            "You keep the right tokens, but their logits have changed. A filter only puts minus "
            "infinity in place of the tokens that it cuts. Check that it is the original `logits` "
            "that you fill.",
        )
    elif (~kept & (logits > lowest_kept)).any():
        yield finding(
            "filter-keeps-wrong-tokens",
            "You cut a token that is likelier than one that you keep. A logit's place is its "
            "token's id, so each decision has to land on its own token's place. Print which "
            "places you cut, beside the logits, and check that any sorting has been undone.",
        )
    else:
        more = "many" if kept.sum() > to_keep.sum() else "few"
        yield finding(
            "filter-count",
            "You cut from the unlikely end, as you should, but in at least one row you keep too "
            f"{more} tokens. Look at how you decide where to stop. Each row needs its own "
            "decision, along the last dimension.",
        )


def _probabilities(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if trial.actual.value.isfinite().all() and not sums_to_one(trial.actual.value):
        yield finding(
            "weights-not-normalised",
            "A row of your probabilities does not add up to 1. The softmax makes sure of that, if "
            "it is the last step and goes along the last dimension.",
        )


def _draws(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    ids = trial.actual.returned
    is_plain_case = not trial.case.when  # A special case may leave only one possible draw.
    if is_plain_case and isinstance(ids, Tensor) and len(ids.unique()) == 1:
        yield finding(
            "same-draws",
            f"All {len(ids)} rows of the batch get the same id from your code, but each row needs "
            "a random draw of its own. That happens if you draw once for the whole batch, if the "
            "rows share one random number, or if nothing in your choice is random.",
        )


def _forking_story(new: int, width: int) -> Call:
    """A search in which rounding decides nothing, and the best first token does not win."""
    while True:
        model, prompt = ToyModel(16), randint(VOCABULARY, (1, 2))
        # Rows differ in their level, so that logits cannot stand in for log-probabilities.
        model.logits = 1.5 * randn(101, VOCABULARY) + 2 * randn(101, 1)
        texts, totals, is_clear = prompt, torch.zeros(1), True
        for step in range(1, new + 1):
            candidates = totals[:, None] + model(texts)[:, -1].log_softmax(dim=-1)
            best = candidates.flatten().topk(width + 1).values
            is_clear &= bool((best.diff() < -1e-3).all())
            texts, totals = ch09.beam_decode(model, prompt, step, width), best[:width]
        forks = texts[0, 2] != model(prompt)[0, -1].argmax()
        if is_clear and (forks or new == 1 or width == 1):
            model.calls = 0
            return Call(model, prompt, new, width)


def beam_decode() -> Iterator[Case]:
    yield Case(_forking_story(1, 2))
    yield Case(_forking_story(2, 3), "with two new tokens")
    yield Case(_forking_story(5, 4), "with several new tokens")
    yield Case(_forking_story(8, 5), "with many new tokens")
    yield Case(_forking_story(3, 1), "when width is 1")


EXERCISES = [
    Exercise(gptref.generate_greedy, generate_greedy, gradients=False),
    Exercise(
        gptref.top_k_filter,
        top_k_filter,
        gradients=False,
        invariants=_filtered_logits,
        agrees_by_chance=True,
        returns_copy=True,
    ),
    Exercise(gptref.top_p_mask, top_p_mask, gradients=False),
    Exercise(
        gptref.top_p_filter,
        top_p_filter,
        gradients=False,
        invariants=_filtered_logits,
        agrees_by_chance=True,
        returns_copy=True,
    ),
    Exercise(
        gptref.next_token_probs,
        next_token_probs,
        gradients=False,
        invariants=_probabilities,
        agrees_by_chance=True,
    ),
    Exercise(
        gptref.sample_next_token,
        sample_next_token,
        gradients=False,
        invariants=_draws,
        summarise=frequencies,
        results=("ids", "share of draws for each id"),
        agrees_by_chance=True,
    ),
]
CHALLENGE = Exercise(ch09.beam_decode, beam_decode, gradients=False, own_mistakes_only=True)

GREEDY = "generate_greedy"
WINDOW = "window = ids[:, -context_length:]"
STOP = "if next_id.item() == eos_id:"
BEFORE = "sorted_probs.cumsum(dim=-1) - sorted_probs"
SCATTER = "keep_sorted.scatter(-1, order, keep_sorted)"
CONTROLS = "(logits, temperature, top_k, top_p)"
COOL = "logits = logits / temperature"
PROBS = "return softmax(logits, dim=-1)"
DRAW = "torch.multinomial(probs, num_samples=1)"

MISTAKES = [
    Mistake(
        "sorted-ascending",
        "You go through the tokens from the least likely up, so the running total fills with the "
        "tail first. Top-p starts from the likeliest token. If you use torch's `sort`, it puts the "
        "smallest first unless you give it `descending=True`.",
        Edit("top_p_filter", "descending=True", "descending=False"),
    ),
    Mistake(
        "zero-is-false",
        "You do not stop at the EOS token when its id is 0. Python counts both 0 and `None` as "
        "false, so a test such as `if eos_id:` cannot tell them apart.",
        Edit("generate_greedy", "if next_id", "if eos_id and next_id"),
    ),
    Mistake(
        "appended-to-window",
        "Once the text is longer than the context length, its start goes missing from your "
        "result. Only the window, which is what the model reads, should be cropped. Keep the "
        "whole text under another name, and append each new token to that.",
        Edit(GREEDY, WINDOW, f"ids = {WINDOW}"),
        Edit(GREEDY, "[ids, next_id], dim=1)", "[ids, next_id], dim=1)[:, -context_length:]"),
    ),
    Mistake(
        "window-not-cropped",
        "You give the model more than `context_length` tokens, and it has no position embeddings "
        "for so many. The text grows at every step, so the window must be cut afresh at every "
        "step. Check that you crop the dimension of the tokens, and that it is the window that "
        "the model gets.",
        Edit(GREEDY, WINDOW, "window = ids"),
        Edit(
            GREEDY,
            "    for _",
            "    ids = ids[:, -context_length:]\n    for _",
            WINDOW,
            "window = ids",
        ),
    ),
    Mistake(
        "window-wrong",
        "Once the text is longer than the context length, you give the model its first tokens, so "
        "it never sees what it has just written. The window should be the last `context_length` "
        "tokens. A slice with a negative start counts from the end.",
        Edit(GREEDY, "-context_length:", ":context_length"),
    ),
    Mistake(
        "window-wrong",
        "Your window is the wrong size by one token. The model should get exactly the last "
        "`context_length` tokens, or the whole text if that is shorter. Print the shape of what "
        "you give it.",
        Edit(GREEDY, "-context_length:", "-context_length + 1 :"),
        Edit(GREEDY, "-context_length:", "-context_length - 1 :"),
    ),
    Mistake(
        "window-wrong",
        "You give the model only the last token of the text. It remembers nothing from one call "
        "to the next, so it needs the whole window every time: the last `context_length` tokens.",
        Edit(GREEDY, "-context_length:", "-1:"),
    ),
    Mistake(
        "window-wrong",
        "You choose every new token from the prompt alone, so the same token is added again and "
        "again. The model must read what it has written so far. Check that each step runs it on a "
        "window of the longer text.",
        Edit(GREEDY, "    for _", "    old = ids\n    for _", "window = ids", "window = old"),
    ),
    Mistake(
        "wrong-position",
        "You choose the next token from the logits of the first position, and those predict the "
        "second token of the text. The logits have shape (1, T, V), and only the last position "
        "says what comes after the whole text.",
        Edit(GREEDY, "(window)[:, -1]", "(window)[:, 0]"),
    ),
    Mistake(
        "least-likely-token",
        "You choose the token with the smallest logit, which is the least likely one. Greedy "
        "decoding takes the token with the largest.",
        Edit(GREEDY, "argmax", "argmin"),
    ),
    Mistake(
        "prompt-dropped",
        "You return only the new tokens. The docstring asks for the whole prompt, followed by its "
        "continuation.",
        Edit(
            GREEDY,
            "    for _",
            "    n = ids.shape[1]\n    for _",
            "return ids",
            "return ids[:, n:]",
        ),
    ),
    Mistake(
        "token-count",
        "You add one token more than `max_new_tokens`. Follow your code with a limit of 0, where "
        "it should add nothing.",
        Edit(GREEDY, "range(max_new_tokens)", "range(max_new_tokens + 1)"),
    ),
    Mistake(
        "token-count",
        "You add one token fewer than `max_new_tokens`. Follow your code with a limit of 1, where "
        "it should add one token.",
        Edit(GREEDY, "range(max_new_tokens)", "range(max_new_tokens - 1)"),
    ),
    Mistake(
        "token-count",
        "You stop when the whole text has `max_new_tokens` tokens. That limit counts only the "
        "tokens that you add, and not those of the prompt.",
        Edit(GREEDY, "range(max_new_tokens)", "range(max_new_tokens - ids.shape[1])"),
    ),
    Mistake(
        "token-count",
        "Your result has only one new token, however many are asked for. It takes a loop to add "
        "several. Check that nothing ends it after its first turn, and that each turn builds on "
        "the longer text from the turn before.",
        Edit(GREEDY, "range(max_new_tokens)", "range(min(max_new_tokens, 1))"),
    ),
    Mistake(
        "token-count",
        "You stop as soon as the text fills the context length. That limits only how much the "
        "model reads at once. The text itself may keep growing, until it has `max_new_tokens` new "
        "tokens.",
        Edit(GREEDY, STOP, "if next_id.item() == eos_id or ids.shape[1] >= context_length:"),
    ),
    Mistake(
        "eos-ignored",
        "You keep adding tokens after the model has chosen `eos_id`. That token means that the "
        "text is finished, so the loop should end once it has been appended. Check how you "
        "compare the new id with `eos_id`.",
        Edit(GREEDY, STOP, "if False:"),
    ),
    Mistake(
        "eos-not-appended",
        "You stop at the EOS token, but leave it out of your result. The docstring asks you to "
        "append it like any other token, and to stop after that.",
        Edit(GREEDY, "break", "return ids[:, :-1]"),
    ),
    Mistake(
        "eos-in-prompt",
        "You stop when the prompt has an EOS token in it, but that one may belong to an earlier "
        "document. Only the id that you have just chosen should be compared with `eos_id`.",
        Edit(GREEDY, STOP, "if eos_id in ids[0].tolist():"),
        Edit(GREEDY, WINDOW, f"if eos_id in ids[0].tolist(): break\n        {WINDOW}"),
    ),
    Mistake(
        "top-k-off-by-one",
        "You keep one token too few. The smallest of the k largest logits must stay too. If you "
        "compare the logits with a threshold, look at what happens to the one that equals it.",
        Edit("top_k_filter", "logits < largest", "logits <= largest"),
    ),
    Mistake(
        "top-k-off-by-one",
        "You keep one token too many. The threshold should be the last of the k largest logits. "
        "Places are counted from 0, so in sorted order the one at place k is already one too far.",
        Edit("top_k_filter", "min(k,", "min(k + 1,"),
    ),
    Mistake(
        "top-k-exceeds-vocabulary",
        "Your code fails when `k` is more than V, as `topk` does if you ask it for more logits "
        "than a row has. The docstring allows `k` to be more than V, and then every token is kept. "
        "So never ask for more than V.",
        Edit("top_k_filter", "min(k, logits.shape[-1])", "k"),
    ),
    Mistake(
        "top-k-threshold",
        "You keep only the largest logit of each row, whatever `k` is. The threshold should be the "
        "smallest of the k largest logits. If you use `topk`, it returns them with the largest "
        "first.",
        Edit("top_k_filter", "largest[..., -1:]", "largest[..., :1]"),
    ),
    Mistake(
        "top-k-threshold",
        "You use one threshold for all the rows, so a row with higher logits keeps too many "
        "tokens. Each row needs its own threshold, which is the last of its own k largest logits.",
        Edit("top_k_filter", "largest[..., -1:]", "largest.min()"),
    ),
    Mistake(
        "top-k-threshold",
        "When there are several rows, your thresholds do not line up with their own rows. They "
        "should be a column, of shape (..., 1), so that each one broadcasts along its row. A "
        "single index removes a dimension, whereas a slice keeps it.",
        Edit("top_k_filter", "largest[..., -1:]", "largest[..., -1]"),
        Edit("top_k_filter", "largest[..., -1:]", "largest[-1]"),
    ),
    Mistake(
        "top-k-threshold",
        "You pick out the thresholds in a way that works only when `logits` has exactly two "
        "dimensions. It may have any number. In an index, `...` stands for all the leading "
        "dimensions, however many there are.",
        Edit("top_k_filter", "largest[..., -1:]", "largest[:, -1:]"),
    ),
    Mistake(
        "filter-keeps-wrong-tokens",
        "You use the order that a sort gives as if it were each token's rank. Entry i of "
        "`argsort`, or of the indices from `sort`, is the id of the token that comes in place i. "
        "It does not say in which place token i comes.",
        Edit(
            "top_k_filter", "logits < largest[..., -1:]", "logits.argsort(-1, descending=True) >= k"
        ),
    ),
    Mistake(
        "filter-inverted",
        "You cut the likeliest tokens and keep unlikely ones, which is the wrong way round. It is "
        "the logits below the threshold that should be cut. If you use `masked_fill`, remember "
        "that it fills the places where its condition is True.",
        Edit("top_k_filter", "logits < largest", "logits >= largest"),
        Edit("top_k_filter", "logits < largest", "logits > largest"),
        Edit("top_k_filter", "-1).values", "-1, largest=False).values", "logits <", "logits >"),
    ),
    Mistake(
        "filter-inverted",
        "Your decisions are the wrong way round: the likeliest tokens are cut, and the tail is "
        "kept. In the mask of top-p, True means that a token is kept. Check your comparison with "
        "`p`, and if you use the mask to fill, remember that `masked_fill` fills where its "
        "condition is True.",
        Edit("top_p_mask", "total_before < p", "total_before >= p"),
        Edit("top_p_mask", "total_before < p", "total_before + sorted_probs > p"),
    ),
    Mistake(
        "filter-fill-value",
        "You give the tokens that you cut a logit of 0. But 0 is an ordinary logit, whose "
        "exponential is 1, so those tokens can still be drawn. They need minus infinity, whose "
        "exponential is 0.",
        Edit("top_k_filter", "-math.inf", "0.0"),
        Edit("top_p_filter", "-math.inf", "0.0"),
    ),
    Mistake(
        "filter-fill-value",
        "You give the tokens that you cut a very negative logit, but it is still a finite number. "
        "The docstring asks for minus infinity, which Python writes as `-math.inf`.",
        Edit("top_k_filter top_p_filter", "-math.inf", "-1e9"),
    ),
    Mistake(
        "filter-returns-survivors",
        "You return only the k largest logits, so nobody can tell which tokens they belong to. A "
        "logit's place is its token's id. The result must keep the shape of `logits`, with minus "
        "infinity in the places that are cut.",
        Edit("top_k_filter", "    return", "    return largest\n    return"),
    ),
    Mistake(
        "top-p-drops-crossing-token",
        "You cut the token that takes the running total past `p`, so the tokens that you keep can "
        "add up to less than `p`. That token is needed to reach it. Whether a token is kept "
        "depends on the total before that token.",
        Edit("top_p_mask", BEFORE, "sorted_probs.cumsum(dim=-1)"),
        Edit("top_p_mask", BEFORE, "sorted_probs.cumsum(-1).index_fill(-1, torch.tensor(0), 0)"),
    ),
    Mistake(
        "top-p-not-cumulative",
        "You decide on each token from its own probability alone. Top-p keeps tokens until their "
        "probabilities together reach `p`, so it needs a running total. `cumsum` gives one.",
        Edit("top_p_mask", "total_before < p", "sorted_probs >= p"),
        Edit("top_p_mask", "total_before < p", "sorted_probs < p"),
        Edit("top_p_mask", "total_before < p", "sorted_probs > 1 - p"),
    ),
    Mistake(
        "wrong-axis",
        "Your running total does not always go along the vocabulary, so it can add up "
        "probabilities from different rows. The vocabulary is the last dimension, however many "
        "come before it. A negative `dim` counts from the end.",
        Edit("top_p_mask", "dim=-1", "dim=0"),
        Edit("top_p_mask", "dim=-1", "dim=1"),
    ),
    Mistake(
        "top-p-on-logits",
        "Your running total adds up the logits, but `p` is an amount of probability. Logits can "
        "be negative, and do not add up to 1. Turn them into probabilities before you decide what "
        "to keep.",
        Edit("top_p_filter", "softmax(logits, dim=-1).sort", "logits.sort"),
    ),
    Mistake(
        "top-p-not-unsorted",
        "You decide what to keep in sorted order, and then use those decisions on logits that are "
        "in the order of the ids. So the decisions land on the wrong tokens. Each decision must "
        "first go back to its own token's place, which is what `scatter` is for.",
        Edit("top_p_filter", SCATTER, "keep_sorted"),
    ),
    Mistake(
        "top-p-not-unsorted",
        "You reorder your decisions in the wrong direction, so they land on the wrong tokens. If "
        "you use `gather` or an index, that fetches from the listed places, which does the sort "
        "again. `scatter` sends values to the listed places, which undoes it.",
        Edit("top_p_filter", SCATTER, "keep_sorted.gather(-1, order)"),
    ),
    Mistake(
        "top-p-not-unsorted",
        "You return the logits in sorted order. A logit's place is its token's id, so each one "
        "must be back in its original place.",
        Edit(
            "top_p_filter",
            "logits.masked_fill(~keep,",
            "logits.gather(-1, order).masked_fill(~keep_sorted,",
        ),
    ),
    Mistake(
        "top-p-not-sorted",
        "Your running total goes through the tokens in the order of their ids. Top-p takes tokens "
        "from the likeliest down, so the probabilities must be sorted before they are added up. "
        "`top_p_mask` expects them sorted already.",
        Edit("top_p_filter", SCATTER, "top_p_mask(softmax(logits), p)"),
    ),
    Mistake(
        "returns-probabilities",
        "Your filter gives probabilities, but it should give logits, because the softmax comes "
        "later. The tokens that are kept should have their original logits, and the others minus "
        "infinity.",
        Edit("top_p_filter", "logits.masked_fill", "softmax(logits).masked_fill"),
        Edit("top_p_filter", "logits.masked_fill(~keep, -math.inf)", "softmax(logits) * keep"),
        Edit("top_p_filter top_k_filter", "-math.inf)", "-math.inf).softmax(-1)"),
    ),
    Mistake(
        "temperature-multiplied",
        "You multiply the logits by the temperature, so a high temperature makes the distribution "
        "sharper. It should make it flatter, which is what dividing by it does.",
        Edit("next_token_probs", "logits / temperature", "logits * temperature"),
    ),
    Mistake(
        "temperature-after-softmax",
        "You divide by the temperature after the softmax. That shrinks or enlarges all the "
        "probabilities alike, so they no longer add up to 1. The temperature should act on the "
        "logits, where it changes the gaps between them.",
        Edit("next_token_probs", COOL, "pass", PROBS, f"{PROBS} / temperature"),
    ),
    Mistake(
        "control-ignored",
        "`temperature` has no effect on your result. Follow it from the arguments to the place "
        "where the logits are divided by it. Check that it is passed on in every call, and that "
        "the divided logits are the ones that you use.",
        Edit("next_token_probs", COOL, "pass"),
        Edit("sample_next_token", CONTROLS, "(logits, 1.0, top_k, top_p)"),
    ),
    Mistake(
        "control-ignored",
        "`top_k` has no effect on your result. Check that the filter runs whenever `top_k` is not "
        "`None`, and that you use what it returns. A filter returns new logits, and leaves the "
        "old ones as they were.",
        Edit("next_token_probs", "if top_k is not None", "if False"),
    ),
    Mistake(
        "control-ignored",
        "`top_p` has no effect on your result. Check that it is passed on to the filter whenever "
        "it is not `None`, and that you use what the filter returns. A filter returns new logits, "
        "and leaves the old ones as they were.",
        Edit("next_token_probs", "if top_p is not None", "if False"),
        Edit("sample_next_token", CONTROLS, "(logits, temperature, top_k)"),
    ),
    Mistake(
        "control-ignored",
        "When `top_k` and `top_p` are both given, only one of them has an effect on your result. "
        "Both should apply, with top-p working on the logits that top-k returns. An `elif` would "
        "skip the second filter whenever the first one runs.",
        Edit("next_token_probs", "if top_p is", "elif top_p is"),
        Edit("next_token_probs", "if top_k is", "if top_p is None and top_k is"),
    ),
    Mistake(
        "control-ignored",
        "Neither `top_k` nor `top_p` has any effect on your draws. A setting that you do not pass "
        "on keeps its default, with no error. Check that all three settings reach "
        "`next_token_probs`.",
        Edit("sample_next_token", CONTROLS, "(logits)"),
        Edit("sample_next_token", CONTROLS, "(logits, temperature)"),
    ),
    Mistake(
        "controls-order",
        "Your top-p decides what to keep from logits that the temperature has not acted on. The "
        "temperature changes the probabilities that top-p adds up, so it must come first. The "
        "order is temperature, top-k, top-p, and then the softmax.",
        Edit("next_token_probs", COOL, "pass", "softmax(logits,", "softmax(logits / temperature,"),
    ),
    Mistake(
        "controls-order",
        "Your top-p decides what to keep from logits that top-k has not filtered. Cutting tokens "
        "changes the probabilities that top-p adds up, so it must work on the result of top-k. "
        "The order is temperature, top-k, top-p, and then the softmax.",
        Edit(
            "next_token_probs",
            COOL,
            f"{COOL}\n    if top_p: logits, top_p = top_p_filter(logits, top_p), None",
        ),
    ),
    Mistake(
        "softmax-missing",
        "You return logits, but the docstring asks for probabilities. The last step, after the "
        "temperature and the filters, is a softmax.",
        Edit("next_token_probs", PROBS, "return logits"),
    ),
    Mistake(
        "filtered-after-softmax",
        "You cut tokens after the softmax, so the probabilities that are left no longer add up to "
        "1. Apply the filters to the logits, and the softmax last, so that the survivors share "
        "all the probability.",
        Edit(
            "next_token_probs",
            *("    if top_k is", "    probs = softmax(logits)\n    if top_k is"),
            *(PROBS, "return probs * logits.isfinite()"),
        ),
    ),
    Mistake(
        "softmax-twice",
        "You apply softmax to numbers that are probabilities already. They all lie between 0 and "
        "1, so a second softmax makes them far too even. The logits should go through it just "
        "once, as the last step of `next_token_probs`.",
        Edit("next_token_probs", PROBS, "return softmax(softmax(logits))"),
        Edit("next_token_probs", COOL, "logits = softmax(logits / temperature)"),
        Edit("sample_next_token", "multinomial(probs,", "multinomial(softmax(probs),"),
    ),
    Mistake(
        "not-random",
        "Every row gets its likeliest token, as in greedy decoding. Sampling makes a separate "
        "random choice for each row, and gives each token a chance that equals its probability. "
        "`torch.multinomial` makes such a draw.",
        Edit("sample_next_token", DRAW, "probs.argmax(dim=-1, keepdim=True)"),
    ),
    Mistake(
        "draws-uniformly",
        "The tokens that you draw all come up equally often, whatever their probabilities are. A "
        "token with a probability of 0.64 should come up in about 64 draws out of 100. Check that "
        "the draw is given the probabilities.",
        Edit("sample_next_token", "multinomial(probs,", "multinomial((probs > 0).float(),"),
        Edit("sample_next_token", "multinomial(probs,", "multinomial(torch.ones_like(probs),"),
    ),
    Mistake(
        "beam-forgets-the-past",
        "You rank the candidates by the probability of their last token alone. The probability of "
        "a text is that of all its new tokens together. Keep each text's probability so far, and "
        "carry it into the next step.",
        Edit("beam_decode", "chances.unsqueeze(1) * probs", "probs"),
    ),
    Mistake(
        "beam-adds-probabilities",
        "You add the probabilities of a text's tokens. The chance that one token comes and then "
        "another is their product, so a longer text is never likelier than its own beginning.",
        Edit("beam_decode", "chances.unsqueeze(1) * probs", "chances.unsqueeze(1) + probs"),
    ),
    Mistake(
        "beam-adds-logits",
        "You rank the texts by their logits, and not by their probabilities. Logits can be "
        "compared only within one row, because a whole row may lie higher or lower than another. "
        "Each text's row needs its own softmax first.",
        Edit("beam_decode", "softmax(model(texts)[:, -1])", "model(texts)[:, -1].exp()"),
    ),
    Mistake(
        "beams-start-alike",
        "All the texts that you return are the same. If you start from several copies of the "
        "prompt, every copy offers the same best token, and they stay alike for ever. Start from "
        "just one text.",
        Edit("beam_decode", "ids, torch.ones(1)", "ids.repeat(width, 1), torch.ones(width)"),
    ),
    Mistake(
        "beam-wrong-parent",
        "You append the winning tokens to the texts in their old order, so a token can end up on "
        "a text that did not predict it. Several winners may continue the same text, and another "
        "text may be dropped. Pick each winner's own text before you append its token.",
        Edit("beam_decode", "texts[parents]", "texts.expand(width, -1)"),
    ),
]

MEANINGS = [
    Meaning(
        r"selected index k out of range",
        "top-k-exceeds-vocabulary",
        "You ask `topk` for more numbers than there are along that dimension. Check which "
        "dimension it searches, and never ask for more than the size of that dimension.",
    ),
    Meaning(
        r"tokens do not fit a context",
        "window-not-cropped",
        "You give the model more tokens than its context length, and it has no position "
        "embeddings for so many. The text grows at every step, so cut the window afresh at every "
        "step, along the dimension of the tokens.",
    ),
    Meaning(
        r"probability tensor contains",
        "draws-from-logits",
        "You give `torch.multinomial` numbers that are negative, infinite or `nan`, but it needs "
        "probabilities. Print what you give it. If those are logits, they have to go through a "
        "softmax first.",
    ),
]

CROPPING = "Cropping to the context length"
STOPPING = "Knowing when to stop"
WHAT_TO_KEEP = "Deciding what to keep"
UNSORTING = "Undoing the sort"
ALL_SETTINGS = "All three settings together"
TEMPERATURE = "Temperature"
LIKELIEST_TEXT = "Greedy decoding can miss the likeliest text"

PASSAGES: dict[str, str] = {
    "generate_greedy": "From one token to a text",
    "top_k_filter": "Top-k",
    "top_p_mask": WHAT_TO_KEEP,
    "top_p_filter": WHAT_TO_KEEP,
    "next_token_probs": ALL_SETTINGS,
    "sample_next_token": "Sampling",
    "beam_decode": "Challenge: `beam_decode` (optional, 30 minutes)",
    "appended-to-window": CROPPING,
    "window-not-cropped": CROPPING,
    "window-wrong": CROPPING,
    "token-count": STOPPING,
    "eos-ignored": STOPPING,
    "eos-not-appended": STOPPING,
    "eos-in-prompt": STOPPING,
    "zero-is-false": STOPPING,
    "top-k-threshold": "A threshold for each row",
    "top-p-drops-crossing-token": WHAT_TO_KEEP,
    "top-p-not-sorted": WHAT_TO_KEEP,
    "top-p-not-unsorted": UNSORTING,
    "scatter-dtype": UNSORTING,
    "control-ignored": ALL_SETTINGS,
    "temperature-multiplied": TEMPERATURE,
    "temperature-after-softmax": TEMPERATURE,
    "beam-forgets-the-past": LIKELIEST_TEXT,
    "beam-adds-probabilities": LIKELIEST_TEXT,
    "top_p_filter filter-keeps-wrong-tokens": UNSORTING,
}
