"""Cases for training: chapter 10."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn, randint, randn, tensor

import gptref
from gptcheck.judging.exercise import Call, Case, Exercise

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


def the_update(loss: Any, call: Call) -> tuple:
    model, optimizer = call.args[:2]
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    return loss, len(optimizer.used), next(iter(optimizer.used), torch.zeros_like(weights)), weights


def held_out_loss() -> Iterator[Case]:
    yield Case(Call(TinyModel().train(), *_batch()), tolerance=1e-4)
    yield Case(Call(TinyModel().eval(), *_batch()), "on a model in eval mode", tolerance=1e-4)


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


EXERCISES = [
    Exercise(
        gptref.make_batch, "10_training", make_batch, gradients=False, results=("inputs", "targets")
    ),
    Exercise(gptref.next_token_loss, "10_training", next_token_loss, READY_MADE_LOSS),
    Exercise(
        gptref.train_step,
        "10_training",
        train_step,
        gradients=False,
        may_change=2,
        observe=the_update,
        results=("the loss", "the number of updates", "the gradients used", "the new weights"),
    ),
    Exercise(
        gptref.held_out_loss,
        "10_training",
        held_out_loss,
        gradients=False,
        observe=the_conditions,
        results=("the loss", "the mode of the run", "gradient recording", "the mode afterwards"),
    ),
]
