"""A best-first search for the few small patches that make a learner's own code pass.

The idea is Singh, Gulwani and Solar-Lezama's (2013). `mutations.generate_patches` proposes the
patches, and `cost.cost` puts them in order.
"""

import ast
import heapq
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import count

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Run, Runner, Stage
from gptcheck.diagnosis.program.source import Source
from gptcheck.diagnosis.repair.accidents import abandons_computation, passes_by_accident
from gptcheck.diagnosis.repair.cost import (
    DOUBT,
    EXPANSION_PRIOR,
    MAX_COMBINED_PRIOR,
    MAX_TOTAL_PRIOR,
    Advance,
    Distances,
    Progress,
    classify_advance,
    cost,
    is_setback,
    measure_progress,
)
from gptcheck.diagnosis.repair.mutations import generate_patches
from gptcheck.diagnosis.repair.patches import Effect, Patch, moves_a_step

Patches = tuple[Patch, ...]  # Each is an edit of the program that those before it have made.

MAX_PATCHES = 3
WORK_PER_NODE = 130  # For generating a program's patches.
LEARNERS_QUOTES = ("code", "whole", "other")


def find_repair(search: "RepairSearch", work: int) -> Patches:
    """Return patches that together make the whole check pass, or none if the work runs out.

    Try the cheapest patch. If it is not enough, but brings the code nearer to passing, then the
    patched code becomes a candidate, whose own patches join the queue. Calling this again goes on
    from where it stopped.
    """
    runner = search.runner
    stop_at = max(0, runner.budget - work)
    while search.queue and runner.budget > stop_at:
        entry = heapq.heappop(search.queue)
        if entry.patch is None:
            search.expand(entry.candidate)
            continue
        source = entry.candidate.source.splice(entry.patch.splices)
        if source.text in search.texts_tried:
            continue
        search.texts_tried.add(source.text)
        run = _run_patched(runner, source, entry.patch)
        if _is_worth_judging(entry.patch) and _passes(runner, source, run):
            patches = search.minimise((*entry.candidate.patches, entry.patch))
            if passes_by_accident(patches, source, runner):
                continue
            return patches
        search.keep_if_better(entry.candidate, entry.patch, source, run)
    return ()


@dataclass
class Candidate:
    """The learner's code after some patches, which are not yet enough."""

    source: Source
    progress: Progress
    patches: Patches = ()
    advance: Advance | None = None  # What the last of them did.
    doubt: float = 0  # Added to the cost of every further patch.
    program: Program = field(init=False)  # Set when it is expanded.


@dataclass(order=True)
class Entry:
    """An item of the queue: a patch to try on a candidate, or with no patch, one to expand."""

    cost: float
    serial: int  # Of two that cost the same, the older goes first.
    candidate: Candidate = field(compare=False)
    patch: Patch | None = field(compare=False)


class RepairSearch:
    """The state of one search."""

    def __init__(self, program: Program, runner: Runner) -> None:
        self.runner = runner
        self.start = Candidate(program.source, measure_progress(program.run, runner))
        self.start.program = program
        self.expanded: list[Candidate] = []  # Those with patches, whose own have been queued.
        self.queue: list[Entry] = []
        self.texts_tried = {program.source.text}
        self._serials = count()
        self._queue_patches(self.start)

    def keep_if_better(self, parent: Candidate, patch: Patch, source: Source, run: Run) -> None:
        """Queue a patched source as a new candidate, if the patch was a step forward."""
        patches = (*parent.patches, patch)
        if len(patches) >= MAX_PATCHES or patch.prior > MAX_COMBINED_PRIOR:
            return
        if is_setback(parent.program.run, run):
            return
        progress = measure_progress(run, self.runner)
        if advance := classify_advance(patch, run, parent.progress, progress):
            doubt = parent.doubt + DOUBT[advance]
            self._push(
                doubt + EXPANSION_PRIOR, Candidate(source, progress, patches, advance, doubt)
            )

    def expand(self, candidate: Candidate) -> None:
        """Queue a candidate's patches, unless one with as many patches has got as far."""
        for rival in self.expanded:
            if (
                len(rival.patches) == len(candidate.patches)
                and rival.progress >= candidate.progress
            ):
                return
        candidate.source = candidate.source.realign(candidate.patches[-1].program.source)
        candidate.program = Program(candidate.source, self.runner)
        if abandons_computation(candidate.patches[-1], candidate.program):
            return
        candidate.progress = measure_progress(candidate.program.run, self.runner)
        self.expanded.append(candidate)
        self._queue_patches(candidate)

    def favour(self, suspects: Collection[ast.stmt]) -> None:
        """Rank the patches of the learner's own code again, now that some lines are suspect."""
        distances = Distances(self.start.program)
        for entry in self.queue:
            if entry.candidate is self.start and entry.patch:
                entry.cost = cost(entry.patch, self.start.doubt, distances, suspects)
        heapq.heapify(self.queue)

    def minimise(self, patches: Patches) -> Patches:
        """Return the last patch alone, as an edit of the learner's own code, if that is enough.

        An earlier one may have seemed a step forward, and be of no need.
        """
        if len(patches) == 1:
            return patches
        last = patches[-1]
        for entry in self.queue:
            patch = entry.patch
            if entry.candidate is not self.start or patch is None:
                continue
            if patch.mutation == last.mutation and patch.group == last.group:
                source = self.start.source.splice(patch.splices)
                run = self.runner.run_until_failure(source, self.start.program.run.trial)
                if _passes(self.runner, source, run):
                    return (patch,)
        return patches

    def _queue_patches(self, candidate: Candidate) -> None:
        self.runner.budget -= WORK_PER_NODE * len(candidate.program.nodes)
        distances = Distances(candidate.program)
        for patch in generate_patches(candidate.program):
            if _may_combine(candidate.patches, patch):
                self._push(cost(patch, candidate.doubt, distances), candidate, patch)

    def _push(self, entry_cost: float, candidate: Candidate, patch: Patch | None = None) -> None:
        heapq.heappush(self.queue, Entry(entry_cost, next(self._serials), candidate, patch))


def _run_patched(runner: Runner, source: Source, patch: Patch) -> Run:
    """Run a patched source, reusing the module that was built if only `forward` has changed."""
    program = patch.program
    functions = [program.function_of(node) for node in patch.nodes]
    is_in_forward = all(function and function.name == "forward" for function in functions)
    module = program.run.module if is_in_forward else None
    return runner.run_until_failure(source, program.run.trial, module)


def _is_worth_judging(patch: Patch) -> bool:
    """Return whether to put a patch through the whole check, which is slow.

    Where the values were right already and only a rule is broken, most patches leave them right.
    """
    return patch.program.run.stage < Stage.RIGHT_VALUES or patch.prior <= MAX_COMBINED_PRIOR


def _passes(runner: Runner, source: Source, run: Run) -> bool:
    if run.stage < Stage.RIGHT_VALUES:
        return False
    _, failure = runner.judge_copy(source)
    return failure is None


def _may_combine(earlier: Patches, patch: Patch) -> bool:
    """Return whether a patch may follow others.

    Far-fetched patches, or a patch of a patch, can add up to a cure that explains nothing.
    """
    if not earlier:
        return True
    if patch.prior > MAX_COMBINED_PRIOR or _is_too_unlikely((*earlier, patch)):
        return False
    if _edits_patched_code(earlier, patch):
        return False
    return not any(_rewrites_code(other, patch) for other in earlier)


def _is_too_unlikely(patches: Patches) -> bool:
    return len(patches) == MAX_PATCHES and sum(patch.prior for patch in patches) > MAX_TOTAL_PRIOR


def _edits_patched_code(earlier: Patches, patch: Patch) -> bool:
    """Return whether a patch is about code that the learner did not write."""
    learners_text = earlier[0].program.source.text
    return any(patch.quotes.get(field, "") not in learners_text for field in LEARNERS_QUOTES)


def _rewrites_code(first: Patch, second: Patch) -> bool:
    """Return whether two patches take code out and put other code in, or gut one line.

    That can turn any answer into the reference.
    """
    effects = {first.mutation.effect, second.mutation.effect}
    if effects == {Effect.REMOVES}:
        first_line = first.program.line_of(first.nodes[0]).line
        return first_line == second.program.line_of(second.nodes[0]).line
    if effects == {Effect.REMOVES, Effect.ADDS}:
        only_adds_a_setting = "argument-missing" in (first.mutation.id, second.mutation.id)
        return not only_adds_a_setting and not moves_a_step(first, second)
    return False
