"""Turning a finding into the learner's message. No other module does this.

A message has these parts, in this order. Each is left out if the finding has nothing for it.

    `Norm` does not pass yet.                              the title
    It calls your `mean`, which does not pass yet. ...     a helper in which the fault lies
    You add eps after the square root.                     the explanation
    In `Norm.forward`, line 7: `...`                       the repair: its patches and their lines
    For Norm(3)([1, 2, 3]), you gave ...; expected ...     the evidence
    Look first at: ...                                     with no repair, the suspect lines
    Check the axis of each reduction and reshape.          the hint
    To read about this again, see "Eps" in chapter 02.     the passage

The explanation and the hint are written beside the rule, probe, mistake or mutation that finds the
cause. Every sentence that connects them is written here.
"""

import re

from gptcheck.diagnosis.passages import find_passage
from gptcheck.judging.findings import (
    ErrorSite,
    Evidence,
    EvidenceKind,
    FaultyHelper,
    Finding,
    Mismatch,
    Passage,
    Patched,
    Pointer,
    Reason,
    Repair,
    Report,
    Scope,
    Substitution,
)

MAX_QUOTE_LENGTH = 48
POINTS_AND_MINUTES = re.compile(r" \([^()]* minutes\)$")  # The end of an exercise's heading.

POINTER_OPENINGS = {
    Reason.NAMED: "",
    Reason.SIDE_EFFECT: "It happens on this line.",
    Reason.BEST_GUESS: "Look first at:",
    Reason.RELATED: "Look also at:",
    Reason.FEEDS_PATCH: "The mistake may start here:",
}
COMPLETE_REPAIRS = {
    1: "One small change there makes the check pass.",
    2: "Two small changes make the check pass.",
    3: "Three small changes make the check pass.",
}


def passing_report(name: str, printed: str = "", skipped: tuple[str, ...] = ()) -> Report:
    """Return the report on a right answer. `skipped` names the cases that it was too slow for."""
    lines = [f"`{name}` passes."]
    lines += [f"It was too slow to be checked {when}." for when in skipped]
    return Report(name, passed=True, message="\n".join(lines), printed=printed, skipped=skipped)


def failing_report(name: str, finding: Finding, printed: str = "") -> Report:
    """Return the report on an answer that does not pass."""
    lines = [_write_title(name, finding), *_write_body(finding)]
    passage = find_passage(name, finding)
    if passage:
        lines.append(f"To read about this again, see {cite(passage)}.")
    distinct_lines = [line for line in dict.fromkeys(lines) if line]
    return Report(
        name,
        passed=False,
        message="\n".join(distinct_lines),
        causes=finding.causes,
        printed=printed,
        places=finding.places,
        sample=finding.sample,
        is_whole=finding.is_whole,
        passage=passage,
    )


def cite(passage: Passage) -> str:
    """Return the words by which a message names a passage. A notebook makes them a link."""
    heading = POINTS_AND_MINUTES.sub("", passage.heading)
    return f'"{heading}" in chapter {passage.chapter[:2]}'


def _write_title(name: str, finding: Finding) -> str:
    if not finding.faulty_helpers:
        if finding.causes == ("checker-failed",):
            return f"`{name}` was not checked."
        if finding.unwritten.startswith(name):
            return f"`{name}` is not written yet."
    return f"`{name}` does not pass yet."


def _write_body(finding: Finding) -> list[str]:
    lines = [_write_faulty_helper(helper) for helper in finding.faulty_helpers]
    if finding.is_unproved:
        lines.append("No cause could be proved. This is what shows.")
    if finding.is_from_catalogue and len(finding.explanation) > 1:
        lines.append(f"There are {len(finding.explanation)} mistakes.")
    lines += finding.explanation
    lines += _write_pointers(finding.origins)

    if finding.repair:
        lines += _write_repair(finding.repair)
        lines += _write_pointers(finding.pointers)
        lines += _write_evidence(finding)
        if not finding.repair.is_complete and not finding.further_faults:
            lines.append("Fixing that may not be enough, so run the check again afterwards.")
    else:
        lines += _write_evidence(finding)
        lines += _write_scope(finding.scope)
        lines += _write_pointers(finding.pointers)

    if finding.diagnosis_error:
        lines.append(
            f"The checker failed while it looked for the cause ({finding.diagnosis_error}). "
            "The verdict stands."
        )
    lines.append(finding.hint)
    for fault in finding.further_faults:
        lines += _write_further_fault(fault)
    return lines


def _write_faulty_helper(helper: FaultyHelper) -> str:
    if helper.attribute:
        where = f"The fault is inside `{helper.attribute}`, your `{helper.exercise}`."
    else:
        where = f"It calls your `{helper.exercise}`, which does not pass yet."
    return f"{where} Mend that first:"


# The evidence.


def _write_evidence(finding: Finding) -> list[str]:
    """Return the lines that say what was raised and where, and on which call."""
    evidence = finding.evidence
    site = _write_error_site(finding.site) if finding.site else []
    if evidence and evidence.kind is EvidenceKind.RAISES:
        return [f"{evidence.call} raises {finding.error}", *site]
    lines = [f"It raises {finding.error}"] if finding.error else []
    lines += site
    if evidence:
        lines.append(_write_call(evidence))
    return lines


def _write_error_site(site: ErrorSite) -> list[str]:
    lines = [str(site.place)]
    if site.shapes:
        shapes = [f"`{name}` has shape {shape}" for name, shape in site.shapes.items()]
        lines.append(f"There, {', '.join(shapes)}.")
    return lines


def _write_call(evidence: Evidence) -> str:
    if evidence.mismatch:
        mode = " in training mode" if evidence.is_training else ""
        return f"For {evidence.call}{mode}, {_write_mismatch(evidence.mismatch)}."
    if evidence.kind is EvidenceKind.WRONG_WITH_DROPOUT:
        mode = "training" if evidence.is_training else "eval"
        return f"This shows in {mode} mode, for {evidence.call}."
    if evidence.kind is EvidenceKind.CONSTRUCTOR:
        return f"The check built {evidence.call}."
    return f"The call was {evidence.call}."


def _write_mismatch(mismatch: Mismatch) -> str:
    got = f"shape {mismatch.got}" if mismatch.is_of_shape else mismatch.got
    text = f"you gave {got}; expected {mismatch.expected}"
    if mismatch.item:
        text = f"for {mismatch.item} {text}"
    if mismatch.index is not None:
        text = f"at {list(mismatch.index)}, {text}"
    return text


def _write_scope(scope: Scope) -> list[str]:
    lines = []
    if scope.condition:
        lines.append(f"It is right on the simplest input, and goes wrong {scope.condition}.")
    if scope.axis is not None:
        indices = list(scope.indices)
        lines.append(f"Along axis {scope.axis} of the result, it is wrong only at {indices}.")
    return lines


# The repair. It is told by its lines and its kinds of mutation, and never by the patched code.


def _write_repair(repair: Repair) -> list[str]:
    lines = _write_pointers(repair.patches)
    if repair.is_complete:
        lines.append(COMPLETE_REPAIRS[repair.size])
    return lines


def _write_patch(patch: Patched) -> str:
    if patch.is_redundant:
        return ""
    quotes = {field: _shorten(code) for field, code in patch.quotes.items()}
    return patch.template.format(detail=patch.detail, **quotes)


def _shorten(code: str) -> str:
    """Return code on one line, with its middle cut out if it is long."""
    code = " ".join(code.split())
    if len(code) <= MAX_QUOTE_LENGTH:
        return code
    half = MAX_QUOTE_LENGTH // 2
    return f"{code[:half]} ... {code[-half:]}"


def _write_further_fault(fault: Finding) -> list[str]:
    patches = fault.repair.patches if fault.repair else ()
    pointers = _write_pointers((*fault.origins, *patches, *fault.pointers))
    return ["There is also a separate mistake.", *fault.explanation, *pointers, fault.hint]


# The lines to look at.


def _write_pointers(pointers: tuple[Pointer, ...]) -> list[str]:
    lines = []
    for pointer in pointers:
        if pointer.places:
            lines.append(_write_reason(pointer))
            lines += map(str, pointer.places)
    return lines


def _write_reason(pointer: Pointer) -> str:
    reason = pointer.reason
    if isinstance(reason, Patched):
        return _write_patch(reason)
    if isinstance(reason, Substitution):
        return _write_substitution(reason, has_other_lines=len(pointer.places) > 1)
    return POINTER_OPENINGS[reason]


def _write_substitution(substitution: Substitution, has_other_lines: bool) -> str:
    line = substitution.line
    text = f"With the right value put in on line {line}, the rest gets this call right."
    if substitution.right_shape is not None:
        right_shape = substitution.right_shape
        text += f" That has shape {right_shape}, and yours {substitution.actual_shape}."
    if has_other_lines:
        text += " Look there, and at the lines with it."
    return text
