"""Choosing the passage of a chapter that a message sends the learner to."""

from collections.abc import Iterator

from gptcheck.catalogue import variants_of
from gptcheck.judging.findings import Finding, Passage
from gptcheck.topics import CHAPTERS, CHECKED, PASSAGES

# Reading the chapter again would not help with these.
CAUSES_WITHOUT_PASSAGE = {"checker-failed", "not-written", "uses-reference"}

_MODULES = "00: Modules: functions that own numbers"
# The basics of torch, which any exercise can get wrong. A topic's own entry for a cause goes first.
GENERAL_PASSAGES = {
    "whole-tensor-statistic": "00: Adding up along a dimension",
    "keepdim-missing": "00: Keeping a dimension",
    "size-one-axis": "00: Broadcasting",
    "elementwise-product": "00: The matrix product",
    "product-reversed": "00: The matrix product",
    "transpose-missing": "00: The matrix product",
    "transpose-wrong-axes": "00: A batch of matrix products",
    "list-as-tensor": "00: Tensors and their shapes",
    "no-forward": _MODULES,
    "no-super-init": _MODULES,
    "not-a-module": _MODULES,
    "self-missing": _MODULES,
    "unregistered-parameter": _MODULES,
    "input-changed": "04: The trap in `+=`",
}


def find_passage(name: str, finding: Finding) -> Passage | None:
    """Return the passage that teaches what an answer to this exercise has got wrong, if any does.

    If the fault is in an earlier answer, the passage is about that one.
    """
    if finding.faulty_helpers:
        name = finding.faulty_helpers[-1].exercise
    if name not in CHECKED or CAUSES_WITHOUT_PASSAGE.intersection(finding.causes):
        return None
    chapter = CHECKED[name].chapter
    for index, cause in enumerate(finding.causes):
        for passage in _passages_about(cause, name):
            # A chapter that the learner has not reached cannot be read "again". And they start
            # with the first mistake, so a later one does not send them away from their chapter.
            if passage and (
                passage.chapter == chapter or (index == 0 and passage.chapter < chapter)
            ):
                return passage
    return _look_up(name, key=name)


def parse_passage(entry: str, chapter: str) -> Passage:
    """Return the passage that a value of `chapter`'s PASSAGES names: "heading" or "NN: heading"."""
    number, _, heading = entry.partition(": ")
    for other in CHAPTERS:
        if other.startswith(f"{number}_"):
            return Passage(other, heading)
    return Passage(chapter, entry)


def _passages_about(cause: str, name: str) -> Iterator[Passage | None]:
    """Yield the passage for a cause from each place that may have one, the most specific first."""
    yield _look_up(name, key=f"{name} {cause}")
    yield _look_up(name, key=cause)

    # A known mistake may belong to an earlier exercise, whose work this answer does for itself.
    owners = [variant.target for variant in variants_of(name) if variant.mistake.id == cause]
    if owners and name not in owners:
        yield _look_up(owners[0], key=f"{owners[0]} {cause}")
        yield _look_up(owners[0], key=cause)

    if cause in GENERAL_PASSAGES:
        yield parse_passage(GENERAL_PASSAGES[cause], CHECKED[name].chapter)


def _look_up(name: str, key: str) -> Passage | None:
    """Return the passage that the topic of this exercise lists under a key."""
    chapter = CHECKED[name].chapter
    entry = PASSAGES[chapter].get(key)
    return parse_passage(entry, chapter) if entry else None
