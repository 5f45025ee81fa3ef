"""Finding the line where an answer's values part from the reference's. This needs no source."""

import re

from gptcheck.diagnosis.program.ownership import find_code_objects
from gptcheck.diagnosis.program.tracing import Step, tracing
from gptcheck.diagnosis.program.values import MAX_WORK, ReferenceValues, follow_values
from gptcheck.judging.calling import run
from gptcheck.judging.cases import Outcome
from gptcheck.judging.findings import Divergence, Pointer, point_to
from gptcheck.judging.verdict import Judge
from gptcheck.tracebacks import place_in

ASSIGNMENT = re.compile(r"\s*([\w.]+) = ")


def find_divergence(judge: Judge) -> Pointer | None:
    """Return the first line that makes a value which matches none of the reference's."""
    trial = next((trial for trial in judge.trials if trial.difference), None)
    if trial is None or trial.case.large:
        return None
    if trial.expected.drew_random:  # A right answer may draw other numbers.
        return None
    learners_code = find_code_objects(judge.answer)
    outcome = Outcome()
    with tracing(MAX_WORK, in_detail=lambda code: code in learners_code) as trace:
        outcome = run(judge.exercise, trial.subject, trial.case)
    trail = follow_values(trace.steps, outcome.returned, ReferenceValues(judge.exercise, trial))
    if trail.first_wrong is None:
        return None

    place = place_in(trail.first_wrong.code, trail.first_wrong.line)
    reason = Divergence(place.line)
    if trail.last_right and trail.last_right_in_reference and trail.last_right.line < place.line:
        reason = Divergence(
            place.line,
            last_right_line=trail.last_right.line,
            learner_name=_name_variable(trail.last_right),
            reference_name=_name_variable(trail.last_right_in_reference),
        )
    return point_to([place], reason)


def _name_variable(step: Step) -> str:
    """Return the variable that a step's line assigns to, or ""."""
    assignment = ASSIGNMENT.match(place_in(step.code, step.line).text)
    return assignment[1] if assignment else ""
