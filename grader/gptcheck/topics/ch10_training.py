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
    yield Case(Call(2 * randn(2, 3, 5), randint(5, (2, 3))), "with a batch above 1")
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
        yield finding("update-count", f"You call `optimizer.step()` {updates} times, not once.")
    elif difference(gradients, right_gradients, 1e-4):
        yield finding(
            "update-gradients",
            "At `optimizer.step()`, the gradients are not those of this batch's loss alone. Look "
            "at what clears, adds to or rescales them before it.",
        )
    elif difference(weights, right_weights, 1e-4):
        yield finding("weights-changed", "Something besides the optimizer changes the weights.")
    else:
        yield finding("loss-misreported", "The update is right, but not the number you return.")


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
        "Targets with id 0 are left out of your mean. Here 0 is a token like any other.",
        Edit("next_token_loss", "unsqueeze(-1)).mean()", "unsqueeze(-1))[targets != 0].mean()"),
    ),
    Mistake(
        "targets-not-shifted",
        "Your targets are the inputs themselves, so a model would learn to copy. Each target is "
        "the token that comes one place later in the text.",
        Edit(BATCH, "places + 1", "places"),
    ),
    Mistake(
        "targets-wrong-shift",
        "Each target must be the token one place after its input. Yours come from another place.",
        Edit(BATCH, "places + 1", "places - 1"),
        Edit(BATCH, "places + 1", "places + 2"),
        Edit(BATCH, "places + 1", "places + length"),
        Edit(BATCH, "tokens[places + 1]", "tokens[starts + length]"),
        Edit(BATCH, PAIR, "tokens[places - 1], tokens[places]"),
        Edit(
            BATCH,
            "tokens[places + 1]",
            "torch.stack([tokens[s + length : s + 2 * length] for s in starts])",
        ),
    ),
    Mistake(
        "targets-from-inputs",
        "You shift the inputs to make the targets, so the last target is wrong or missing. It "
        "lies just past the inputs, in the text.",
        Edit(BATCH, "tokens[places + 1]", "tokens[places].roll(-1, 1)"),
        Edit(BATCH, "tokens[places + 1]", "tokens[places][:, 1:]"),
        Edit(BATCH, PAIR, "tokens[places][:, :-1], tokens[places][:, 1:]"),
    ),
    Mistake(
        "ids-for-places",
        "Ids and places are confused. Add 1 to a place in the text, and return the id found there.",
        Edit(BATCH, "tokens[places + 1]", "tokens[places] + 1"),
        Edit(BATCH, PAIR, "places, places + 1"),
    ),
    Mistake(
        "results-swapped",
        "You return the targets first. The order is inputs, targets.",
        Edit(BATCH, PAIR, "tokens[places + 1], tokens[places]"),
    ),
    Mistake(
        "softmax-before-loss",
        "Softmax is applied twice: the loss is given probabilities, and treats them as logits. "
        "Give it the model's logits, with no softmax.",
        Edit(LOSS, LOG_PROBS, "logits.softmax(-1).log_softmax(-1)"),
        Edit(f"{STEP} {HELD_OUT}", "model(inputs)", "model(inputs).softmax(-1)"),
    ),
    Mistake(
        "targets-shifted-twice",
        "You shift the targets again. They are already one place ahead of the inputs, so "
        "targets[b, t] goes with logits[b, t].",
        Edit(LOSS, PICKED, "log_probs[:, :-1].gather(-1, targets[:, 1:, None])"),
        Edit(f"{STEP} {HELD_OUT}", "(inputs), targets)", "(inputs)[:, :-1], targets[:, 1:])"),
    ),
    Mistake(
        "targets-not-shifted",
        "You score the logits against the inputs, so the model would learn to copy. Score them "
        "against the targets.",
        Edit(f"{STEP} {HELD_OUT}", "(inputs), targets)", "(inputs), inputs)"),
    ),
    Mistake(
        "loss-unstable",
        "You compute exponentials or probabilities, and then take a logarithm. On extreme logits "
        "they overflow, or round to 0, before that. Use `logsumexp` or `log_softmax`, which are "
        "numerically stable.",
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
        "Your loss has the wrong sign. The logarithm of a probability is negative, and the loss "
        "is minus that.",
        Edit(LOSS, "return -", "return "),
    ),
    Mistake(
        "loss-without-log",
        "You average the targets' probabilities. The loss averages minus their logarithms.",
        Edit(LOSS, LOG_PROBS, "logits.softmax(-1)"),
        Edit(LOSS, f"-{PICKED}.mean()", f"-{PICKED}.exp().mean().log()"),
    ),
    Mistake(
        "loss-log-base",
        "Your logarithm has another base. The loss uses the natural one, `log`.",
        Edit(LOSS, ".mean()", ".mean() / 0.69314718056"),
        Edit(LOSS, ".mean()", ".mean() / 2.30258509299"),
    ),
    Mistake(
        "softmax-missing",
        "You use the target's logit as it is. Its probability depends on all the other logits too.",
        Edit(LOSS, LOG_PROBS, "logits"),
    ),
    Mistake(
        "wrong-axis",
        "Your softmax goes along the wrong dimension. Each position's probabilities add up to 1 "
        "over the vocabulary, which is the last dimension.",
        Edit(LOSS, "dim=-1", "dim=1"),
        Edit(LOSS, "dim=-1", "dim=0"),
    ),
    Mistake(
        "keepdim-missing",
        "The sum over the vocabulary drops its dimension, so it no longer lines up with the "
        "logits. Look at `keepdim`.",
        Edit(LOSS, ", keepdim=True", ""),
        Edit(LOSS, PICKED, "(logits.gather(-1, targets[..., None]) - logits.logsumexp(-1))"),
    ),
    Mistake(
        "loss-not-averaged",
        "The loss is one number: the mean over all B × T positions. Yours is a sum, or covers "
        "only some of them.",
        Edit(LOSS, ".mean()", ".sum()"),
        Edit(LOSS, ".mean()", ".sum() / len(targets)"),
        Edit(LOSS, ".mean()", ".sum() / targets.shape[1]"),
        Edit(LOSS, ".mean()", ".squeeze(-1)"),
        Edit(LOSS, ".mean()", "[:, -1].mean()"),
    ),
    Mistake(
        "loss-picks-wrong-logits",
        "You average too many log-probabilities. Each position gives just one, that of its own "
        "target, which `gather` can fetch.",
        Edit(LOSS, PICKED, "log_probs[..., targets]"),
        Edit(LOSS, PICKED, "log_probs"),
        Edit(LOSS, PICKED, "(log_probs * nn.functional.one_hot(targets, logits.shape[-1]))"),
    ),
    Mistake(
        "gradients-not-cleared",
        "The model's old gradients are not cleared, and `backward` adds to whatever is there. "
        "Clear them before it: a model may arrive holding some.",
        Edit(STEP, CLEAR, "pass"),
    ),
    Mistake(
        "gradients-missing",
        "At `optimizer.step()` there are no gradients yet, or none any more. The order is: clear, "
        "`backward`, step.",
        Edit(STEP, BACKWARD, f"{BACKWARD}; {CLEAR}"),
    ),
    Mistake(
        "loss-after-update",
        "You return the loss after the update. Return the one that the gradients came from.",
        Edit(STEP, "return loss", f"return {MEASURE}"),
    ),
    Mistake(
        "measured-in-training",
        "The model runs in training mode, where dropout would disturb the measurement.",
        Edit(HELD_OUT, "model.eval()", "pass"),
    ),
    Mistake(
        "gradients-recorded",
        "Gradients are recorded while the model runs, which costs time and memory for nothing. "
        "Evaluation mode does not stop that: `torch.no_grad()` does.",
        Edit(HELD_OUT, "torch.no_grad()", "torch.enable_grad()"),
    ),
    Mistake(
        "mode-not-restored",
        "The model is not left in the mode in which it arrived. Note `model.training` first, and "
        "put it back with `model.train`, which reaches every layer.",
        Edit(HELD_OUT, "model.train(was_training)", "model.training = was_training"),
        Edit(HELD_OUT, "model.train(was_training)", "pass"),
        Edit(HELD_OUT, "model.train(was_training)", "model.train()"),
    ),
    Mistake(
        "floor-of-a-bigram",
        "You group the positions by their own token alone, as a bigram model must. A GPT can also "
        "tell them apart by everything that came before.",
        Edit("lowest_possible_loss", "tuple(row[: t + 1])", "(row[t],)"),
        Edit("lowest_possible_loss", "tuple(row[: t + 1])", "(t, row[t])"),
    ),
    Mistake(
        "floor-wrong-context",
        "You let a position see too little, or too much. It sees its own input and the earlier "
        "ones, and no later one.",
        Edit("lowest_possible_loss", "row[: t + 1]", "row[:t]"),
        Edit("lowest_possible_loss", "row[: t + 1]", "row[: t + 2]"),
    ),
    Mistake(
        "floor-shares-evenly",
        "You give every target that can follow a context the same probability. A model does "
        "better by favouring those that follow it more often.",
        Edit("lowest_possible_loss", "group.count(target) / len(group)", "1 / len(set(group))"),
    ),
    Mistake(
        "floor-mean-over-contexts",
        "Each different context counts once in your mean. The loss is a mean over positions, so "
        "one that occurs three times counts three times.",
        Edit(
            "lowest_possible_loss",
            "len(group))",
            "len(group)) / len(group)",
            "targets.numel()",
            "len(followers)",
        ),
    ),
]
