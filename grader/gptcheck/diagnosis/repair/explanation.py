"""Joining a repair with what the results had shown, to make one finding."""

from dataclasses import dataclass, replace

from gptcheck.diagnosis.localize.origin import add_origin
from gptcheck.diagnosis.localize.suspects import MAX_PLACES
from gptcheck.diagnosis.program.vocabulary import unique
from gptcheck.diagnosis.repair.cost import OBVIOUS_PRIOR
from gptcheck.diagnosis.repair.patches import Mutation, Patch, moves_a_step
from gptcheck.diagnosis.repair.search import Patches
from gptcheck.diagnosis.results.analysis import Analysis, Certainty
from gptcheck.diagnosis.results.exceptions import explain_error
from gptcheck.judging.findings import Finding, Patched, Place, Repair, point_to

STEP_MISPLACED = Mutation(
    "step-misplaced", "`{code}` is applied to the wrong thing, or at the wrong point."
)
STEP_MUTATIONS = {"step-missing", "step-needless", "step-misplaced"}


@dataclass(frozen=True)
class Correction:
    """What the learner is told as one mistake: a patch, or two that move one step."""

    patch: Patch
    places: list[Place]


def explain_repair(analysis: Analysis, patches: Patches) -> Finding:
    """Return the finding for patches that make the check pass.

    The causes that the results showed come first, unless the repair overrules them. They are taken
    to explain the first corrections, and each further correction adds its mutation as a cause.
    """
    corrections = _list_corrections(patches)
    first = corrections[0].patch
    known = analysis.finding
    if not known.causes or _overrules(analysis, first, len(patches)):
        known = Finding(evidence=known.evidence, error=known.error)

    causes = list(known.causes)
    pointers = []
    for index, correction in enumerate(corrections):
        patch = correction.patch
        is_reproduced = bool(known.causes) and analysis.certainty is Certainty.REPRODUCED
        has_cause = is_reproduced or index < len(known.causes)
        if not has_cause and not _repeats_known_cause(patch, patches, known.causes):
            causes.append(patch.mutation.id)
        is_explained = has_cause and analysis.certainty is not Certainty.SYMPTOM
        is_redundant = is_explained and not _adds_to_explanation(patch, known)
        reason = Patched(patch.mutation.template, patch.quotes, patch.detail, is_redundant)
        pointers.append(point_to(correction.places, reason))

    patched_lines = {place.line for pointer in pointers for place in pointer.places}
    fault = Finding(
        causes=tuple(unique(causes)),
        explanation=known.explanation,
        is_from_catalogue=known.is_from_catalogue,
        is_whole=True,
        evidence=known.evidence,
        error=known.error,
        repair=Repair(tuple(pointers), size=len(patches)),
    )
    if first.mutation.can_compensate:
        fault = add_origin(fault, analysis, first.program, first.nodes[0])
    # The line that raised is not shown, so "this line" would be read as the patched one.
    if known.is_about_error_site and known.site and known.site.place.line not in patched_lines:
        return replace(fault, explanation=())
    return fault


def only_hides_error(patches: Patches) -> bool:
    """Return whether a repair only keeps a division by zero from raising.

    Without `.item()` or `float`, torch does the division, and gives infinity in silence.
    """
    first = patches[0]
    divides_by_zero = isinstance(first.program.error, ZeroDivisionError)
    return divides_by_zero and first.mutation.id == "step-needless"


def _overrules(analysis: Analysis, first: Patch, patch_count: int) -> bool:
    """Return whether a repair shows that the cause which was read from the results is wrong."""
    if first.mutation.is_mechanical and analysis.certainty is Certainty.SYMPTOM:
        return True
    return _is_mimicked(analysis, first) or _is_coincidence(analysis, patch_count)


def _is_mimicked(analysis: Analysis, first: Patch) -> bool:
    """Return whether a step too many or too few looked like a mistake in code that is not there."""
    text = first.program.source.text
    blames_unseen_code = any(name not in text for name in analysis.blamed_callees)
    return blames_unseen_code and first.mutation.id in STEP_MUTATIONS


def _is_coincidence(analysis: Analysis, patch_count: int) -> bool:
    """Return whether one patch cures all, while known mistakes reproduced only some results."""
    return patch_count == 1 and bool(analysis.mistakes) and analysis.certainty is Certainty.CAUSE


def _repeats_known_cause(patch: Patch, patches: Patches, causes: tuple[str, ...]) -> bool:
    """Return whether a later patch removes a cause that is named already, on a second line."""
    if patch not in patches[1:]:
        return False
    program = patch.program
    removed_causes = program.run.structure_fault.causes
    if program.error and patch.mutation == patches[0].mutation:
        removed_causes = explain_error(program.exercise, program.error).causes
    return bool(removed_causes) and set(removed_causes) <= set(causes)


def _adds_to_explanation(patch: Patch, known: Finding) -> bool:
    """Return whether a patch's own sentence is worth saying, beside a cause that is known."""
    mutation = patch.mutation
    is_news = mutation.id not in known.causes
    return is_news and patch.prior <= OBVIOUS_PRIOR and not mutation.can_compensate


def _list_corrections(patches: Patches) -> list[Correction]:
    corrections = []
    remaining = list(patches)
    while remaining:
        patch = remaining.pop(0)
        places = _highlight(patch)
        if remaining and moves_a_step(patch, remaining[0]):
            places += _highlight(remaining.pop(0))
            patch = replace(patch, mutation=STEP_MISPLACED)
        corrections.append(Correction(patch, places[:MAX_PLACES]))
    return corrections


def _highlight(patch: Patch) -> list[Place]:
    return [patch.program.highlight(node) for node in patch.nodes]
