"""Turning a finding into the learner's message. No other module does this.

A message says what is wrong, where, how it shows, and where to read about it. Each part is left out
if the finding has nothing for it.

    `Norm` does not pass yet.                              the title
    It calls your `mean`, which does not pass yet. ...     a helper in which the fault lies
    You add eps after the square root. ...                 the explanation
    Check the dimension of each sum.                       the hint
    In `Norm.forward`, line 7: `...`                       the repair's lines, or the suspect ones
    The check built `Norm(3)`, and called it on ...        the evidence
    To read about this again, see "Eps" in ...             the passage

The explanation and the hint are written beside the rule, probe, mistake or mutation that finds the
cause. Every sentence that connects them is written here, or in `evidence.py`.
"""

import re

from gptcheck.diagnosis.evidence import write_error_site, write_evidence, write_scope
from gptcheck.diagnosis.passages import find_passage
from gptcheck.diagnosis.quoting import shorten_code
from gptcheck.judging.findings import (
    READ_AGAIN,
    FaultyHelper,
    Finding,
    Passage,
    Patched,
    Pointer,
    Reason,
    Repair,
    Report,
    Substitution,
)

POINTS_AND_MINUTES = re.compile(r" \([^()]* minutes\)$")  # The end of an exercise's heading.

NO_CAUSE_FOUND = "The checker could not work out the cause, but here is what it saw."
POINTER_OPENINGS = {
    Reason.NAMED: "",
    Reason.SIDE_EFFECT: "The change happens on this line:",
    Reason.BEST_GUESS: "The mistake is most likely to be here:",
    Reason.RELATED: "It may also help to look here:",
    Reason.FEEDS_PATCH: "That line uses a value from this earlier one, so check it too:",
}
COMPLETE_REPAIRS = {
    1: "One small change there is enough to pass the check.",
    2: "Two small changes are enough to pass the check.",
    3: "Three small changes are enough to pass the check.",
}


def passing_report(name: str, printed: str = "", skipped: tuple[str, ...] = ()) -> Report:
    """Return the report on a right answer. `skipped` names the cases that it was too slow for."""
    lines = [f"`{name}` passes."]
    lines += [f"Your code was too slow to be checked {when}." for when in skipped]
    return Report(name, passed=True, message="\n".join(lines), printed=printed, skipped=skipped)


def failing_report(name: str, finding: Finding, printed: str = "") -> Report:
    """Return the report on an answer that does not pass."""
    lines = [_write_title(name, finding), *_write_body(finding)]
    passage = find_passage(name, finding)
    if passage:
        lines.append(f"{READ_AGAIN}, see {cite(passage)}.")
    return Report(
        name,
        passed=False,
        message="\n".join(_drop_repeats(lines)),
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
        lines.append(NO_CAUSE_FOUND)
    if finding.is_from_catalogue and len(finding.explanation) > 1:
        lines.append(f"The checker found {len(finding.explanation)} mistakes.")
    lines += [*finding.explanation, finding.hint]

    repair = finding.repair
    where = _write_pointers(finding.origins) + write_error_site(finding)
    if repair:
        where += _write_repair(repair)
    where += _write_pointers(finding.pointers)
    how_it_shows = [write_evidence(finding)]
    if not repair:
        how_it_shows += write_scope(finding.scope)

    # A line makes no sense to a learner who has not yet been told that anything went wrong there.
    is_explained = bool(finding.explanation or repair)
    if is_explained and not finding.site:
        lines += where + how_it_shows
    else:
        lines += how_it_shows + where

    if repair and not repair.is_complete and not finding.further_faults:
        lines.append("Fixing that may not be enough, so run the check again afterwards.")
    for index, fault in enumerate(finding.further_faults):
        lines.append(
            "There is one more mistake."
            if index
            else "When you have fixed that, another mistake remains."
        )
        lines += _write_further_fault(fault)
    if finding.diagnosis_error:
        lines.append(
            f"The checker failed while it looked for the cause ({finding.diagnosis_error}). "
            "It had already found that your answer does not pass."
        )
    return lines


def _write_further_fault(fault: Finding) -> list[str]:
    patches = fault.repair.patches if fault.repair else ()
    pointers = _write_pointers((*fault.origins, *patches, *fault.pointers))
    return [*fault.explanation, fault.hint, *pointers]


def _drop_repeats(lines: list[str]) -> list[str]:
    """Return each line once. Words that introduce a place go too, if it has been shown already."""
    distinct = [line for line in dict.fromkeys(lines) if line]
    return [
        line
        for line, following in zip(distinct, [*distinct[1:], ""], strict=True)
        if line not in POINTER_OPENINGS.values() or following.startswith("In `")
    ]


def _write_faulty_helper(helper: FaultyHelper) -> str:
    if helper.attribute:
        where = f"It uses your `{helper.exercise}` as its `{helper.attribute}`, and that"
    else:
        where = f"It calls your `{helper.exercise}`, which"
    return f"{where} does not pass yet. Fix `{helper.exercise}` first. What follows is about it."


# The repair. It is told by its lines and its kinds of mutation, and never by the patched code.


def _write_repair(repair: Repair) -> list[str]:
    lines = _write_pointers(repair.patches)
    if not repair.is_complete:
        return lines
    changed_lines = {str(place) for pointer in repair.patches for place in pointer.places}
    if len(changed_lines) > repair.size:  # One patch can make the same change in several places.
        return [*lines, "Small changes to those lines are enough to pass the check."]
    return [*lines, COMPLETE_REPAIRS[repair.size]]


def _write_patch(patch: Patched) -> str:
    if patch.is_redundant:
        return ""
    quotes = {field: shorten_code(code) for field, code in patch.quotes.items()}
    sentences = patch.template.format(detail=patch.detail, **quotes)
    return " ".join(sentences.split())  # An empty detail leaves a space too many.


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
        return _write_substitution(reason)
    return POINTER_OPENINGS[reason]


def _write_substitution(substitution: Substitution) -> str:
    line = substitution.line
    if substitution.is_for_every_call:
        text = (
            f"Your code after line {line} works when it is given the right value. "
            "So the mistake is on that line or before it."
        )
    else:
        text = (
            f"If line {line} gave the right value, the rest of your code would get this input "
            "right. So look for the mistake on that line or before it."
        )
    if substitution.right_shape is not None:
        text += (
            f" The right value has shape {substitution.right_shape}, but yours has shape "
            f"{substitution.actual_shape}."
        )
    return text
