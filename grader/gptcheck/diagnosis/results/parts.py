"""Following a fault into the helpers and layers that an answer is built from."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.judging.calling import parameters, run
from gptcheck.judging.cases import Trial
from gptcheck.judging.comparing import difference
from gptcheck.judging.delegating import functions_called
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import FaultyHelper, Finding, finding
from gptcheck.judging.verdict import Judge
from gptcheck.topics import EXERCISES, exercises_before
from gptcheck.tracebacks import is_learners
from gptcheck.watching import PartCall, watching

# Checks an answer to the named exercise, and returns what is wrong with it, if anything.
FindFault = Callable[[str, Any], Finding | None]

MAX_UNUSED_PARAMETERS_LISTED = 4


def find_faulty_helper(judge: Judge, trial: Trial, find_fault: FindFault) -> Finding | None:
    """Return the fault of an earlier answer that this one calls, and that fails its own check.

    It is blamed only if this answer runs without raising once the reference takes its place.
    """
    exercise = judge.exercise
    called = judge.first_calls
    if trial is not judge.trials[0]:
        with functions_called() as called:
            run(exercise, trial.subject, trial.case)
    for name in exercises_before(exercise.name):
        for code, namespace in list(called.items()):
            helper = namespace.get(name)
            if getattr(helper, "__code__", None) is not code or not is_learners(namespace):
                continue
            namespace[name] = EXERCISES[name].reference
            try:
                with_right_helper = run(exercise, trial.subject, trial.case)
            finally:
                namespace[name] = helper
            if not with_right_helper.error and (fault := find_fault(name, helper)):
                return _blame_helper(FaultyHelper(name), fault)
    return None


def _blame_helper(helper: FaultyHelper, fault: Finding) -> Finding:
    """Return a helper's finding as its caller's. The caller may have faults of its own too."""
    return replace(fault, faulty_helpers=(helper, *fault.faulty_helpers), is_whole=None)


class PartCalls:
    """The calls of a module's named layers in one trial, beside the reference's."""

    def __init__(self, exercise: Exercise, trial: Trial) -> None:
        self.exercise = exercise
        self.trial = trial
        self.actual = self._record_calls(trial.subject)
        self.expected = self._record_calls(trial.reference)

    def find_faulty_part(self, find_fault: FindFault) -> Finding | None:
        """Return the fault of the first layer whose output is wrong, if it fails its own check."""
        for actual, expected in self._pair_calls():
            if not self._differs(actual.output, expected.output):
                continue
            exercise = type(self.trial.reference.get_submodule(actual.name)).__name__
            if exercise not in EXERCISES or self._differs(actual.input, expected.input):
                return None
            learners_class = type(self.trial.subject.get_submodule(actual.name))
            fault = find_fault(exercise, learners_class)
            return _blame_helper(FaultyHelper(exercise, actual.name), fault) if fault else None
        return None

    def find_misused_part(self) -> Finding | None:
        """Find a layer that is left out, used twice, or used out of turn."""
        actual = [call.name for call in self.actual]
        expected = [call.name for call in self.expected]
        if not expected:
            return None
        # Calls do not settle this: a result can be thrown away, or a weight used without a call.
        unused = [name for name in expected if not self._affects_result(name)]
        if not unused:
            names = parameters(self.trial.reference)
            unused = [name for name in names if not self._affects_result(name)]
            unused = unused[:MAX_UNUSED_PARAMETERS_LISTED]
        repeated = [name for name in expected if self._is_repeated(name)]

        if unused:
            listed = ", ".join(f"`{name}`" for name in unused)
            fact = (
                f"Your result does not depend on {listed} at all. Check that `forward` uses "
                "everything that `__init__` builds, and that each output is passed on."
            )
            if repeated:
                fact += f" You also call `{repeated[0]}` more often than it is needed."
            return finding("part-unused", fact)
        if repeated and len(expected) > 1:
            return finding(
                "part-repeated",
                f"You call `{repeated[0]}` {actual.count(repeated[0])} times in one forward pass. "
                "Check whether you apply it again to a value that has already been through it.",
            )
        is_reordered = actual != expected and sorted(actual) == sorted(expected)
        if is_reordered and not self.exercise.parts_in_any_order:
            listed = ", ".join(f"`{name}`" for name in actual)
            return finding(
                "parts-out-of-order",
                f"Your layers run in this order: {listed}. Compare that with the docstring, and "
                "check that each layer gets the input that is meant for it.",
            )
        return None

    def _is_repeated(self, name: str) -> bool:
        """Return whether a layer is called too often, and not just once for each row or token."""
        extra_calls = sum(call.name == name for call in self.actual) - sum(
            call.name == name for call in self.expected
        )
        gets_more = _count_inputs(self.actual, name) > _count_inputs(self.expected, name)
        return extra_calls > 0 and gets_more

    def _record_calls(self, module: nn.Module) -> list[PartCall]:
        if not self.trial.case.build:
            return []
        with watching(module, _list_layers(self.trial.reference)) as calls:
            run(self.exercise, module, self.trial.case)
        return calls

    def _pair_calls(self) -> Iterator[tuple[PartCall, PartCall]]:
        """Yield the answer's next call of each layer that the reference calls, with that call."""
        unpaired = list(self.actual)
        for expected in self.expected:
            names = [call.name for call in unpaired]
            if expected.name in names:
                yield unpaired.pop(names.index(expected.name)), expected

    def _differs(self, actual: Any, expected: Any) -> bool:
        return difference(actual, expected, self.trial.case.tolerance) is not None

    def _affects_result(self, name: str) -> bool:
        """Return whether the result depends on a layer or parameter. True if that is not known."""
        result = self.trial.actual.value
        if not isinstance(result, Tensor) or not result.requires_grad:
            return True
        weights = [
            parameter
            for path, parameter in parameters(self.trial.subject).items()
            if path == name or path.startswith(f"{name}.")
        ]
        gradients = torch.autograd.grad(result.sum(), weights, retain_graph=True, allow_unused=True)
        if any(gradient is not None for gradient in gradients):
            return True
        return self._changes_with(weights)  # It may be used, and only be detached.

    def _changes_with(self, weights: list[nn.Parameter]) -> bool:
        originals = [weight.data for weight in weights]
        try:
            for weight in weights:
                weight.data = 2 * weight.data + 1
            changed = run(self.exercise, self.trial.subject, self.trial.case)
        finally:
            for weight, original in zip(weights, originals, strict=True):
                weight.data = original
        return self._differs(changed.value, self.trial.actual.value)


def _count_inputs(calls: list[PartCall], name: str) -> int:
    """Return how many numbers go into a layer, over all its calls."""
    inputs = [call.input for call in calls if call.name == name]
    return sum(value.numel() for value in inputs if isinstance(value, Tensor))


def _list_layers(reference: nn.Module) -> list[str]:
    """Return the names of a module's layers that have weights, looking inside containers."""
    names = []
    for name, layer in reference.named_children():
        if isinstance(layer, nn.Sequential | nn.ModuleList):
            names += [f"{name}.{inner}" for inner, _ in layer.named_children()]
        elif list(layer.parameters()):
            names.append(name)
    return names
