"""Describing what was out of order in a submission.

A *note* records damage that grading has worked around. A *flag* asks a person to look. Courses
store a flag's text when a marker dismisses it, so that text must not change.
"""

from collections import defaultdict
from collections.abc import Collection

from gptcheck.notebooks import grade_ids
from gptcheck.notebooks.grade_ids import grade_id
from gptcourse.notebook.cells import without_whitespace
from gptcourse.notebook.master import Master
from gptcourse.notebook.matching import Match
from gptcourse.notebook.written_answers import Written

PUT_BACK = "was missing, and was put back"


def find_notes(
    matches: list[Match], master: Master, answers: Collection[str], written: dict[str, Written]
) -> list[str]:
    """Return the notes on a submission. `answers` are the ids of the code answers that it has."""
    notes = []
    labelled = {grade_id(match.cell) for match in matches}
    if any(match.name and match.name not in labelled for match in matches):
        notes.append("cells had lost their metadata, and were recognised by their content")

    copies_by_name: dict[str, list[Match]] = defaultdict(list)
    for match in matches:
        copies_by_name[match.name].append(match)

    for name, original in master.graded.items():
        copies = copies_by_name[name]
        if name in master.written:
            if name in written and written[name].is_gathered:
                notes.append("the written answer includes text from outside its cell")
        elif not copies and name not in answers:
            state = "is missing" if name in master.answers else PUT_BACK
            notes.append(f"the cell {name} {state}")
        # A code answer's copies have a note already, which says that the last counts.
        if len(copies) > 1 and name not in master.answers:
            notes.append(f"the cell {name} was duplicated")
        if any(copy.cell.get("cell_type") != original["cell_type"] for copy in copies):
            notes.append(f"the cell {name} had changed its type")
        if name.startswith(grade_ids.ANSWER):
            checks = copies_by_name[grade_ids.CHECK + name.removeprefix(grade_ids.ANSWER)]
            if copies and checks and checks[-1].index < copies[0].index:
                notes.append(f"the cell {name} was below its check")
    return notes


def find_flags(
    matches: list[Match], master: Master, answers: Collection[str], written: dict[str, Written]
) -> list[str]:
    """Return the flags on a submission. `answers` are the ids of the code answers that it has."""
    flags = []
    for match in matches:
        if match.name in master.tests:
            flags += _flag_changes_to_test(match, master)

    present = {match.name for match in matches}
    for name in master.graded:
        if name in master.written and name not in present and name not in written:
            flags.append("the written answer's cell is missing")
        elif name in master.answers and name in present and name not in answers:
            flags.append(f"the cell {name} is part of a %%demo cell, which grading does not run")
    return flags


def _flag_changes_to_test(match: Match, master: Master) -> list[str]:
    flags = []
    if not match.is_unchanged:
        with_hidden_lines = without_whitespace(master.tests[match.name])
        if without_whitespace(match.cell["source"]) != with_hidden_lines:
            flags.append(f"the cell {match.name} was edited; the original was used")
    metadata = match.cell.get("metadata")
    if isinstance(metadata, dict) and "skip-execution" in str(metadata.get("tags")):
        flags.append(f"the cell {match.name} was tagged to be skipped; it was run")
    return flags
