"""Following an answer's values to the first that a known mistake would spoil."""

import ast
from collections import defaultdict
from collections.abc import Iterator

from gptcheck.diagnosis.localize.clues.kinds import Clue, Kind
from gptcheck.diagnosis.localize.dataflow import Dataflow, Value
from gptcheck.diagnosis.localize.edited_reference import Contrast, Status
from gptcheck.diagnosis.localize.layers import find_activation_builder
from gptcheck.diagnosis.localize.value_sets import Match, ValueSet
from gptcheck.diagnosis.program.syntax import assigned_target, walk


def find_value_clues(flow: Dataflow, contrast: Contrast) -> Iterator[Clue]:
    """Yield what the reference's values, with and without one mistake, say of each statement."""
    statuses = {value: contrast.judge(value.numbers) for value in flow.values if value.numbers}
    # A lone integer matches by chance too often to be trusted as the other values are.
    integers = {value: status for value, status in statuses.items() if value.is_single_integer}
    data = {value: status for value, status in statuses.items() if not value.is_single_integer}

    wrong = [value for value, status in data.items() if status is Status.WRONG]
    if wrong:
        yield from _blame_first_wrong(flow, wrong[0], statuses)
        yield from _blame_overwriting(flow, wrong[0], contrast)
    for value in wrong:
        if value.writers and value.statement not in (value.maker, wrong[0].maker):
            yield Clue(Kind.READS_WRONG, value.statement)
    for value, status in data.items():
        is_from_helper = isinstance(value.node, ast.Call) and value.writers
        if is_from_helper and status is not Status.RIGHT and value.maker is not value.statement:
            yield Clue(Kind.DELEGATES, value.statement)
    yield from _compare_with_edit(contrast, data, integers)

    sound = _find_sound_statements(flow, data)
    yield from (Clue(Kind.LEADS_TO_RIGHT, statement) for statement in sound)
    for value, status in data.items():
        if value.writers and status is not Status.RIGHT and value.maker not in sound:
            yield Clue(Kind.FIRST_UNKNOWN, value.maker)
            break
    for value, status in integers.items():
        if value.writers and status is not Status.RIGHT:
            yield Clue(Kind.UNKNOWN_INTEGER, value.maker)


def _blame_first_wrong(
    flow: Dataflow, first: Value, statuses: dict[Value, Status]
) -> Iterator[Clue]:
    """Blame the expression that makes the first wrong value, and the doubtful ones it reads."""
    yield Clue(Kind.FIRST_WRONG, first.origin)
    inside = set(walk(first.origin))
    earlier = flow.values[: flow.values.index(first)]
    reads = [value for value in earlier if value.writers and value.node in inside]
    doubtful = [value for value in reads if _is_doubtful(value, statuses)]
    yield from (Clue(Kind.FEEDS_FIRST_WRONG, value.maker) for value in doubtful)
    if all(value.is_single_integer for value in doubtful):
        yield Clue(Kind.SPOILS_RIGHT_VALUES, first.origin)
        if builder := find_activation_builder(flow.program, first.callee):
            yield Clue(Kind.WRONG_LAYER, builder)


def _blame_overwriting(flow: Dataflow, first: Value, contrast: Contrast) -> Iterator[Clue]:
    """Blame a line like `x = norm(x)`, if the first wrong value needed the `x` that it loses."""
    earlier = flow.values[: flow.values.index(first)]
    variables = [value for value in earlier if isinstance(value.node, ast.Name)]
    for operand in contrast.list_needed_values():
        needed = ValueSet([operand])
        reads = [
            value for value in variables if value.numbers and needed.has(value.numbers, Match.EQUAL)
        ]
        if not reads or reads[-1].statement is first.maker:
            continue
        last_read = reads[-1]
        target = assigned_target(last_read.statement)
        if target and flow.program.text(target) == flow.program.text(last_read.node):
            yield Clue(Kind.LOSES_NEEDED_VALUE, last_read.statement)


def _is_doubtful(value: Value, statuses: dict[Value, Status]) -> bool:
    """Return whether a value may be wrong. A None may stand where a tensor should."""
    return value.is_none or statuses.get(value, Status.RIGHT) is not Status.RIGHT


def _compare_with_edit(
    contrast: Contrast, data: dict[Value, Status], integers: dict[Value, Status]
) -> Iterator[Clue]:
    """Yield the statements that make the values of the very code that is edited."""
    like_edit = [value for value in data if _is_like_edit(value, contrast)]
    yield from (Clue(Kind.LIKE_EDIT, value.maker) for value in like_edit)
    for value in like_edit:
        if data[value] is Status.WRONG:
            yield Clue(Kind.FIRST_LIKE_EDIT, value.origin)
            break
    for value, status in integers.items():
        if status is Status.WRONG and _is_like_edit(value, contrast):
            yield Clue(Kind.WRONG_INTEGER, value.origin)
            break


def _is_like_edit(value: Value, contrast: Contrast) -> bool:
    is_argument = value.is_read and not value.writers
    return not is_argument and value.numbers is not None and contrast.is_edited(value.numbers)


def _find_sound_statements(flow: Dataflow, data: dict[Value, Status]) -> set[ast.stmt]:
    """Return the statements that make only right values, and all those that they are made from."""
    statuses_by_maker = defaultdict(set)
    for value, status in data.items():
        if value.writers or status is Status.WRONG:
            statuses_by_maker[value.maker].add(status)
    sound: set[ast.stmt] = set()
    for value in reversed(flow.values):
        is_distinctive = value.numbers is not None and value.numbers.is_distinctive
        is_right = is_distinctive and statuses_by_maker[value.maker] == {Status.RIGHT}
        if is_right or value.statement in sound:
            sound.update(value.writers)
    return sound
