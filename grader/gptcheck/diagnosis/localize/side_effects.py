"""The line on which an answer changes its arguments, or the model that it fills, for the worse."""

import linecache
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

import torch

from gptcheck.diagnosis.program.ownership import own_code
from gptcheck.judging.calling import attempt, copy_call, parameters
from gptcheck.judging.cases import Call, Trial
from gptcheck.judging.comparing import unchanged
from gptcheck.judging.findings import Finding, Place
from gptcheck.judging.structure import sharing_faults
from gptcheck.judging.verdict import Judging
from gptcheck.tracebacks import name_of

MOST_LOOKS = 400
State = Callable[[Call], Any]


def harmful_lines(judging: Judging, fault: Finding) -> Iterator[Place]:
    trials = [t for t in judging.trials if t.actual and not t.actual.error and not t.case.large]
    for trial in trials:
        if judging.exercise.fills_first_argument:
            yield from _in_loading(judging, trial, fault)
        elif "input-changed" in fault.causes:
            yield from _changes(judging, trial, _is_as_given(judging, trial))[:1]


def _is_as_given(judging: Judging, trial: Trial) -> State:
    first, given = judging.exercise.may_change, trial.case.call
    return lambda call: unchanged(
        [call.args[first:], call.kwargs], [given.args[first:], given.kwargs]
    )


def _in_loading(judging: Judging, trial: Trial, fault: Finding) -> list[Place]:
    wanted = parameters(trial.expected.call.args[0])
    name = trial.difference.key if trial.difference else None

    def is_sound(call: Call) -> bool:
        own = parameters(call.args[0])
        return own.keys() >= wanted.keys() and not any(sharing_faults(own, wanted))

    def numbers(call: Call) -> Any:
        parameter = parameters(call.args[0]).get(str(name))
        return None if parameter is None else parameter.tolist()

    loaded = parameters(trial.actual.call.args[0])
    if not loaded.keys() >= wanted.keys() or any(
        each.causes == fault.causes for each in sharing_faults(loaded, wanted)
    ):
        return _changes(judging, trial, is_sound)[-1:]
    return _changes(judging, trial, numbers)[-1:] if name else []


def _changes(judging: Judging, trial: Trial, state: State) -> list[Place]:
    """The answer's own lines during which the state of its arguments changes."""
    call, own = copy_call(trial.case.call), own_code(judging.answer)
    states, lines = [state(call)], list[Place]()

    def on_event(frame: FrameType, event: str, _: Any) -> Any:
        code = frame.f_code
        if code not in own or len(lines) > MOST_LOOKS:
            return None
        caller = frame.f_back
        if event == "line" and not (
            caller and caller.f_code in own
        ):  # A helper is told what to do.
            with torch._C.DisableTorchFunction():
                states.append(state(call))
            text = linecache.getline(code.co_filename, frame.f_lineno).rstrip()
            lines.append(Place(name_of(code), frame.f_lineno, text))
        return on_event

    previous = sys.gettrace()
    sys.settrace(on_event)
    try:
        attempt(lambda: trial.subject(*call.args, **call.kwargs))
    finally:
        sys.settrace(previous)
    states = [*states[1:], state(call)]
    return [line for at, line in enumerate(lines[:MOST_LOOKS]) if states[at] != states[at + 1]]
