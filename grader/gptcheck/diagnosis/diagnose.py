"""Choosing what to tell a learner. A cause is stated only if it was reproduced or proved."""

import ast
from dataclasses import replace

from gptcheck.diagnosis.localize.substitution import Leads, find_leads
from gptcheck.diagnosis.localize.suspects import locate
from gptcheck.diagnosis.message import with_repair
from gptcheck.diagnosis.program.inspection import Study
from gptcheck.diagnosis.program.runner import Stage, Workbench
from gptcheck.diagnosis.program.source import listing_of
from gptcheck.diagnosis.program.tracing import tensors_in
from gptcheck.diagnosis.repair.search import Draft, Mend, Mending
from gptcheck.diagnosis.results import operands
from gptcheck.diagnosis.results.analysis import Account, Standing, account, sample
from gptcheck.diagnosis.results.parts import Evaluate
from gptcheck.judging.findings import Failure, Finding
from gptcheck.judging.limits import TooSlow
from gptcheck.judging.verdict import Judging

# The work that a search may do. Where the cause is known, only the line is sought.
WHOLE_RATION, SMALL_RATION, FIRST_LOOK = 1_100_000, 250_000, 60_000


def explain(judging: Judging, failure: Failure, evaluate: Evaluate) -> Finding:
    # A copy that is stopped inside a `with` or an `except` leaves Python still handling that
    # exception, and every later traceback would show it. A generator keeps that state to itself.
    (found,) = (_explain(each, failure, evaluate) for each in [judging])
    return found


def _explain(judging: Judging, failure: Failure, evaluate: Evaluate) -> Finding:
    given = account(judging, failure, evaluate)
    if given.standing is Standing.FINAL:
        return given.finding
    is_known = given.standing is Standing.REPRODUCED or "uses-builtin" in given.finding.causes
    ration = max(SMALL_RATION, 0 if is_known else WHOLE_RATION - given.work)
    bench = Workbench(judging, ration, ends=not isinstance(failure.error, TooSlow))
    listing = listing_of(judging.answer)
    study = Study(listing, bench) if listing else None
    if study and _fails_alike(study, judging, failure):
        found = _from_source(_with_operands(given, judging, failure, study), study, bench, evaluate)
    else:
        found = _located(_with_operands(given, judging, failure, None), judging, None, Leads())
    if given.standing is Standing.REPRODUCED:
        found = replace(found, is_whole=True)
    return replace(found, lines=tuple(dict.fromkeys(found.lines)), sample=sample(judging))


def _from_source(given: Account, study: Study, bench: Workbench, evaluate: Evaluate) -> Finding:
    mending, leads = Mending(study, bench), Leads()
    mends = mending.repair(FIRST_LOOK)
    if not mends:
        leads = find_leads(study, bench)
        mending.favour(leads.suspects)
        bench.work_left = max(bench.work_left, FIRST_LOOK)  # The leads are worth a look too.
        is_placed = given.standing is Standing.REPRODUCED and leads.transplant
        mends = mending.repair(2 * FIRST_LOOK if is_placed else bench.work_left)
    if mends and not _silences(study, mends):
        return replace(with_repair(given, mends), is_whole=True)
    in_part = given.standing is not Standing.REPRODUCED and _in_part(given, mending, evaluate)
    helping = [
        d.mends[0].change for d in mending.drafts[1:] if len(d.mends) == 1 and d.doubt == 1.5
    ]
    leads.helping = [study.around(change.nodes[0], ast.stmt) for change in helping]
    return in_part or _located(given, bench.judging, study, leads)


def _silences(study: Study, mends: tuple[Mend, ...]) -> bool:
    """Without `.item()` or `float`, a division by zero remains, though torch does not raise."""
    is_a_division = isinstance(study.trying.outcome.error, ZeroDivisionError)
    return is_a_division and mends[0].change.slip.id == "step-needless"


def _fails_alike(study: Study, judging: Judging, failure: Failure) -> bool:
    """The source that was found may not be what ran, as when a file was edited and not run."""
    failed = next((trial for trial in judging.trials if trial.actual and trial.failed), None)
    if failure.finding or failure.error or not failed:
        return study.trying.stage > Stage.STOPPED or isinstance(failure.error, TooSlow)
    is_alike = type(study.trying.outcome.error) is type(failed.actual.error)
    return is_alike and study.trying.stage < Stage.RIGHT_VALUES


def _with_operands(
    given: Account, judging: Judging, failure: Failure, study: Study | None
) -> Account:
    """What the operands show takes the place of what an exception means in general."""
    failed = next((trial for trial in judging.trials if trial.actual and trial.failed), None)
    error = failure.error or (failed.actual.error if failed else None)
    if not error or given.standing is not Standing.SYMPTOM:
        return given
    if study and study.trying.outcome.error:
        readings = operands.read(study.trying.outcome.error, operands.operands_of(study))
    else:
        readings = operands.read(error, operands.operands_in_frame(error))
    is_the_chapters = any(m.cause in given.finding.causes for m in judging.exercise.meanings)
    for reading in readings:
        if is_the_chapters and reading.causes == ("no-such-attribute",):
            break
        evidence = given.finding.lines[bool(given.finding.causes) :]
        found = replace(reading, lines=reading.lines + evidence, places=given.finding.places)
        return replace(given, finding=found)
    return given


def _in_part(given: Account, mending: Mending, evaluate: Evaluate) -> Finding | None:
    """One likely change clears the first failure, and what is left is another mistake."""
    start = mending.start.study
    drafts = [d for d in mending.drafts if len(d.mends) == 1 and _clears(start, d)]
    drafts = [d for d in drafts if not (_bypasses(mending, d) or _spoils_a_trial(d, mending.bench))]
    if not drafts:
        return None
    draft = max(drafts, key=lambda draft: draft.progress)
    judging, failure = mending.bench.verdict(draft.listing)
    if failure is None:
        return None
    rest, opening = account(judging, failure, evaluate), with_repair(given, draft.mends, False)
    first, change = draft.study.trail.first, draft.mends[0].change
    there = draft.listing.origins[first.line - 1] if first else None
    is_apart = there is None or all(there.line != place.line for place in opening.places)
    is_sure = change.slip.is_mechanical or draft.study.trying.trials_passed > 0
    is_known = rest.standing is Standing.REPRODUCED or (is_sure and rest.standing is Standing.TOLD)
    if not (is_sure or (is_apart and is_known)) or set(rest.finding.causes) & set(opening.causes):
        return None
    more = " ".join(rest.messages or rest.finding.lines[:1]) if is_known else ""
    closing = (
        f"With that mended, there is more. {more}" if more else "That is not the only mistake."
    )
    causes = [*opening.causes, *(rest.finding.causes if is_known else ())]
    lines = (*opening.lines, closing)
    return Finding(tuple(causes), lines, places=opening.places, is_whole=None if more else False)


def _clears(start: Study, draft: Draft) -> bool:
    """It lets the code get to a result, or makes one right that is too rich to be so by chance."""
    change, trying = draft.mends[0].change, draft.study.trying
    if start.trying.stage < Stage.WRONG_VALUES:
        return (
            draft.doubt <= 1.5
            and change.cost < 2
            and (trying.stage >= Stage.WRONG_FORM or trying.trials_passed > 0)
        )
    results = tensors_in(start.focus.expected.value)
    is_rich = any(each.is_floating_point() and each.unique().numel() > 5 for each in results)
    is_a_guess = change.slip.id in ("wrong-axis", "wrong-number")  # It may suit this case alone.
    return is_rich and not is_a_guess and change.cost <= 1.3 and trying.trial is not start.focus


def _bypasses(mending: Mending, draft: Draft) -> bool:
    """Taking out the operation that raises lets any code run on, and so proves nothing."""
    slip = draft.mends[0].change.slip
    is_a_removal = slip.id in ("step-needless", "term-needless", "line-needless")
    is_an_operation = isinstance(mending.start.study.failing, ast.Call | ast.BinOp)
    return is_a_removal and is_an_operation and not draft.study.trying.trials_passed


def _spoils_a_trial(draft: Draft, bench: Workbench) -> bool:
    """A change that silences an exception, and breaks what worked, has mended nothing."""
    passed = next((trial for trial in bench.trials if trial.actual and not trial.failed), None)
    if passed is None or draft.mends[0].change.slip.is_mechanical:
        return False
    return bench.run(draft.listing.build, passed, None).stage < Stage.RIGHT_VALUES


def _located(given: Account, judging: Judging, study: Study | None, leads: Leads) -> Finding:
    found, place = given.finding, locate(given, judging, study, leads)
    if not found.causes and not found.places:
        found = replace(
            found, lines=("No cause could be proved. This is what shows.", *found.lines)
        )
    if set(place.places) <= set(found.places):
        return found
    return replace(found, lines=found.lines + place.lines, places=found.places + place.places)
