"""Finding the line on which an answer damages its arguments, or the model that it fills.

The answer is run one line at a time, and its arguments are looked at after each. This needs no
source.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import Any

import torch

from gptcheck.diagnosis.program.ownership import find_code_objects
from gptcheck.judging.calling import attempt, copy_call, parameters
from gptcheck.judging.cases import Call, Trial
from gptcheck.judging.comparing import unchanged
from gptcheck.judging.findings import Finding, Place
from gptcheck.judging.structure import sharing_faults
from gptcheck.judging.verdict import Judge
from gptcheck.tracebacks import place_in

MAX_LINES_WATCHED = 400

# Reads some fact about a call's arguments. A line is of interest if it changes that fact.
ReadState = Callable[[Call], Any]


def find_harmful_line(judge: Judge, fault: Finding) -> Place | None:
    """Return the line that first changes an input, or that last spoils a model being loaded."""
    for trial in judge.trials:
        if not trial.has_run or trial.actual.error or trial.case.large:
            continue
        if judge.exercise.fills_first_argument:
            if lines := _find_bad_loading_lines(judge, trial, fault):
                return lines[-1]
        elif "input-changed" in fault.causes:
            is_intact = partial(_are_inputs_intact, trial.case.call, judge.exercise.may_change)
            if lines := _find_lines_that_change(judge, trial, is_intact):
                return lines[0]
    return None


def _are_inputs_intact(original: Call, changeable: int, call: Call) -> bool:
    now = [call.args[changeable:], call.kwargs]
    return unchanged(now, [original.args[changeable:], original.kwargs])


def _find_bad_loading_lines(judge: Judge, trial: Trial, fault: Finding) -> list[Place]:
    """Return the lines that break the model's structure, or else that fill a wrong parameter."""
    expected = parameters(trial.expected.call.args[0])
    wrong_name = trial.difference.key if trial.difference else None

    def has_right_structure(call: Call) -> bool:
        actual = parameters(call.args[0])
        return actual.keys() >= expected.keys() and not any(sharing_faults(actual, expected))

    def read_wrong_parameter(call: Call) -> Any:
        parameter = parameters(call.args[0]).get(str(wrong_name))
        return None if parameter is None else parameter.tolist()

    loaded = parameters(trial.actual.call.args[0])
    lacks_parameters = not loaded.keys() >= expected.keys()
    if lacks_parameters or fault.causes in [bad.causes for bad in sharing_faults(loaded, expected)]:
        return _find_lines_that_change(judge, trial, has_right_structure)
    if wrong_name:
        return _find_lines_that_change(judge, trial, read_wrong_parameter)
    return []


def _find_lines_that_change(judge: Judge, trial: Trial, read_state: ReadState) -> list[Place]:
    """Run the answer, and return its lines during which the state of its arguments changes."""
    call = copy_call(trial.case.call)
    learners_code = find_code_objects(judge.answer)
    lines: list[Place] = []
    states = []  # Before each of those lines, and then at the end.

    def on_event(frame: FrameType, event: str, _: Any) -> Any:
        if frame.f_code not in learners_code or len(lines) > MAX_LINES_WATCHED:
            return None
        # A helper only does what it is told, so the line that calls it gets the blame.
        is_in_helper = frame.f_back is not None and frame.f_back.f_code in learners_code
        if event == "line" and not is_in_helper:
            with torch._C.DisableTorchFunction():
                states.append(read_state(call))
            lines.append(place_in(frame.f_code, frame.f_lineno))
        return on_event

    old_tracer = sys.gettrace()
    sys.settrace(on_event)
    try:
        attempt(lambda: trial.subject(*call.args, **call.kwargs))
    finally:
        sys.settrace(old_tracer)
    states.append(read_state(call))
    watched = enumerate(lines[:MAX_LINES_WATCHED])
    return [line for index, line in watched if states[index] != states[index + 1]]
