"""Small changes to a learner's own code, each of which would mend one kind of slip."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from gptcheck.diagnosis.program.inspection import Study
from gptcheck.diagnosis.repair.mutations import arguments, formulas, names, statements, steps
from gptcheck.diagnosis.repair.patches import Change

FAMILIES = [each for m in (names, arguments, formulas, steps, statements) for each in m.FAMILIES]


def changes(study: Study) -> list[Change]:
    """Every change worth trying."""
    singles = [
        change
        for node in study.nodes
        for kind, family in FAMILIES
        if isinstance(node, kind)
        for change in family(study, node)
    ]
    return [*singles, *_repeated(singles)]


def _repeated(singles: list[Change]) -> Iterator[Change]:
    """The same slip is often made in several places."""
    groups = defaultdict(list)
    for change in singles:
        if change.habit:
            groups[change.slip.id, change.habit].append(change)
    for group in groups.values():
        splices = sorted(splice for change in group for splice in change.splices)
        if len(group) > 1 and all(a[1] <= b[0] for a, b in pairwise(splices)):
            nodes = tuple(node for change in group for node in change.nodes)
            cost = min(change.cost for change in group) + 0.6
            yield replace(group[0], cost=cost, splices=tuple(splices), nodes=nodes)
