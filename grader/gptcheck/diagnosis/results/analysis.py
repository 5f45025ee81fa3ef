"""Finding the most specific thing that an answer's results show, with no look at its source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto

from gptcheck.catalogue import Variant
from gptcheck.diagnosis.results import probes
from gptcheck.diagnosis.results.corroboration import are_results_telling
from gptcheck.diagnosis.results.errors.exceptions import explain_error, find_error_site
from gptcheck.diagnosis.results.known_mistakes import MistakeSearch
from gptcheck.diagnosis.results.parts import FindFault, PartCalls, find_faulty_helper
from gptcheck.diagnosis.results.relations import find_relation
from gptcheck.diagnosis.results.symptoms import describe_trial, explain_failure
from gptcheck.judging.cases import Trial
from gptcheck.judging.describing import call_evidence
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Failure, Finding
from gptcheck.judging.verdict import Judge
from gptcheck.topics import exercises_before

NOTHING_TO_REPAIR = {"not-written", "name-rebound", "uses-reference"}


class Certainty(Enum):
    """How much an analysis explains."""

    FINAL = auto()  # There is nothing to look for in this answer's source.
    REPRODUCED = auto()  # Known mistakes give the very same results, on every case.
    CAUSE = auto()  # It says what is wrong, and there may be more.
    SYMPTOM = auto()  # It says what goes wrong, which a repair may explain better.


@dataclass(frozen=True)
class Analysis:
    """What the results show, and what the later stages need to know of how it was found."""

    finding: Finding
    certainty: Certainty
    mistakes: tuple[Variant, ...] = ()  # The known mistakes that it names.
    # Earlier exercises that the answer calls, in whose reference those mistakes were made.
    blamed_callees: frozenset[str] = frozenset()
    work: int = 0  # What the search among known mistakes has used up.
    # All the edits that it took to reproduce the results. They may include another style, or a
    # mistake that is not named because a rival would do as well.
    hypothesis: tuple[Variant, ...] = ()
    is_telling: bool = False  # The results are varied enough that they could hide no other mistake.
    is_broken_invariant: bool = False  # The finding is that of the exercise's own `invariants`.


def analyse_results(judge: Judge, failure: Failure, find_fault: FindFault) -> Analysis:
    """Return what can be said of a failure from the answer's results alone."""
    if failure.is_wrong_result:
        analysis = _analyse_trials(judge, find_fault)
    else:
        certainty = Certainty.SYMPTOM if failure.error else Certainty.CAUSE
        analysis = Analysis(explain_failure(judge.exercise, failure), certainty)
    has_nothing_to_repair = NOTHING_TO_REPAIR.intersection(analysis.finding.causes)
    if analysis.finding.needs_rewrite:
        return replace(analysis, certainty=Certainty.FINAL)
    if has_nothing_to_repair or _calls_undefined_exercise(judge, failure):
        return replace(analysis, certainty=Certainty.FINAL)
    return analysis


def _analyse_trials(judge: Judge, find_fault: FindFault) -> Analysis:
    """Explain a wrong result, or an exception, in some trial. The surest evidence comes first."""
    exercise = judge.exercise
    trials = [trial for trial in judge.trials if trial.has_run]
    trial = next(trial for trial in trials if trial.failed)
    part_calls = PartCalls(exercise, trial)

    if fault := probes.find_state_between_calls(exercise, judge.answer, trial):
        return Analysis(fault, Certainty.CAUSE)
    if fault := find_faulty_helper(judge, trial, find_fault):
        return Analysis(fault, Certainty.FINAL)
    if fault := part_calls.find_faulty_part(find_fault):
        return Analysis(fault, Certainty.FINAL)

    exception = None
    if trial.actual.error:
        exception = explain_error(exercise, trial.actual.error, trial.case.large)
        if exception.unwritten:
            return Analysis(exception, Certainty.FINAL)
    if fault := _find_direct_cause(exercise, trials, trial):
        return Analysis(fault, Certainty.CAUSE)

    search = MistakeSearch(exercise, trials, judge.first_calls)
    if mistakes := search.find_mistakes():
        return _name_known_mistakes(search, mistakes, describe_trial(exercise, trial))

    is_broken_invariant = False
    if exception:
        fault = replace(exception, evidence=call_evidence(exercise, trial.case))
    else:
        symptom = describe_trial(exercise, trial)
        fault = next(_run_probes(exercise, trials, trial, part_calls, symptom), symptom)
        is_broken_invariant = _is_broken_invariant(fault, exercise, trial)
    if not fault.causes:
        fault = replace(fault, scope=probes.measure_scope(trials, trial))
    return Analysis(
        fault, Certainty.SYMPTOM, work=search.work, is_broken_invariant=is_broken_invariant
    )


def _is_broken_invariant(fault: Finding, exercise: Exercise, trial: Trial) -> bool:
    invariant = probes.find_broken_invariant(exercise, trial)
    return invariant is not None and invariant.causes == fault.causes


def _find_direct_cause(exercise: Exercise, trials: list[Trial], trial: Trial) -> Finding | None:
    """Return a cause that the results show outright, so that no search is needed."""
    error = trial.actual.error
    never_returns = not error and all(other.actual.value is None for other in trials)
    if never_returns and (fault := probes.find_wrong_form(exercise, trial)):
        return fault
    if fault := probes.find_wrong_precision(exercise, trials):
        return fault
    if exercise.trace and (fault := next(exercise.trace(exercise, trial), None)):
        return replace(fault, site=find_error_site(error)) if error else fault
    return None


def _name_known_mistakes(
    search: MistakeSearch, mistakes: tuple[Variant, ...], symptom: Finding
) -> Analysis:
    messages: dict[str, str] = {}
    for variant in mistakes:  # Mistakes with one id can have different sentences, all of them true.
        told = messages.get(variant.mistake.id, "")
        if variant.message not in told:
            messages[variant.mistake.id] = f"{told} {variant.message}".strip()
    fault = replace(
        symptom,
        causes=tuple(messages),
        explanation=tuple(messages.values()),
        is_from_catalogue=True,
    )
    certainty = Certainty.REPRODUCED if search.explains_all else Certainty.CAUSE
    blamed_callees = frozenset(variant.target for variant in mistakes) & search.callees
    is_telling = are_results_telling(search.trials)
    return Analysis(
        fault, certainty, mistakes, blamed_callees, search.work, search.hypothesis, is_telling
    )


def _run_probes(
    exercise: Exercise, trials: list[Trial], trial: Trial, part_calls: PartCalls, symptom: Finding
) -> Iterator[Finding]:
    """Yield what each probe finds in a wrong result, the most specific first."""
    if fault := probes.find_wrong_form(exercise, trial):
        yield fault
    if fault := probes.find_changing_result(exercise, trial):
        yield replace(fault, evidence=symptom.evidence)
    if fault := part_calls.find_misused_part():
        yield fault
    if fault := probes.find_wrong_randomness(exercise, trials):
        yield fault
    if fault := probes.find_leak(exercise, trials):
        yield fault
    if fault := probes.find_broken_invariant(exercise, trial):
        yield replace(fault, evidence=symptom.evidence)
    if fault := probes.find_ignored_argument(exercise, trial):
        yield replace(fault, evidence=symptom.evidence)
    if fault := find_relation(exercise, trials):
        yield fault


def _calls_undefined_exercise(judge: Judge, failure: Failure) -> bool:
    """Return whether the answer calls an earlier exercise whose cell has not been run.

    The name is then right, so no repair should look for another.
    """
    errors = [failure.error, *(trial.actual.error for trial in judge.trials if trial.has_run)]
    earlier = exercises_before(judge.exercise.name)
    return any(type(error) is NameError and error.name in earlier for error in errors)
