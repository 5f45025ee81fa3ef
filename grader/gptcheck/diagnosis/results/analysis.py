"""What an answer's results show by themselves, with no look at its source."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import chain

from gptcheck.diagnosis.results import probes
from gptcheck.diagnosis.results.exceptions import explain_error, where_in_answer
from gptcheck.diagnosis.results.known_mistakes import Search
from gptcheck.diagnosis.results.parts import Evaluate, Stages, helper_faults
from gptcheck.judging.cases import Trial
from gptcheck.judging.describing import evidence, sample_of, show_call
from gptcheck.judging.exercise import Exercise
from gptcheck.judging.findings import Failure, Finding, Sample, finding
from gptcheck.judging.limits import TooSlow
from gptcheck.judging.verdict import Judging
from gptcheck.topics import exercises_before
from gptcheck.tracebacks import one_line

NOTHING_TO_MEND = {"not-written", "name-rebound", "uses-reference"}


class Standing(Enum):
    """How much an account explains."""

    FINAL = auto()  # There is nothing to look for in this answer's source.
    REPRODUCED = auto()  # Known mistakes give the very same results, on every case.
    TOLD = auto()  # It says what is wrong, and there may be more.
    SYMPTOM = auto()  # It says what goes wrong.


@dataclass(frozen=True)
class Account:
    finding: Finding
    standing: Standing
    messages: tuple[str, ...] = ()  # Those of the known mistakes.
    clues: tuple[str, ...] = ()  # For each of them, the code that it turns on.
    borrowed: frozenset[str] = frozenset()  # Right callees, inside which those mistakes lie.
    work: int = 0  # What the search among them has used up.


def symptom(judging: Judging, failure: Failure) -> Finding:
    """What goes wrong, and neither why nor where."""
    if isinstance(failure.error, TooSlow):
        return _outside_the_results(judging.exercise, failure)
    if failure.finding:
        return failure.finding
    if failure.error:
        return finding(None, f"It raises {one_line(failure.error)}", failure.closing)
    trial = next(trial for trial in judging.trials if trial.actual and trial.failed)
    first = evidence_of(judging.exercise, trial).lines[0]
    return replace(finding(None, first), sample=sample(judging))


def sample(judging: Judging) -> Sample | None:
    trial = next((trial for trial in judging.trials if trial.actual and trial.failed), None)
    if trial and trial.difference and not (trial.actual.dropouts or judging.exercise.summarise):
        return sample_of(judging.exercise, trial.difference)
    return None


def account(judging: Judging, failure: Failure, evaluate: Evaluate) -> Account:
    """The most specific thing that the results support."""
    if failure.finding or failure.error:
        found = _outside_the_results(judging.exercise, failure)
        given = Account(found, Standing.SYMPTOM if failure.error else Standing.TOLD)
    else:
        given = _of_results(judging, evaluate)
    is_final = NOTHING_TO_MEND.intersection(given.finding.causes) or _lacks_an_answer(
        judging, failure
    )
    return replace(given, standing=Standing.FINAL) if is_final else given


def _lacks_an_answer(judging: Judging, failure: Failure) -> bool:
    """It calls an earlier exercise whose cell has not run. The name is right, so none is sought."""
    errors = [failure.error, *(trial.actual.error for trial in judging.trials if trial.actual)]
    earlier = exercises_before(judging.exercise.name)
    return any(type(error) is NameError and error.name in earlier for error in errors)


def _outside_the_results(exercise: Exercise, failure: Failure) -> Finding:
    found = failure.finding or finding(None)
    if isinstance(failure.error, TooSlow):
        place = where_in_answer(failure.error)
        found = replace(found, lines=found.lines + place.lines, places=place.places)
    elif failure.error:
        explained = explain_error(exercise, failure.error)
        found = replace(explained, lines=found.lines + explained.lines)
    is_closed = failure.closing and "not-written" not in found.causes
    return replace(found, lines=(*found.lines, failure.closing)) if is_closed else found


def _of_results(judging: Judging, evaluate: Evaluate) -> Account:
    """Why an answer gave a wrong result, or none, in some trial."""
    exercise, trials = judging.exercise, [trial for trial in judging.trials if trial.actual]
    trial = next(trial for trial in trials if trial.failed)
    stages = Stages(exercise, trial)
    for found in probes.state_faults(exercise, judging.answer, trial):
        return Account(found, Standing.TOLD)
    for found in chain(helper_faults(exercise, trial, evaluate), stages.faulty_parts(evaluate)):
        return Account(found, Standing.FINAL)
    search = Search(exercise, trials)
    given = next(_accounts(exercise, trials, trial, stages, search), None)
    if given and given.finding.causes:
        return replace(given, work=search.work)
    found = given.finding if given else evidence_of(exercise, trial)
    lines = (*found.lines, *probes.narrowed(trials, trial))
    return Account(replace(found, lines=lines), Standing.SYMPTOM, work=search.work)


def _accounts(
    exercise: Exercise, trials: list[Trial], trial: Trial, stages: Stages, search: Search
) -> Iterator[Account]:
    raised, seen = trial.actual.error, evidence_of(exercise, trial)
    error = explain_error(exercise, raised, trial.case.large) if raised else None
    if error and error.causes == ("not-written",):
        yield Account(error, Standing.FINAL)
    returns_nothing = not error and all(t.actual.value is None for t in trials)
    for found in chain(
        probes.form_faults(exercise, trial) if returns_nothing else (),
        probes.precision_faults(exercise, trials),
        exercise.trace(exercise, trial) if exercise.trace else (),
    ):
        yield Account(found, Standing.TOLD)
    if known := search.mistakes():
        messages = {variant.mistake.id: variant.message for variant in known}
        several = [f"There are {len(messages)} mistakes."] * (len(messages) > 1)
        found = replace(
            seen, causes=tuple(messages), lines=(*several, *messages.values(), *seen.lines)
        )
        standing = Standing.REPRODUCED if search.explains_all else Standing.TOLD
        clues, targets = tuple(v.clue for v in known), frozenset(v.target for v in known)
        yield Account(found, standing, (*messages.values(),), clues, targets & search.called)
    if error:
        called = f"The call was {show_call(exercise, trial.case)}."
        yield Account(replace(error, lines=(*error.lines, called)), Standing.SYMPTOM)
    for found in chain(
        probes.form_faults(exercise, trial),
        stages.call_faults(),
        probes.randomness_faults(exercise, trials),
        probes.leak_faults(exercise, trials),
        (replace(f, lines=f.lines + seen.lines) for f in probes.broken_invariants(exercise, trial)),
        (replace(f, lines=f.lines + seen.lines) for f in probes.ignored_options(exercise, trial)),
        probes.relation_faults(exercise, trials),
    ):
        yield Account(found, Standing.SYMPTOM)


def evidence_of(exercise: Exercise, trial: Trial) -> Finding:
    """The call that a trial failed on, and what came of it."""
    call = show_call(exercise, trial.case)
    if error := trial.actual.error:
        place = where_in_answer(error)
        return replace(place, lines=(f"{call} raises {one_line(error)}", *place.lines))
    assert trial.difference
    if trial.actual.dropouts:  # The numbers come from the check's stand-in, and would mislead.
        mode = "training" if trial.case.training else "eval"
        return finding(None, f"This shows in {mode} mode, for {call}.")
    return finding(None, evidence(exercise, trial.case, trial.difference))
