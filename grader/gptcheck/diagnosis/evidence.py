"""The sentences of a message that say how a fault shows: the call, and what came of it."""

from collections.abc import Sequence

from gptcheck.judging.findings import Evidence, EvidenceKind, Finding, Mismatch, Scope

KINDS_WITH_RESULT = {EvidenceKind.WRONG_RESULT, EvidenceKind.WRONG_WITH_DROPOUT}


def write_evidence(finding: Finding) -> str:
    """Return the failing call with its result or its error.

    It is one line, which a practice notebook shows as the symptom of a bug.
    """
    evidence = finding.evidence
    sentences = []
    if evidence:
        sentences.append(_write_call(evidence, has_error=bool(finding.error)))
        # A large input is known only by its shape, which does not show what is special about it.
        if evidence.when and evidence.call.described and not finding.scope.condition:
            sentences.append(f"This call tests what happens {evidence.when}.")
        if evidence.mismatch:
            sentences.append(_write_mismatch(evidence.mismatch))
        elif evidence.kind is EvidenceKind.WRONG_WITH_DROPOUT:
            sentences.append("Your code applies dropout there, and its result is wrong.")
    if finding.error:
        sentences.append(f"Your code stopped with {finding.error}")
    return " ".join(sentences)


def write_error_site(finding: Finding) -> list[str]:
    """Return the lines that say where the answer raised or was stopped, and what it held there."""
    site = finding.site
    if site is None:
        return []
    opening = "The error comes from this line:" if finding.error else "It stopped on this line:"
    lines = [opening, str(site.place)]
    if site.shapes:
        shapes = [f"`{name}` has shape {shape}" for name, shape in site.shapes.items()]
        lines.append(f"On that line, {_join(shapes)}.")
    return lines


def write_scope(scope: Scope) -> list[str]:
    """Return the lines that say how far a fault with no known cause extends."""
    lines = []
    if scope.condition:
        lines.append(
            f"Your code is right on the check's simplest input, but goes wrong {scope.condition}."
        )
    if scope.axis is not None:
        noun = "index" if len(scope.indices) == 1 else "indices"
        indices = _join([str(index) for index in scope.indices])
        lines.append(
            f"Only part of the result is wrong: {noun} {indices} along dimension {scope.axis}."
        )
    return lines


def _write_call(evidence: Evidence, has_error: bool) -> str:
    call = evidence.call
    has_outcome = has_error or evidence.kind in KINDS_WITH_RESULT
    opening = "The check" if has_outcome else "This showed when the check"
    if call.build is None:
        text = f"{opening} called `{call.name}({', '.join(call.arguments)})`"
    else:
        text = f"{opening} built `{call.name}({', '.join(call.build)})`"
        if evidence.has_random_weights:
            text += " with random weights"
        if evidence.kind is not EvidenceKind.CONSTRUCTOR:
            arguments = _join([f"`{argument}`" for argument in call.arguments])
            text += f", and called it on {arguments}{_write_mode(evidence)}"
    if not call.described:
        return f"{text}."
    descriptions = [f"`{name}` is {description}" for name, description in call.described.items()]
    return f"{text}. Here {_join(descriptions)}."


def _write_mode(evidence: Evidence) -> str:
    """Return words for a module's mode, unless that is the usual one and does not matter."""
    if evidence.is_training:
        return " in training mode"
    return " in eval mode" if evidence.kind is EvidenceKind.WRONG_WITH_DROPOUT else ""


def _write_mismatch(mismatch: Mismatch) -> str:
    if mismatch.is_of_shape:
        comparison = f"the shape {mismatch.got}, but the shape should be {mismatch.expected}"
    else:
        comparison = f"{mismatch.got}, but it should give {mismatch.expected}"
    item = mismatch.item.removesuffix(",")
    if item and " " not in item:  # It is a name from the docstring, and not a phrase.
        item = f"`{item}`"
    if mismatch.index is not None:
        subject = f"At index {list(mismatch.index)} of {item or 'the result'}, your code"
    else:
        subject = f"For {item}, your code" if item else "Your code"
    return f"{subject} gives {comparison}."


def _join(phrases: Sequence[str]) -> str:
    """Return phrases as a list in prose, such as "a, b and c"."""
    if len(phrases) < 2:
        return "".join(phrases)
    return f"{', '.join(phrases[:-1])} and {phrases[-1]}"
