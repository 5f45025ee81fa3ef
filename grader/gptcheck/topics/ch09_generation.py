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
from gptcheck.topics.ch01_embeddings import SORTED_ASCENDING, ZERO_IS_FALSE
from gptcheck.topics.ch05_attention import sums_to_one
from gptref.challenges import ch09

VOCABULARY = 13
DRAWS = 6000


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
    yield Case(Call(ToyModel(4), prompt, 8, 4), "once the text outgrows the context")
    long_prompt = randint(VOCABULARY, (1, 7))
    yield Case(Call(ToyModel(4), long_prompt, 5, 4), "when the prompt is longer than the context")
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
    yield Case(Call(_distinct_logits(2, 3, 7), 4), "with three axes")
    yield Case(Call(_distinct_logits(5), 1), "when k is 1")
    yield Case(Call(_distinct_logits(2, 5), 5), "when k is V")
    yield Case(Call(_distinct_logits(2, 5), 9), "when k exceeds V")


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
    yield Case(Call(probs(0.6, 2, 3, 7), 0.6), "with three axes")


def top_p_filter() -> Iterator[Case]:
    logits = tensor([1.0, 0.0, 2.5, 2.0])
    yield Case(Call(logits, 0.7))
    yield Case(Call(logits, 0.2), "when the likeliest token alone reaches p")
    yield Case(Call(logits, 0.99), "when every token is needed")
    yield Case(Call(_clear_of(0.8, 3, 7), 0.8), "with several rows")
    yield Case(Call(_clear_of(0.6, 2, 3, 7), 0.6), "with three axes")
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
    yield Case(Call(LOGITS, top_k=9), "when top_k exceeds V")
    batch = _clear_of(0.9, 2, 3, 7, before=lambda x: gptref.top_k_filter(x / 0.7, 5))
    yield Case(Call(batch, 0.7, 5, 0.9), "on a batch")


def sample_next_token() -> Iterator[Case]:
    logits = torch.stack([LOGITS, LOGITS[torch.randperm(6)]]).repeat(DRAWS, 1)
    settings: list[tuple[dict[str, float], str]] = [
        ({}, ""),
        ({"temperature": 3.0}, "with a temperature"),
        ({"top_k": 2}, "with top_k"),
        ({"top_p": 0.5}, "with top_p"),
        ({"temperature": 3.0, "top_k": 3, "top_p": 0.6}, "with all three controls"),
    ]
    for options, when in settings:
        # Over 6 standard errors of the difference between two shares, in every case.
        yield Case(Call(logits, **options), when, tolerance=0.18)


def frequencies(ids: Any, call: Call) -> Any:
    """The form of a draw, and how often each id came up in the even and in the odd rows."""
    if not isinstance(ids, Tensor) or ids.shape != (2 * DRAWS, 1) or ids.is_floating_point():
        return ids, None
    hits = ids.reshape(DRAWS, 2, 1) == torch.arange(call.args[0].shape[-1])
    return torch.zeros_like(ids), hits.float().mean(dim=0)


def _filtered_logits(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    logits, result, wanted = trial.case.call.args[0], trial.actual.value, trial.expected.value
    kept, to_keep = result > -torch.inf, wanted > -torch.inf
    lowest_kept = logits.masked_fill(~kept, torch.inf).amin(dim=-1, keepdim=True)
    if torch.equal(kept, to_keep):
        yield finding(
            "filter-changes-logits",
            "You keep the right tokens, but change their logits. They must stay as they were.",
        )
    elif (~kept & (logits > lowest_kept)).any():
        yield finding(
            "filter-keeps-wrong-tokens",
            "You remove a token that is likelier than one you keep. Follow each decision from "
            "the sorted order back to its token's place.",
        )
    else:
        more = "many" if kept.sum() > to_keep.sum() else "few"
        yield finding(
            "filter-count",
            f"You keep the likeliest tokens, but too {more}. Look at how you decide how many, "
            "for each row along the last axis.",
        )


def _probabilities(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    if trial.actual.value.isfinite().all() and not sums_to_one(trial.actual.value):
        yield finding("weights-not-normalised", "Your probabilities do not sum to 1.")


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
    SORTED_ASCENDING.made_by(Edit("top_p_filter", "descending=True", "descending=False")),
    ZERO_IS_FALSE.made_by(Edit("generate_greedy", "if next_id", "if eos_id and next_id")),
    Mistake(
        "appended-to-window",
        "The new token is appended to the cropped window, so the start of the text is lost. Crop "
        "only what the model is fed.",
        Edit(GREEDY, WINDOW, f"ids = {WINDOW}"),
        Edit(GREEDY, "[ids, next_id], dim=1)", "[ids, next_id], dim=1)[:, -context_length:]"),
    ),
    Mistake(
        "window-not-cropped",
        "The model is fed more tokens than its context holds. Crop the token axis on every step.",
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
        "The model is fed the wrong tokens. It should get the last `context_length` of the text "
        "so far, or all of them if there are fewer.",
        Edit(GREEDY, "-context_length:", ":context_length"),
        Edit(GREEDY, "-context_length:", "-context_length + 1 :"),
        Edit(GREEDY, "-context_length:", "-context_length - 1 :"),
        Edit(GREEDY, "-context_length:", "-1:"),
        Edit(GREEDY, "    for _", "    old = ids\n    for _", "window = ids", "window = old"),
    ),
    Mistake(
        "wrong-position",
        "You choose from the logits of the wrong position. The last one predicts what comes next.",
        Edit(GREEDY, "(window)[:, -1]", "(window)[:, 0]"),
    ),
    Mistake(
        "least-likely-token",
        "You pick the token with the smallest logit.",
        Edit(GREEDY, "argmax", "argmin"),
    ),
    Mistake(
        "prompt-dropped",
        "You return only the new tokens. The result starts with the whole prompt.",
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
        "You add the wrong number of tokens. `max_new_tokens` counts the new ones alone.",
        Edit(GREEDY, "range(max_new_tokens)", "range(max_new_tokens + 1)"),
        Edit(GREEDY, "range(max_new_tokens)", "range(max_new_tokens - 1)"),
        Edit(GREEDY, "range(max_new_tokens)", "range(max_new_tokens - ids.shape[1])"),
        Edit(GREEDY, "range(max_new_tokens)", "range(min(max_new_tokens, 1))"),
        Edit(GREEDY, STOP, "if next_id.item() == eos_id or ids.shape[1] >= context_length:"),
    ),
    Mistake(
        "eos-ignored",
        "You do not stop when `eos_id` is generated.",
        Edit(GREEDY, STOP, "if False:"),
    ),
    Mistake(
        "eos-not-appended",
        "You stop before appending `eos_id`. It is the last token of the result.",
        Edit(GREEDY, "break", "return ids[:, :-1]"),
    ),
    Mistake(
        "eos-in-prompt",
        "An `eos_id` in the prompt stops you. Only a newly generated one should.",
        Edit(GREEDY, STOP, "if eos_id in ids[0].tolist():"),
        Edit(GREEDY, WINDOW, f"if eos_id in ids[0].tolist(): break\n        {WINDOW}"),
    ),
    Mistake(
        "top-k-off-by-one",
        "You keep one token too few. The k-th largest is itself kept.",
        Edit("top_k_filter", "logits < largest", "logits <= largest"),
    ),
    Mistake(
        "top-k-off-by-one",
        "You keep one token too many. The k-th largest is the last that is kept.",
        Edit("top_k_filter", "min(k,", "min(k + 1,"),
    ),
    Mistake(
        "top-k-exceeds-vocabulary",
        "k may be larger than the vocabulary, and then everything is kept. Cap it at V.",
        Edit("top_k_filter", "min(k, logits.shape[-1])", "k"),
    ),
    Mistake(
        "top-k-threshold",
        "Your threshold is not the k-th largest logit of each row by itself.",
        Edit("top_k_filter", "largest[..., -1:]", "largest[..., :1]"),
        Edit("top_k_filter", "largest[..., -1:]", "largest.min()"),
        Edit("top_k_filter", "largest[..., -1:]", "largest[..., -1]"),
        Edit("top_k_filter", "largest[..., -1:]", "largest[-1]"),
        Edit("top_k_filter", "largest[..., -1:]", "largest[:, -1:]"),
    ),
    Mistake(
        "filter-inverted",
        "You remove the tokens that should be kept, and keep the rest.",
        Edit("top_k_filter", "logits < largest", "logits >= largest"),
        Edit("top_k_filter", "logits < largest", "logits > largest"),
        Edit("top_k_filter", "-1).values", "-1, largest=False).values", "logits <", "logits >"),
        Edit("top_p_mask", "total_before < p", "total_before >= p"),
        Edit("top_p_mask", "total_before < p", "total_before + sorted_probs > p"),
    ),
    Mistake(
        "filter-fill-value",
        "Removed tokens must get a logit of minus infinity. Any other logit, 0 included, is still "
        "a chance of being drawn.",
        Edit("top_k_filter", "-math.inf", "0.0"),
        Edit("top_p_filter", "-math.inf", "0.0"),
        Edit("top_k_filter top_p_filter", "-math.inf", "-1e9"),
    ),
    Mistake(
        "filter-returns-survivors",
        "You return only the largest logits. Keep the shape, with each logit in its own place.",
        Edit("top_k_filter", "    return", "    return largest\n    return"),
    ),
    Mistake(
        "top-p-drops-crossing-token",
        "You drop the token that takes the total past p, so what you keep falls short of p. Ask "
        "whether the total before a token has reached p.",
        Edit("top_p_mask", BEFORE, "sorted_probs.cumsum(dim=-1)"),
        Edit("top_p_mask", BEFORE, "sorted_probs.cumsum(-1).index_fill(-1, torch.tensor(0), 0)"),
    ),
    Mistake(
        "top-p-not-cumulative",
        "You compare each probability with p. It is the running total that must reach p.",
        Edit("top_p_mask", "total_before < p", "sorted_probs >= p"),
        Edit("top_p_mask", "total_before < p", "sorted_probs < p"),
        Edit("top_p_mask", "total_before < p", "sorted_probs > 1 - p"),
    ),
    Mistake(
        "wrong-axis",
        "The running total goes along the wrong axis. The vocabulary is the last one.",
        Edit("top_p_mask", "dim=-1", "dim=0"),
        Edit("top_p_mask", "dim=-1", "dim=1"),
    ),
    Mistake(
        "top-p-on-logits",
        "You add up logits. Top-p adds up probabilities, so a softmax comes first.",
        Edit("top_p_filter", "softmax(logits, dim=-1).sort", "logits.sort"),
    ),
    Mistake(
        "top-p-not-unsorted",
        "What you decide in sorted order is not carried back to the original places. `scatter` "
        "undoes a sort, whereas `gather` applies it again.",
        Edit("top_p_filter", SCATTER, "keep_sorted"),
        Edit("top_p_filter", SCATTER, "keep_sorted.gather(-1, order)"),
        Edit(
            "top_p_filter",
            "logits.masked_fill(~keep,",
            "logits.gather(-1, order).masked_fill(~keep_sorted,",
        ),
    ),
    Mistake(
        "top-p-not-sorted",
        "You add the probabilities up in their original order. Sort them first, largest first.",
        Edit("top_p_filter", SCATTER, "top_p_mask(softmax(logits), p)"),
    ),
    Mistake(
        "returns-probabilities",
        "You return probabilities. The kept logits stay as they were, and the rest become -inf.",
        Edit("top_p_filter", "logits.masked_fill", "softmax(logits).masked_fill"),
        Edit("top_p_filter", "logits.masked_fill(~keep, -math.inf)", "softmax(logits) * keep"),
        Edit("top_p_filter top_k_filter", "-math.inf)", "-math.inf).softmax(-1)"),
    ),
    Mistake(
        "temperature-multiplied",
        "You multiply the logits by the temperature. Divide them by it.",
        Edit("next_token_probs", "logits / temperature", "logits * temperature"),
    ),
    Mistake(
        "temperature-after-softmax",
        "You divide the probabilities by the temperature. It is the logits that are divided.",
        Edit("next_token_probs", COOL, "pass", PROBS, f"{PROBS} / temperature"),
    ),
    Mistake(
        "control-ignored",
        "`temperature` has no effect on your result.",
        Edit("next_token_probs", COOL, "pass"),
        Edit("sample_next_token", CONTROLS, "(logits, 1.0, top_k, top_p)"),
    ),
    Mistake(
        "control-ignored",
        "`top_k` has no effect on your result.",
        Edit("next_token_probs", "if top_k is not None", "if False"),
    ),
    Mistake(
        "control-ignored",
        "`top_p` has no effect on your result.",
        Edit("next_token_probs", "if top_p is not None", "if False"),
        Edit("sample_next_token", CONTROLS, "(logits, temperature, top_k)"),
    ),
    Mistake(
        "control-ignored",
        "Given both `top_k` and `top_p`, you apply only one of them. Both apply, in that order.",
        Edit("next_token_probs", "if top_p is", "elif top_p is"),
        Edit("next_token_probs", "if top_k is", "if top_p is None and top_k is"),
    ),
    Mistake(
        "control-ignored",
        "Neither `top_k` nor `top_p` has any effect on your result. Pass every control on.",
        Edit("sample_next_token", CONTROLS, "(logits)"),
        Edit("sample_next_token", CONTROLS, "(logits, temperature)"),
    ),
    Mistake(
        "controls-order",
        "The controls are applied in the wrong order. It is temperature, top-k, then top-p: each "
        "changes the probabilities that top-p adds up.",
        Edit("next_token_probs", COOL, "pass", "softmax(logits,", "softmax(logits / temperature,"),
        Edit(
            "next_token_probs",
            COOL,
            f"{COOL}\n    if top_p: logits, top_p = top_p_filter(logits, top_p), None",
        ),
    ),
    Mistake(
        "softmax-missing",
        "You return logits. The last step is a softmax, which makes them probabilities.",
        Edit("next_token_probs", PROBS, "return logits"),
    ),
    Mistake(
        "filtered-after-softmax",
        "You remove tokens after the softmax, so the rest no longer sum to 1. Filter the logits.",
        Edit(
            "next_token_probs",
            *("    if top_k is", "    probs = softmax(logits)\n    if top_k is"),
            *(PROBS, "return probs * logits.isfinite()"),
        ),
    ),
    Mistake(
        "softmax-twice",
        "Softmax is applied to numbers that are probabilities already, which flattens them.",
        Edit("next_token_probs", PROBS, "return softmax(softmax(logits))"),
        Edit("next_token_probs", COOL, "logits = softmax(logits / temperature)"),
        Edit("sample_next_token", "multinomial(probs,", "multinomial(softmax(probs),"),
    ),
    Mistake(
        "not-random",
        "You always return the likeliest token. Draw one at random, by its probability.",
        Edit("sample_next_token", DRAW, "probs.argmax(dim=-1, keepdim=True)"),
    ),
    Mistake(
        "draws-uniformly",
        "Every token that is left is drawn equally often. Draw by probability.",
        Edit("sample_next_token", "multinomial(probs,", "multinomial((probs > 0).float(),"),
        Edit("sample_next_token", "multinomial(probs,", "multinomial(torch.ones_like(probs),"),
    ),
    Mistake(
        "beam-forgets-the-past",
        "You rank the candidates by their last token alone. A text's probability is that of all "
        "its new tokens together.",
        Edit("beam_decode", "chances.unsqueeze(1) * probs", "probs"),
    ),
    Mistake(
        "beam-adds-probabilities",
        "You add the tokens' probabilities. The chance that one token comes and then another is "
        "their product.",
        Edit("beam_decode", "chances.unsqueeze(1) * probs", "chances.unsqueeze(1) + probs"),
    ),
    Mistake(
        "beam-adds-logits",
        "You rank the texts by their logits. Logits that follow different texts cannot be "
        "compared until each row has been through its own softmax.",
        Edit("beam_decode", "softmax(model(texts)[:, -1])", "model(texts)[:, -1].exp()"),
    ),
    Mistake(
        "beams-start-alike",
        "Your texts are all the same. If you start from `width` copies of the prompt, every copy "
        "offers the same best token.",
        Edit("beam_decode", "ids, torch.ones(1)", "ids.repeat(width, 1), torch.ones(width)"),
    ),
    Mistake(
        "beam-wrong-parent",
        "The chosen tokens are joined on to the wrong texts. Several may follow the same text, "
        "and another text may get none.",
        Edit("beam_decode", "texts[parents]", "texts.expand(width, -1)"),
    ),
]

MEANINGS = [
    Meaning(
        r"selected index k out of range",
        "top-k-exceeds-vocabulary",
        "`topk` is asked for more items than there are. Cap k at the size of the axis.",
    ),
    Meaning(
        r"tokens do not fit a context",
        "window-not-cropped",
        "The model is fed more tokens than its context holds. Crop the token axis on every step.",
    ),
    Meaning(
        r"probability tensor contains",
        "draws-from-logits",
        "`multinomial` needs probabilities, and was given negative or infinite numbers.",
    ),
]
