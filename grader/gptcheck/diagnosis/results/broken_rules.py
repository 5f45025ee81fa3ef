"""The rules that an answer breaks besides giving wrong results.

The judging stops at the first failure, so it never looks at these in such an answer. They are
separate mistakes, and the causes are not all that is wrong while one of them is untold.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gptcheck.diagnosis.program.tracing import tensors_in
from gptcheck.diagnosis.results.analysis import Analysis, Certainty
from gptcheck.diagnosis.results.known_mistakes import build_mistaken, drop_styles
from gptcheck.judging import rules
from gptcheck.judging.calling import run, run_backward
from gptcheck.judging.cases import Trial
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Finding, finding
from gptcheck.judging.verdict import Judge


def find_broken_rules(judge: Judge, analysis: Analysis) -> list[Finding]:
    """Return each rule that an answer breaks, unless that follows from a cause that is named."""
    exercise = judge.exercise
    trials = _list_finished_trials(judge)
    faults = list(_list_broken_rules(exercise, trials))
    if analysis.certainty is Certainty.REPRODUCED and (
        fault := _find_no_gradient(exercise, trials)
    ):
        faults.append(fault)
    explained = set(analysis.finding.causes)
    if faults and analysis.mistakes:
        mistaken_trials = _run_mistaken(exercise, analysis, trials)
        consequences = [*_list_broken_rules(exercise, mistaken_trials)]
        consequences += filter(None, [_find_no_gradient(exercise, mistaken_trials)])
        explained.update(cause for fault in consequences for cause in fault.causes)
    return [fault for fault in faults if explained.isdisjoint(fault.causes)]


def is_fully_explained(judge: Judge, analysis: Analysis) -> bool:
    """Return whether an answer would pass if the reference made the same known mistakes."""
    trials = _list_finished_trials(judge)
    has_unseen_trials = len(trials) < len(judge.trials)
    if analysis.certainty is not Certainty.REPRODUCED or not analysis.is_telling:
        return False
    has_unnamed_mistake = len(drop_styles(analysis.hypothesis)) > len(analysis.mistakes)
    if has_unseen_trials or has_unnamed_mistake:
        return False
    mistaken_trials = _run_mistaken(judge.exercise, analysis, trials)
    beside_mistaken = [
        _take_as_reference(judge.exercise, mistaken, trial)
        for trial, mistaken in zip(trials, mistaken_trials, strict=True)
    ]
    return rules.check_right_results(judge.exercise, beside_mistaken) is None


def _take_as_reference(exercise: Exercise, mistaken: Trial, trial: Trial) -> Trial:
    """Return a trial in which the answer is expected to do what the mistaken reference did."""
    gradients: dict[int | str, Any] = {}
    case = replace(trial.case, gradients=trial.case.gradients and not trial.actual.drew_random)
    if exercise.gradients and case.gradients:
        gradients = run_backward(mistaken.subject, case).value or {}
    # A mistake can leave a layer unused, and so without a gradient.
    reached = {key: gradient for key, gradient in gradients.items() if gradient is not None}
    return replace(
        trial,
        case=case,
        reference=mistaken.subject,
        expected=mistaken.actual,
        expected_gradients=reached,
    )


def _list_finished_trials(judge: Judge) -> list[Trial]:
    """Return the small trials on which the answer gave a result."""
    small = [trial for trial in judge.trials if not trial.case.large]
    return [trial for trial in small if trial.has_run and not trial.actual.error]


def _run_mistaken(exercise: Exercise, analysis: Analysis, trials: list[Trial]) -> list[Trial]:
    """Return the same trials, as run by the reference with the known mistakes in it."""
    mistaken_trials = []
    for trial in trials:
        subject = build_mistaken(exercise, analysis.hypothesis, trial)
        outcome = run(exercise, subject, trial.case)
        mistaken_trials.append(replace(trial, subject=subject, actual=outcome))
    return mistaken_trials


def _list_broken_rules(exercise: Exercise, trials: list[Trial]) -> Iterator[Finding]:
    """Yield the broken rules that can be seen whatever the results are, each once."""
    for rule in (rules.find_changed_input, _find_setting_change, _find_wrong_precision):
        faults = (rule(exercise, trial) for trial in trials)
        if fault := next(filter(None, faults), None):
            yield fault


def _find_setting_change(exercise: Exercise, trial: Trial) -> Finding | None:
    return rules.find_changed_settings(trial.actual)


def _find_wrong_precision(exercise: Exercise, trial: Trial) -> Finding | None:
    pairs = zip(tensors_in(trial.actual.value), tensors_in(trial.expected.value), strict=False)
    for actual, expected in pairs:
        is_same_kind = actual.is_floating_point() == expected.is_floating_point()
        if is_same_kind and actual.shape == expected.shape and actual.dtype != expected.dtype:
            return finding(
                "wrong-dtype",
                f"Your result has the dtype `{actual.dtype}`, and it must have `{expected.dtype}`. "
                "Look at where you create or convert a tensor.",
            )
    return None


def _find_no_gradient(exercise: Exercise, trials: list[Trial]) -> Finding | None:
    """Find a result through which no gradient at all can flow."""
    trial = next((trial for trial in trials if trial.case.gradients), None)
    if not exercise.gradients or trial is None or not _has_gradient(trial.reference, trial):
        return None
    if _has_gradient(trial.subject, trial) is not False:
        return None
    return finding(
        "gradient-cut",
        "No gradient flows back through your result, so a model could not be trained with it.",
        hint=rules.WHAT_CUTS_GRADIENTS,
    )


def _has_gradient(subject: object, trial: Trial) -> bool | None:
    """Return whether a gradient reaches any input or parameter, or None if computing it raises."""
    outcome = run_backward(subject, trial.case)
    if outcome.error:
        return None
    return any(gradient is not None for gradient in outcome.value.values())
