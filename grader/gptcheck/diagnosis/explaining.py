"""Choosing what to tell a learner. A cause is stated only if it was reproduced or proved."""

from dataclasses import replace

from gptcheck.diagnosis import locating, operands
from gptcheck.diagnosis.listing import listing_of
from gptcheck.diagnosis.mending import Mend, Mending
from gptcheck.diagnosis.parts import Evaluate
from gptcheck.diagnosis.study import Study
from gptcheck.diagnosis.symptoms import Account, Standing, account, sample
from gptcheck.diagnosis.workbench import Stage, Workbench
from gptcheck.judging.findings import Failure, Finding, Place, finding
from gptcheck.judging.limits import TooSlow
from gptcheck.judging.verdict import Judging

# The work that a search for a repair may do. Where the cause is known, only the line is sought.
WHOLE_RATION, SMALL_RATION = 1_300_000, 150_000
MOST_PLACES = 3
PROOFS = [
    "One small change there makes the check pass.",
    "Two small changes, there, make the check pass.",
    "Three small changes, there, make the check pass.",
]


def explain(judging: Judging, failure: Failure, evaluate: Evaluate) -> Finding:
    given = account(judging, failure, evaluate)
    if given.standing is Standing.FINAL:
        return given.finding
    ration = SMALL_RATION if given.standing is Standing.REPRODUCED else WHOLE_RATION
    bench = Workbench(judging, ration, ends=not isinstance(failure.error, TooSlow))
    listing = listing_of(judging.answer)
    study = Study(listing, bench) if listing else None
    if study and not _fails_alike(study, judging, failure):
        study = None
    given = _with_operands(given, judging, failure, study)
    mending = Mending(study, bench) if study else None
    if mending and (mends := mending.repair()):
        found = _mended(given, mends)
    else:
        found = _located(given.finding, judging, study)
        if mending and given.standing is not Standing.REPRODUCED:
            found = _mended_in_part(given, mending, evaluate) or found
    return replace(found, lines=tuple(dict.fromkeys(found.lines)), sample=sample(judging))


def _fails_alike(study: Study, judging: Judging, failure: Failure) -> bool:
    """The source that was found may not be what ran, as when a cell was edited and not run."""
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
        readings = operands.read(error, {})
    for reading in readings:
        evidence = given.finding.lines[bool(given.finding.causes) :]
        found = replace(reading, lines=reading.lines + evidence, places=given.finding.places)
        return replace(given, finding=found)
    return given


def _places(mend: Mend) -> list[Place]:
    """One for each line, with the first mark on it."""
    places = (mend.study.place(node) for node in reversed(mend.change.nodes))
    return sorted({(p.function, p.line): p for p in places}.values(), key=lambda p: p.line)[
        :MOST_PLACES
    ]


def _told(mends: tuple[Mend, ...]) -> Finding:
    lines = [line for m in mends for line in (m.change.sentence, *map(str, _places(m)))]
    causes = dict.fromkeys(mend.change.slip.id for mend in mends)
    return Finding(tuple(causes), tuple(lines), places=tuple(p for m in mends for p in _places(m)))


def _mended(given: Account, mends: tuple[Mend, ...]) -> Finding:
    """A repair, told together with what the results had shown."""
    known, told, proof = given.finding, _told(mends), PROOFS[len(mends) - 1]
    # The place of an exception is not that of its cause.
    lines = tuple(line for line in known.lines if line not in map(str, known.places))
    if {(p.function, p.line) for p in known.places} - {(p.function, p.line) for p in told.places}:
        lines = tuple(line for line in lines if not line.startswith("There, "))
    is_mechanical = mends[0].change.slip.is_mechanical
    if given.standing is Standing.SYMPTOM or is_mechanical:
        if is_mechanical or not known.causes:
            kept = (
                lines[-1:]
                if given.standing is not Standing.SYMPTOM
                else lines[bool(known.causes) :]
            )
            return replace(told, lines=(*told.lines, proof, *kept))
        causes = tuple(dict.fromkeys([*known.causes, *told.causes[1:]]))
        return replace(told, causes=causes, lines=(*told.lines, proof, *lines))
    further = told.causes[len(known.causes) :] if given.standing is Standing.TOLD else ()
    causes = tuple(dict.fromkeys([*known.causes, *further]))
    return replace(told, causes=causes, lines=(*lines, *told.lines, proof))


def _mended_in_part(given: Account, mending: Mending, evaluate: Evaluate) -> Finding | None:
    """One change clears the first failure, and a known mistake reproduces all that is left."""
    drafts = [d for d in mending.drafts if len(d.mends) == 1 and d.doubt <= 1.5]
    if not drafts or mending.start.study.trying.stage == Stage.WRONG_VALUES:
        return None
    draft = max(drafts, key=lambda draft: draft.progress)
    judging, failure = mending.bench.verdict(draft.listing)
    if failure is None or draft.study.trying.stage < Stage.WRONG_FORM:
        return None
    rest = account(judging, failure, evaluate)
    first = draft.study.trail.first
    there = [draft.listing.origins[first.line - 1]] if first else []
    told = _told(draft.mends)
    is_apart = not {place.line for place in there} & {place.line for place in told.places}
    if rest.standing is not Standing.REPRODUCED or not (
        is_apart or draft.mends[0].change.slip.is_mechanical
    ):
        return None
    opening = _mended(given, draft.mends)
    second = [
        line
        for line in rest.finding.lines[: len(rest.finding.causes) + (len(rest.finding.causes) > 1)]
        if not line.startswith("There are")
    ]
    lines = [line for line in opening.lines if line not in PROOFS]
    return Finding(
        tuple(dict.fromkeys([*opening.causes, *rest.finding.causes])),
        (*lines, f"With that mended, there is more. {' '.join(second)}", *map(str, there)),
        places=(*told.places, *there),
    )


def _located(found: Finding, judging: Judging, study: Study | None) -> Finding:
    if not found.causes and not found.places:
        found = replace(
            found, lines=("No cause could be proved. This is what shows.", *found.lines)
        )
    if found.places:
        return found
    place = locating.by_name(study, found, judging.exercise.banned) if study else finding(None)
    if study and not place.places:
        place = locating.only_line(study)
    if not place.places:
        place = locating.by_values(judging)
    return replace(found, lines=found.lines + place.lines, places=place.places)
