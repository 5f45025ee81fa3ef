"""Finding the line where an answer's values part from the reference's. This needs no source."""

from gptcheck.diagnosis.program.ownership import find_code_objects
from gptcheck.diagnosis.program.tracing import tracing
from gptcheck.diagnosis.program.values import MAX_WORK, ReferenceValues, follow_values
from gptcheck.judging.calling import run
from gptcheck.judging.cases import Outcome
from gptcheck.judging.findings import Place
from gptcheck.judging.verdict import Judge
from gptcheck.tracebacks import place_in


def find_divergence(judge: Judge) -> Place | None:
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
    return place_in(trail.first_wrong.code, trail.first_wrong.line)
