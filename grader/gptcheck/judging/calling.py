"""Running an answer on one case, and recording everything that it did."""

import copy
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack

from gptcheck.judging.cases import Call, Case, Outcome, Weights
from gptcheck.judging.comparing import WrongForm, plain
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.output import captured_output
from gptcheck.judging.settings import settings_kept

Module = TypeVar("Module", bound=nn.Module)


class Watcher(TorchFunctionMode):
    """Sees the calls of torch that code makes, and leaves torch clean even if that is stopped."""

    # A stop inside torch can put a mode back on torch's stack later. It must then do nothing.
    finished = False

    def __exit__(self, *exception: Any) -> None:
        self.finished = True
        # Stopped code may not have left its own modes, such as `with torch.device(...)`.
        while self in _get_current_function_mode_stack():
            super().__exit__(*exception)


class Spy(Watcher):
    """Notes the torch functions called, and makes dropout repeatable.

    Dropout becomes a fixed curve of each number alone. A result then shows where dropout was
    applied and with what probability, however the answer lays out or loops over its tensors.
    """

    def __init__(self, outcome: Outcome) -> None:
        super().__init__()
        self.outcome = outcome

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if self.finished:
            return func(*args, **kwargs)
        name = getattr(func, "__name__", "").split(".")[0]  # torch.ops adds ".default".
        self.outcome.torch_calls.add(name.removeprefix("special_").strip("_"))
        if name not in ("dropout", "dropout_"):
            return func(*args, **kwargs)
        given = dict(zip(("input", "p", "train"), args, strict=False)) | kwargs
        x, p = given["input"], given["p"]
        active = given.get("training", given.get("train")) and 0 < p <= 1
        if not active or bool((x == 1).all()):  # Dropping ones makes a mask, to be used by hand.
            return func(*args, **kwargs)
        self.outcome.dropouts.append(p)
        source = x.clone()
        curved = source * (1 + p * (1 + source.tanh()))
        return x.copy_(curved) if given.get("inplace") or name == "dropout_" else curved


def copy_call(call: Call) -> Call:
    """A copy of the arguments, for an answer to use or spoil."""
    memo: dict[int, Any] = {}  # Shared, so that a copied optimizer holds the copied model.

    def copied(value: Any) -> Any:
        if type(value) is dict:
            return {key: copied(item) for key, item in value.items()}
        if isinstance(value, Tensor):
            return value.clone()
        twin = copy.deepcopy(value, memo)
        if isinstance(value, nn.Module):  # deepcopy leaves gradients behind.
            for old, new in zip(value.parameters(), twin.parameters(), strict=True):
                new.grad = None if old.grad is None else old.grad.clone()
        return twin

    return Call(*map(copied, call.args), **copied(call.kwargs))


def parameters(module: nn.Module) -> dict[str, nn.Parameter]:
    """Parameters by name, with a shared one under each of its names."""
    return dict(module.named_parameters(remove_duplicate=False))


@torch.no_grad()
def randomise(module: nn.Module) -> Weights:
    """Give every parameter telling values: fresh norms, for one, would hide swapped norms."""
    for name, parameter in module.named_parameters():
        if parameter.dim() == 2:
            parameter.normal_(std=parameter.shape[1] ** -0.5)
        else:
            parameter.normal_(mean=1.0 if name.endswith("scale") else 0.0, std=0.4)
    return {name: parameter.detach() for name, parameter in parameters(module).items()}


def randomised(module: Module) -> Module:
    """The module itself, with telling values and in eval mode, to be passed to an answer."""
    randomise(module)
    return module.eval()


def construct(answer: Any, build: Call) -> Any:
    """Call a module exercise's constructor."""
    build = copy_call(build)
    return answer(*build.args, **build.kwargs)


def attempt(function: Callable[[], Any]) -> Outcome:
    """Call the learner's code, and keep whatever it returns, raises or prints."""
    outcome = Outcome()
    random_state = torch.get_rng_state()
    with captured_output() as printed, settings_kept() as outcome.changes, Spy(outcome):
        try:
            outcome.value = function()
        except (Exception, SystemExit) as error:
            outcome.error = error
    outcome.printed = printed.text
    outcome.drew_random = not torch.equal(random_state, torch.get_rng_state())
    return outcome


def run(exercise: Exercise, subject: Any, case: Case) -> Outcome:
    """Run a function, or a module that has been built and loaded, on a case."""
    call = copy_call(case.call)
    if case.sliced:
        call.args = tuple(
            _as_slice(each) if isinstance(each, Tensor) else each for each in call.args
        )
    if case.build:
        subject.train(case.training)
    with torch.set_grad_enabled(torch.is_grad_enabled() and not case.large):
        outcome = attempt(lambda: plain(subject(*call.args, **call.kwargs)))
    outcome.call, outcome.returned = call, outcome.value
    if outcome.error is None and exercise.fills_first_argument:
        outcome.value = {name: plain(p).detach() for name, p in parameters(call.args[0]).items()}
    elif outcome.error is None and exercise.observe:
        try:
            outcome.value = exercise.observe(outcome.value, call)
        except WrongForm as error:
            outcome.error = error
    elif outcome.error is None and exercise.summarise:
        outcome.value = exercise.summarise(outcome.value, case.call)
    return outcome


def _as_slice(tensor: Tensor) -> Tensor:
    """The same numbers, cut out of a larger tensor, so that `view` can join no two axes."""
    larger = tensor.new_zeros([size + 1 for size in tensor.shape])
    return larger[tuple(map(slice, tensor.shape))].copy_(tensor)


def run_backward(subject: Any, case: Case) -> Outcome:
    """The gradients of a fixed blend of the results: by argument index, and by parameter name."""
    leaves: dict[int | str, Tensor] = {}
    call = copy_call(case.call)
    args = list(call.args)
    for index, value in enumerate(args):
        if isinstance(value, Tensor) and value.is_floating_point():
            leaves[index] = value.requires_grad_()
            args[index] = value.clone()
        elif isinstance(value, nn.Module):
            leaves |= {f"argument {index}'s {n}": p for n, p in parameters(value).items()}
    if case.build:
        subject.train(case.training)
        leaves |= {name: p for name, p in parameters(subject).items() if p.requires_grad}

    def gradients() -> dict[int | str, Tensor | None]:
        blend = torch.zeros(())
        for i, result in enumerate(_tensors(plain(subject(*args, **call.kwargs)))):
            factors = torch.cos(1.7 * torch.arange(result.numel()) + i).view(result.shape)
            blend = blend + (result * factors).sum()
        if not blend.requires_grad:
            return dict.fromkeys(leaves)
        found = torch.autograd.grad(blend, list(leaves.values()), allow_unused=True)
        return dict(zip(leaves, found, strict=True))

    return attempt(gradients) if leaves else Outcome({})


def _tensors(value: Any) -> Iterator[Tensor]:
    yield from [value] if isinstance(value, Tensor) else value
