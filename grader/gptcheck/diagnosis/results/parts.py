"""Following a fault into the parts that an answer is built from."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from gptcheck.judging.calling import parameters, run
from gptcheck.judging.cases import Trial
from gptcheck.judging.comparing import difference
from gptcheck.judging.delegating import functions_called
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, Report, finding
from gptcheck.topics import EXERCISES, exercises_before
from gptcheck.tracebacks import is_learners
from gptcheck.watching import PartCall, watching

Evaluate = Callable[[str, Any], Report]


def _inherited(report: Report, opening: str) -> Finding:
    lines = (opening, *report.message.splitlines()[1:])
    return Finding(report.causes, lines, places=report.places, sample=report.sample)


def helper_faults(exercise: Exercise, trial: Trial, evaluate: Evaluate) -> Iterator[Finding]:
    """The answer calls an earlier function of the learner's, and would do better without it."""
    with functions_called() as called:
        run(exercise, trial.subject, trial.case)
    for name in exercises_before(exercise.name):
        for code, namespace in called.items():
            helper = namespace.get(name)
            if getattr(helper, "__code__", None) is not code or not is_learners(namespace):
                continue
            namespace[name] = EXERCISES[name].reference
            try:
                mended = run(exercise, trial.subject, trial.case)
            finally:
                namespace[name] = helper
            if not mended.error and not (report := evaluate(name, helper)).passed:
                opening = f"It calls your `{name}`, which does not pass yet. Mend that first:"
                yield _inherited(report, opening)


def _part_names(reference: nn.Module) -> list[str]:
    """The layers with weights that the contract names, looking through containers."""
    names = []
    for name, part in reference.named_children():
        if isinstance(part, nn.Sequential | nn.ModuleList):
            names += [f"{name}.{inner}" for inner, _ in part.named_children()]
        elif list(part.parameters()):
            names.append(name)
    return names


def _calls(exercise: Exercise, module: nn.Module, trial: Trial) -> list[PartCall]:
    with watching(module, _part_names(trial.reference)) as calls:
        run(exercise, module, trial.case)
    return calls


class Stages:
    """The calls of an answer's named parts, beside the reference's."""

    def __init__(self, exercise: Exercise, trial: Trial) -> None:
        self.trial, self.in_any_order = trial, exercise.parts_in_any_order
        self.own, self.wanted = (
            _calls(exercise, module, trial) if trial.case.build else []
            for module in (trial.subject, trial.reference)
        )

    def _differs(self, own: Any, wanted: Any) -> bool:
        return bool(difference(own, wanted, self.trial.case.tolerance))

    def _pairs(self) -> Iterator[tuple[PartCall, PartCall]]:
        unpaired = list(self.own)
        for wanted in self.wanted:
            for index in [i for i, call in enumerate(unpaired) if call.name == wanted.name][:1]:
                yield unpaired.pop(index), wanted

    def faulty_parts(self, evaluate: Evaluate) -> Iterator[Finding]:
        """A part that is given the right input, returns the wrong output, and fails its check."""
        for own, wanted in self._pairs():
            if self._differs(own.output, wanted.output):
                kind = type(self.trial.reference.get_submodule(own.name)).__name__
                built_from = type(self.trial.subject.get_submodule(own.name))
                if kind in EXERCISES and not self._differs(own.input, wanted.input):
                    report = evaluate(kind, built_from)
                    opening = f"The fault is inside `{own.name}`, your `{kind}`. Mend that first:"
                    if not report.passed:
                        yield _inherited(report, opening)
                return

    def call_faults(self) -> Iterator[Finding]:
        """A part that is left out, used twice, or used out of turn."""
        own, wanted = ([call.name for call in calls] for calls in (self.own, self.wanted))
        # Calls do not settle this: a result can be thrown away, or a weight used without a call.
        unused = [name for name in wanted if not self._matters(name)]
        if wanted and not unused:
            unused = [n for n in parameters(self.trial.reference) if not self._matters(n)][:4]
        twice = [name for name in wanted if own.count(name) > wanted.count(name)]
        if self.trial.actual.error:
            return
        if unused:
            names = ", ".join(f"`{name}`" for name in unused)
            also = f" `{twice[0]}` is called more than once." if twice else ""
            yield finding("part-unused", f"Your result does not depend on {names} at all.{also}")
        elif twice and len(wanted) > 1:
            yield finding("part-repeated", f"`{twice[0]}` is called more than once.")
        elif sorted(own) == sorted(wanted) and own != wanted and not self.in_any_order:
            yield finding("parts-out-of-order", f"Your parts run in the order {', '.join(own)}.")

    def _matters(self, name: str) -> bool:
        own = parameters(self.trial.subject)
        weights = [p for path, p in own.items() if f"{path}.".startswith(f"{name}.")]
        result = self.trial.actual.value
        if not isinstance(result, Tensor) or not result.requires_grad:
            return True
        found = torch.autograd.grad(result.sum(), weights, retain_graph=True, allow_unused=True)
        return any(gradient is not None for gradient in found)
