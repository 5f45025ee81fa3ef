"""Chapter 10: training."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.judging.cases import Call, Case, Trial, on_slices
from gptcheck.judging.comparing import difference
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.mistakes import Edit, Mistake
from gptref.challenges import ch10

VOCABULARY = 7
READY_MADE_LOSS = frozenset({"cross_entropy", "cross_entropy_loss", "linear_cross_entropy"})


def make_batch() -> Iterator[Case]:
    text = torch.arange(10, 100, 10)
    yield Case(Call(text, tensor([4, 1]), 3))
    yield Case(Call(text, tensor([5]), 3), "with one row, which ends at the last token")
    yield Case(Call(text, tensor([0, 7, 0]), 1), "when length is 1")
    yield Case(Call(randint(99, (40,)), randint(33, (4,)), 6), "on a longer text")


def next_token_loss() -> Iterator[Case]:
    def extreme(logits: list[float], when: str) -> Case:
        return Case(Call(tensor([[logits]]), tensor([[0]])), when, gradients=False, tolerance=1e-3)

    yield Case(Call(tensor([[[1.0, 0.0, 3.0], [2.0, 4.0, 0.5]]]), tensor([[2, 0]])))
    yield Case(Call(2 * randn(2, 3, 5), randint(5, (2, 3))), "with more than one text in the batch")
    yield Case(Call(2 * randn(3, 4, 4), randint(4, (3, 4))), "when T equals V")
    yield Case(Call(2 * randn(3, 1, 5), randint(5, (3, 1))), "with a single token")
    yield extreme([1000.0, 1001.0, 999.0], "on large logits")
    yield extreme([-1000.0, -1001.0, -999.0], "on very negative logits")
    yield extreme([-500.0, 0.0, 500.0], "when the target is very unlikely")
    yield on_slices(Call(2 * randn(2, 3, 5), randint(5, (2, 3))))


class TinyModel(nn.Module):
    """A language model that notes the conditions under which it runs."""

    def __init__(self) -> None:
        super().__init__()
        self.token = nn.Embedding(VOCABULARY, 4)
        self.head = nn.Linear(4, VOCABULARY)
        self.ran_in_training = self.recorded_gradients = False

    def __repr__(self) -> str:
        return "model"

    def forward(self, ids: Tensor) -> Tensor:
        self.ran_in_training |= self.training
        self.recorded_gradients |= torch.is_grad_enabled()
        return 30 * self.head(self.token(ids))  # Large gradients, so that any clipping shows.


class TinyOptimizer:
    """Gradient descent that keeps the gradients of each step. torch's own take seconds to load."""

    def __init__(self, model: nn.Module) -> None:
        self.parameters = list(model.parameters())
        self.param_groups = [{"params": self.parameters, "lr": 0.01}]
        self.used: list[Tensor] = []

    def __repr__(self) -> str:
        return "optimizer"

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.parameters:
            parameter.grad = None if set_to_none else torch.zeros_like(parameter)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters]
        self.used.append(nn.utils.parameters_to_vector(gradients))
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.data -= 0.01 * gradient
        return loss


def _batch() -> tuple[Tensor, Tensor]:
    """Inputs and targets that differ, and that share no shifted run by chance."""
    inputs = randint(VOCABULARY, (2, 5))
    return inputs, (inputs + randint(1, VOCABULARY, (2, 5))) % VOCABULARY


def train_step() -> Iterator[Case]:
    for when in ("", "when the model arrives holding old gradients"):
        model = TinyModel()
        for parameter in model.parameters() if when else ():
            parameter.grad = randn(parameter.shape)
        yield Case(Call(model, TinyOptimizer(model), *_batch()), when, tolerance=1e-4)
    model = TinyModel()
    yield on_slices(Call(model, TinyOptimizer(model), *_batch()), tolerance=1e-4)


def the_update(loss: Any, call: Call) -> tuple:
    model, optimizer = call.args[:2]
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    return loss, len(optimizer.used), next(iter(optimizer.used), torch.zeros_like(weights)), weights


def held_out_loss() -> Iterator[Case]:
    yield Case(Call(TinyModel().train(), *_batch()), tolerance=1e-4)
    yield Case(Call(TinyModel().eval(), *_batch()), "in evaluation mode", tolerance=1e-4)
    yield on_slices(Call(TinyModel().train(), *_batch()), tolerance=1e-4)


def the_conditions(loss: Any, call: Call) -> tuple:
    model = call.args[0]
    recording = "on" if model.recorded_gradients else "off"
    after = {"train" if part.training else "eval" for part in model.modules()}
    return (
        loss,
        "train" if model.ran_in_training else "eval",
        recording,
        " and ".join(sorted(after)),
    )


def _update(exercise: Exercise, trial: Trial) -> Iterator[Finding]:
    _, updates, gradients, weights = trial.actual.value
    _, _, right_gradients, right_weights = trial.expected.value
    if updates != 1:
        yield finding(
            "update-count",
            f"Your function calls `optimizer.step()` {updates} times. A training step must update "
            "the weights exactly once, after `backward` has found the gradients.",
        )
    elif difference(gradients, right_gradients, 1e-4):
        yield finding(
            "update-gradients",
            "When you call `optimizer.step()`, the gradients are not those of this batch's loss, "
            "so the weights get the wrong update. Check how you compute the loss. Then look for "
            "anything that clears the gradients, adds to them or rescales them before the step.",
        )
    elif difference(weights, right_weights, 1e-4):
        yield finding(
            "weights-changed",
            "The optimizer gets the right gradients, but the weights end up different from what "
            "its one update would give. Look for other code that changes the weights or the "
            "learning rate.",
        )
    else:
        yield finding(
            "loss-misreported",
            "Your update of the weights is right, but the number that you return is not. The "
            "docstring asks for this batch's loss from before the update.",
        )


def lowest_possible_loss() -> Iterator[Case]:
    def batch(windows: Tensor) -> Call:
        return Call(windows[:, :-1].clone(), windows[:, 1:].clone())

    yield Case(batch(tensor([[1, 2, 3, 4], [1, 2, 3, 5]])))
    uneven = tensor([[1, 2, 4], [1, 2, 4], [1, 3, 5]])
    yield Case(batch(uneven), "when one target is commoner than another")
    rejoining = tensor([[1, 2, 3, 4, 0], [2, 1, 3, 5, 6], [2, 1, 3, 5, 2]])
    yield Case(batch(rejoining), "when a token comes after different beginnings")
    yield Case(batch(tensor([[1, 12, 3], [11, 2, 4], [11, 2, 5]])), "with ids of two digits")
    yield Case(batch(randint(3, (20, 6))), "on a larger batch")


EXERCISES = [
    Exercise(gptref.make_batch, make_batch, gradients=False, results=("inputs", "targets")),
    Exercise(gptref.next_token_loss, next_token_loss, READY_MADE_LOSS),
    Exercise(
        gptref.train_step,
        train_step,
        gradients=False,
        may_change=2,
        observe=the_update,
        results=("the loss", "the number of updates", "the gradients used", "the new weights"),
        invariants=_update,
    ),
    Exercise(
        gptref.held_out_loss,
        held_out_loss,
        gradients=False,
        observe=the_conditions,
        results=("the loss", "the mode of the run", "gradient recording", "the mode afterwards"),
    ),
]
CHALLENGE = Exercise(ch10.lowest_possible_loss, lowest_possible_loss, gradients=False)

BATCH, LOSS, STEP, HELD_OUT = "make_batch", "next_token_loss", "train_step", "held_out_loss"
PAIR = "tokens[places], tokens[places + 1]"
LOG_PROBS = "logits - logits.logsumexp(dim=-1, keepdim=True)"
PICKED = "log_probs.gather(-1, targets.unsqueeze(-1))"
CLEAR, BACKWARD = "optimizer.zero_grad()", "loss.backward()"
MEASURE = "next_token_loss(model(inputs), targets)"

MISTAKES = [
    Mistake(
        "id-zero-ignored",
        "Your loss leaves out the positions whose target has the id 0. In this chapter, 0 is an "
        "ordinary token and not padding, so every position must count in the mean.",
        Edit("next_token_loss", "unsqueeze(-1)).mean()", "unsqueeze(-1))[targets != 0].mean()"),
    ),
    Mistake(
        "targets-not-shifted",
        "Your targets are the same as your inputs, so a model would only learn to copy the token "
        "that it is given. Each target must be the token that follows its input in the text. Look "
        "at the places from which you take the targets.",
        Edit(BATCH, "places + 1", "places"),
    ),
    Mistake(
        "targets-wrong-shift",
        "Your targets come from the wrong places in the text. Each target must be the token that "
        "directly follows its own input. Write out the places of the inputs and of the targets "
        "for the docstring's example, and compare them with those that your code uses.",
        Edit(BATCH, "places + 1", "places - 1"),
        Edit(BATCH, "places + 1", "places + 2"),
        Edit(BATCH, "places + 1", "places + length"),
        Edit(
            BATCH,
            "tokens[places + 1]",
            "torch.stack([tokens[s + length : s + 2 * length] for s in starts])",
        ),
    ),
    Mistake(
        "targets-wrong-shift",
        "Your windows begin one place too early. Row b of the inputs must begin at place "
        "`starts[b]`, and the targets come after the inputs.",
        Edit(BATCH, PAIR, "tokens[places - 1], tokens[places]"),
    ),
    Mistake(
        "one-target-per-window",
        "You return only one target for each window, which is too few. The model makes a "
        "prediction at every position of a window, so every input needs a target of its own. The "
        "targets must have the same shape as the inputs, (B, length).",
        Edit(BATCH, "tokens[places + 1]", "tokens[starts + length]"),
        Edit(BATCH, "tokens[places + 1]", "tokens[starts + length][:, None]"),
        Edit(BATCH, "tokens[places + 1]", "tokens[starts + 1]"),
        Edit(BATCH, "tokens[places + 1]", "tokens[starts + 1][:, None]"),
    ),
    Mistake(
        "targets-from-inputs",
        "The last target of each window is wrong: it is the window's first input again. The last "
        "target lies just past the end of the window, so the inputs alone cannot supply it. Take "
        "the targets from `tokens`.",
        Edit(BATCH, "tokens[places + 1]", "tokens[places].roll(-1, 1)"),
    ),
    Mistake(
        "targets-from-inputs",
        "Each row of your targets is one token short, because the last input has no target. That "
        "target lies just past the end of the window, so you must read it from `tokens`.",
        Edit(BATCH, "tokens[places + 1]", "tokens[places][:, 1:]"),
    ),
    Mistake(
        "targets-from-inputs",
        "Your inputs and your targets are both one token too short. Each row must have `length` "
        "tokens. The last target lies just past the last input, so a window uses one more token "
        "of the text than it has inputs.",
        Edit(BATCH, PAIR, "tokens[places][:, :-1], tokens[places][:, 1:]"),
    ),
    Mistake(
        "ids-for-places",
        "Each of your targets is its input's id plus 1, which is an unrelated token. The target "
        "is the token at the next place in the text. Check whether you are adding to a place or "
        "to an id.",
        Edit(BATCH, "tokens[places + 1]", "tokens[places] + 1"),
    ),
    Mistake(
        "ids-for-places",
        "You return places in the text, and not the ids of the tokens that stand at those places. "
        "Use the places to look the ids up in `tokens`.",
        Edit(BATCH, PAIR, "places, places + 1"),
    ),
    Mistake(
        "results-swapped",
        "You return the targets first and the inputs second. The docstring asks for the pair "
        "(inputs, targets), in that order.",
        Edit(BATCH, PAIR, "tokens[places + 1], tokens[places]"),
    ),
    Mistake(
        "softmax-before-loss",
        "Your logits go through softmax twice: they become probabilities, and those are then "
        "treated as logits again. Log-softmax, like `next_token_loss`, has the softmax inside it, "
        "so it must be given the raw logits. Look for a softmax that comes before it.",
        Edit(LOSS, LOG_PROBS, "logits.softmax(-1).log_softmax(-1)"),
        Edit(f"{STEP} {HELD_OUT}", "model(inputs)", "model(inputs).softmax(-1)"),
    ),
    Mistake(
        "targets-shifted-twice",
        "You compare each position's logits with the target of the next position. `make_batch` "
        "has already moved the targets one place ahead of the inputs, so `targets[b, t]` belongs "
        "with `logits[b, t]`. Use both without shifting them.",
        Edit(LOSS, PICKED, "log_probs[:, :-1].gather(-1, targets[:, 1:, None])"),
        Edit(f"{STEP} {HELD_OUT}", "(inputs), targets)", "(inputs)[:, :-1], targets[:, 1:])"),
    ),
    Mistake(
        "targets-not-shifted",
        "Your loss measures how well the model predicts its own inputs, which rewards it for "
        "copying. It should measure how well the model predicts the next tokens. Look at which "
        "ids you pass to the loss.",
        Edit(f"{STEP} {HELD_OUT}", "(inputs), targets)", "(inputs), inputs)"),
    ),
    Mistake(
        "loss-unstable",
        "Your loss is not numerically stable on extreme logits. That happens if a tiny probability "
        "underflows to 0 before its logarithm is taken, or if the exponential of a large logit "
        "overflows to infinity. Adding a small number would only hide that. Find the "
        "log-probabilities without computing the probabilities first: `logsumexp` and "
        "`log_softmax` are both numerically stable.",
        Edit(LOSS, LOG_PROBS, "logits.softmax(-1).log()", spreads=False),
        Edit(LOSS, LOG_PROBS, "logits - logits.exp().sum(-1, keepdim=True).log()", spreads=False),
        Edit(LOSS, LOG_PROBS, "(logits.exp() / logits.exp().sum(-1, True)).log()", spreads=False),
        *(
            Edit(LOSS, LOG_PROBS, f"(logits.softmax(-1) + {tiny}).log()", spreads=False)
            for tiny in ("1e-8", "1e-9", "1e-10", "1e-12")
        ),
    ),
    Mistake(
        "loss-sign",
        "Your loss has the wrong sign. The logarithm of a probability is never positive, while a "
        "loss should be positive, and lower for a better model. Compare your signs with the "
        "formula in the docstring.",
        Edit(LOSS, "return -", "return "),
    ),
    Mistake(
        "loss-without-log",
        "You average the targets' probabilities, and not their logarithms. The cross-entropy "
        "takes the logarithm at each position first, and takes the mean afterwards. Check whether "
        "your code takes a logarithm, and at which point.",
        Edit(LOSS, LOG_PROBS, "logits.softmax(-1)"),
        Edit(LOSS, f"-{PICKED}.mean()", f"-{PICKED}.exp().mean().log()"),
    ),
    Mistake(
        "loss-log-base",
        "Your loss is measured with a logarithm to base 2 or base 10. The cross-entropy uses the "
        "natural logarithm, ln, which torch calls `log`.",
        Edit(LOSS, ".mean()", ".mean() / 0.69314718056"),
        Edit(LOSS, ".mean()", ".mean() / 2.30258509299"),
    ),
    Mistake(
        "softmax-missing",
        "Your loss uses each target's raw logit as if it were a log-probability. A token's "
        "probability also depends on the logits of all the other tokens. Turn the logits into "
        "log-probabilities before you fetch the targets' entries.",
        Edit(LOSS, LOG_PROBS, "logits"),
    ),
    Mistake(
        "wrong-axis",
        "Your probabilities add up to 1 over the positions or over the batch, which is the wrong "
        "dimension. At each position, they must add up to 1 over the vocabulary. The logits have "
        "shape (B, T, V), so check the `dim` of your softmax or `logsumexp`.",
        Edit(LOSS, "dim=-1", "dim=1"),
        Edit(LOSS, "dim=-1", "dim=0"),
    ),
    Mistake(
        "keepdim-missing",
        "You combine two tensors whose dimensions do not line up, because one has lost its last "
        "dimension. `logsumexp` and `sum` remove the dimension that they work along, unless you "
        "pass `keepdim=True`, while `gather` leaves it with size 1. Print the shapes on both "
        "sides of your subtraction or division.",
        Edit(LOSS, ", keepdim=True", ""),
        Edit(LOSS, PICKED, "(logits.gather(-1, targets[..., None]) - logits.logsumexp(-1))"),
    ),
    Mistake(
        "loss-not-averaged",
        "You return the sum of the positions' losses, which grows with the size of the batch. The "
        "cross-entropy is their mean over all B × T positions.",
        Edit(LOSS, ".mean()", ".sum()"),
    ),
    Mistake(
        "loss-not-averaged",
        "Your loss is averaged over only one of the dimensions B and T, and summed over the "
        "other. It must be the mean over all B × T positions. Check what you divide by, or which "
        "dimensions your mean covers.",
        Edit(LOSS, ".mean()", ".sum() / len(targets)"),
        Edit(LOSS, ".mean()", ".sum() / targets.shape[1]"),
    ),
    Mistake(
        "loss-not-averaged",
        "You return a separate loss for each position. The docstring asks for a single number, "
        "which is their mean over all B × T positions.",
        Edit(LOSS, ".mean()", ".squeeze(-1)"),
    ),
    Mistake(
        "loss-not-averaged",
        "Your loss counts only the last position of each window. Generation uses only the last "
        "position, but in training every position has a target, and all of them count in the "
        "mean.",
        Edit(LOSS, ".mean()", "[:, -1].mean()"),
    ),
    Mistake(
        "loss-picks-wrong-logits",
        "Your mean includes the log-probabilities of tokens that are not the target at their "
        "position. Each position must contribute just one number, the log-probability of its own "
        "target. Print the shape of what you average, which should hold B × T numbers. `gather` "
        "can fetch one entry from each row.",
        Edit(LOSS, PICKED, "log_probs[..., targets]"),
        Edit(LOSS, PICKED, "log_probs"),
    ),
    Mistake(
        "loss-picks-wrong-logits",
        "Your loss has an extra division by V, the size of the vocabulary. That happens if you "
        "divide by the number of logits, or if your mean runs over all B × T × V entries, with "
        "zeros for the tokens that are not targets. It must be a mean over the B × T positions.",
        Edit(LOSS, PICKED, "(log_probs * nn.functional.one_hot(targets, logits.shape[-1]))"),
    ),
    Mistake(
        "gradients-not-cleared",
        "Your update uses the model's old gradients as well as this batch's. `backward` adds to "
        "whatever is already in `.grad`, and the model may arrive holding gradients from earlier. "
        "Check that you clear them, and that you do so before `backward`.",
        Edit(STEP, CLEAR, "pass"),
    ),
    Mistake(
        "gradients-missing",
        "When you call `optimizer.step()`, the parameters' gradients are missing or all 0, so the "
        "weights do not change. The step uses whatever `backward` has left in `.grad`. Check that "
        "`backward` is called before the step, and that nothing clears the gradients between the "
        "two.",
        Edit(STEP, BACKWARD, f"{BACKWARD}; {CLEAR}"),
    ),
    Mistake(
        "loss-after-update",
        "You return the loss that the model has after the update. The docstring asks for the loss "
        "before it, which is the one that the gradients came from. There is no need to run the "
        "model a second time.",
        Edit(STEP, "return loss", f"return {MEASURE}"),
    ),
    Mistake(
        "measured-in-training",
        "The model is still in training mode when you run it, so dropout would disturb the "
        "measurement. Put it in evaluation mode before you call it. `torch.no_grad()` does not "
        "change the mode.",
        Edit(HELD_OUT, "model.eval()", "pass"),
    ),
    Mistake(
        "gradients-recorded",
        "Torch is recording for gradients while your model runs, which wastes time and memory "
        "when you only want to measure. Evaluation mode does not stop the recording. The call of "
        "the model must itself be inside a `with torch.no_grad():` block.",
        Edit(HELD_OUT, "torch.no_grad()", "torch.enable_grad()"),
    ),
    Mistake(
        "mode-not-restored",
        "Afterwards the model says that it is in training mode, but the layers inside it are "
        "still in evaluation mode. Assigning to `model.training` changes only the outermost "
        "module. The method `model.train` takes True or False, and sets the mode of every layer.",
        Edit(HELD_OUT, "model.train(was_training)", "model.training = was_training"),
    ),
    Mistake(
        "mode-not-restored",
        "A model that arrives in training mode is left in evaluation mode, so the rest of its "
        "training would have no dropout. `model.training` tells you the mode. Read it before you "
        "change the mode, and put that mode back before you return.",
        Edit(HELD_OUT, "model.train(was_training)", "pass"),
    ),
    Mistake(
        "mode-not-restored",
        "A model that arrives in evaluation mode is left in training mode. You must put back the "
        "mode that you found, whichever it was. `model.training` tells you the mode, if you read "
        "it before you change it.",
        Edit(HELD_OUT, "model.train(was_training)", "model.train()"),
    ),
    Mistake(
        "floor-of-a-bigram",
        "You group together positions that have the same token, even when the tokens before it "
        "differ. A causal model sees all the earlier inputs of its row too, so it can tell those "
        "positions apart. Group the positions by their whole context.",
        Edit("lowest_possible_loss", "tuple(row[: t + 1])", "(row[t],)"),
        Edit("lowest_possible_loss", "tuple(row[: t + 1])", "(t, row[t])"),
    ),
    Mistake(
        "floor-wrong-context",
        "Your context for a position leaves out that position's own input. At position t, the "
        "model sees the inputs from 0 up to and including t. If you use a slice, remember that it "
        "stops just before its end.",
        Edit("lowest_possible_loss", "row[: t + 1]", "row[:t]"),
    ),
    Mistake(
        "floor-wrong-context",
        "Your context for a position includes the next input, which is the very token that it "
        "must predict. At position t, a causal model sees only the inputs from 0 up to and "
        "including t. Check where your context ends.",
        Edit("lowest_possible_loss", "row[: t + 1]", "row[: t + 2]"),
    ),
    Mistake(
        "floor-shares-evenly",
        "You give the same probability to every token that can follow a context. A model gets a "
        "lower loss by giving more to the tokens that follow it more often. Count how many times "
        "each target occurs after that context.",
        Edit("lowest_possible_loss", "group.count(target) / len(group)", "1 / len(set(group))"),
    ),
    Mistake(
        "floor-mean-over-contexts",
        "Each distinct context counts just once in your mean, however often it occurs. The loss "
        "is a mean over all the positions, so a context that occurs three times must count three "
        "times.",
        Edit(
            "lowest_possible_loss",
            "len(group))",
            "len(group)) / len(group)",
            "targets.numel()",
            "len(followers)",
        ),
    ),
]

WINDOWS = "The text supplies its own answers"
CROSS_ENTROPY = "The cross-entropy loss"
COMPUTING = "Computing the loss"
TABLE = "From one row to a table"

PASSAGES: dict[str, str] = {
    "make_batch": WINDOWS,
    "next_token_loss": COMPUTING,
    "train_step": "The optimizer",
    "held_out_loss": "Measuring a loss",
    "lowest_possible_loss": "Challenge: `lowest_possible_loss` (optional, 20 minutes)",
    "ids-for-places": "Several windows make a batch",
    "targets-not-shifted": WINDOWS,
    "targets-shifted-twice": WINDOWS,
    "softmax-before-loss": COMPUTING,
    "id-zero-ignored": CROSS_ENTROPY,
    "loss-sign": CROSS_ENTROPY,
    "loss-without-log": CROSS_ENTROPY,
    "loss-not-averaged": CROSS_ENTROPY,
    "loss-log-base": "Logarithms",
    "next_token_loss wrong-axis": TABLE,
    "next_token_loss keepdim-missing": TABLE,
    "loss-picks-wrong-logits": TABLE,
    "floor-shares-evenly": "How large a step?",
}
