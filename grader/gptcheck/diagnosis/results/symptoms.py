"""Describing what goes wrong, with no search for a cause. The rest of a diagnosis adds to this."""

from dataclasses import replace

from gptcheck.diagnosis.results.errors.exceptions import explain_error, find_error_site
from gptcheck.judging.cases import Trial, first_failed
from gptcheck.judging.describing import call_evidence, result_evidence, sample_difference
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import EvidenceKind, Failure, Finding, Sample
from gptcheck.judging.limits import TooSlow
from gptcheck.judging.verdict import Judge
from gptcheck.tracebacks import one_line


def describe_symptom(judge: Judge, failure: Failure) -> Finding:
    """Return what goes wrong, and neither why nor where. This is all that `diagnose=False` says."""
    if isinstance(failure.error, TooSlow):
        return explain_failure(judge.exercise, failure)
    if failure.finding:
        return failure.finding
    if failure.error:
        return Finding(error=one_line(failure.error), evidence=failure.evidence)
    trial = first_failed(judge.trials)
    assert trial
    return replace(describe_trial(judge.exercise, trial), site=None, sample=take_sample(judge))


def describe_trial(exercise: Exercise, trial: Trial) -> Finding:
    """Return a finding with no cause: the call that a trial failed on, and what came of it."""
    if error := trial.actual.error:
        evidence = call_evidence(exercise, trial.case, EvidenceKind.RAISES)
        return Finding(evidence=evidence, error=one_line(error), site=find_error_site(error))
    if trial.actual.dropouts:  # The numbers come from the check's stand-in, and would mislead.
        evidence = call_evidence(exercise, trial.case, EvidenceKind.WRONG_WITH_DROPOUT)
        return Finding(evidence=evidence)
    assert trial.difference
    return Finding(evidence=result_evidence(exercise, trial.case, trial.difference))


def explain_failure(exercise: Exercise, failure: Failure) -> Finding:
    """Explain any failure but a wrong result: a broken rule, an exception or an endless run."""
    fault = failure.finding or Finding()
    if isinstance(failure.error, TooSlow):
        fault = replace(fault, site=find_error_site(failure.error))
    elif failure.error:
        exception = explain_error(exercise, failure.error)
        fault = replace(exception, explanation=fault.explanation + exception.explanation)
    if failure.evidence and not fault.unwritten:
        return replace(fault, evidence=failure.evidence)
    return fault


def take_sample(judge: Judge) -> Sample | None:
    """Return a few entries of the first wrong result, if they are the answer's own numbers."""
    trial = first_failed(judge.trials)
    if trial is None or trial.difference is None:
        return None
    if trial.actual.dropouts or judge.exercise.summarise:
        return None
    return sample_difference(judge.exercise, trial.difference)
