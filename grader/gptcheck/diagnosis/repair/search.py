"""Searching for the few small changes that make a learner's own code pass.

The idea is Singh, Gulwani and Solar-Lezama's (2013). A change that brings a copy further is built
upon.
"""

import ast
import heapq
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

from gptcheck.diagnosis.program.inspection import Study
from gptcheck.diagnosis.program.runner import Stage, Trying, Workbench
from gptcheck.diagnosis.program.source import Listing
from gptcheck.diagnosis.repair.mutations import changes
from gptcheck.diagnosis.repair.patches import Change

MOST_CHANGES = 3
LIKELY = 2.15  # The most that a change may cost, if it is one of several.
QUOTED = ("code", "whole", "other")
WORK_PER_NODE = 130
Progress = tuple[int, ...]


@dataclass(frozen=True)
class Mend:
    """A change, and the study of the code that it was made to."""

    study: Study
    change: Change


@dataclass
class Draft:
    """The learner's code after some changes."""

    listing: Listing
    mends: tuple[Mend, ...] = ()
    progress: Progress = ()
    doubt: float = 0  # Added to the cost of every further change.
    study: Study = field(init=False)


def moves_a_step(first: Change, second: Change) -> bool:
    """The one takes out a step that the other puts in elsewhere."""
    step = first.words.get("code", "").rpartition(".")[2]
    return first.slip.id == "step-needless" and f"{step}`" in second.words.get("what", "")


def _rewrites(first: Change, second: Change, on_one_line: bool) -> bool:
    """Taking code out, and putting other code in, can turn any answer into the reference."""
    kinds = sorted(each.slip.id.rpartition("-")[2] for each in (first, second))
    is_an_exchange = kinds == ["missing", "needless"] and not moves_a_step(first, second)
    is_settings = {first.slip.id, second.slip.id} & {"argument-missing"}
    return (is_an_exchange and not is_settings) or (kinds == ["needless"] * 2 and on_one_line)


class Mending:
    def __init__(self, study: Study, bench: Workbench) -> None:
        self.bench = bench
        self.start = Draft(study.listing, progress=self._progress(study.trying))
        self.start.study = study
        self.drafts = [self.start]  # Those that were built upon.
        self.queue: list[tuple[float, int, Draft, Change | None]] = []
        self.seen, self.order = {study.listing.text}, count()
        self._enqueue(self.start)

    def repair(self, work: int) -> tuple[Mend, ...]:
        """Changes that together make the whole check pass, or none if this work is not enough."""
        least = max(0, self.bench.work_left - work)
        while self.queue and self.bench.work_left > least:
            _, _, draft, change = heapq.heappop(self.queue)
            if change is None:
                self._build_upon(draft)
            elif mends := self._try(draft, change):
                return self._fewest(mends)
        return ()

    def favour(self, suspects: list[ast.stmt]) -> None:
        """Try the changes to these statements of the learner's sooner."""
        study = self.start.study
        for at, (_, order, draft, change) in enumerate(self.queue):
            if (
                draft is self.start
                and change
                and study.around(change.nodes[0], ast.stmt) in suspects
            ):
                self.queue[at] = change.cost - 0.5, order, draft, change
        heapq.heapify(self.queue)

    def _enqueue(self, draft: Draft) -> None:
        self.bench.work_left -= WORK_PER_NODE * len(draft.study.nodes)
        for change in changes(draft.study):
            if not draft.mends or self._may_follow(draft, change):
                rank = draft.doubt + change.cost + min(map(draft.study.innocence, change.nodes))
                heapq.heappush(self.queue, (rank, next(self.order), draft, change))

    def _may_follow(self, draft: Draft, change: Change) -> bool:
        """Far-fetched changes, or a change to a change, add up to a cure that explains nothing."""
        written = self.start.listing.text
        quoted = [text for name, text in change.words.items() if name in QUOTED]
        earlier = [mend.change for mend in draft.mends]
        line = draft.study.place(change.nodes[0]).line
        is_rewriting = any(
            _rewrites(mend.change, change, mend.study.place(mend.change.nodes[0]).line == line)
            for mend in draft.mends
        )
        is_a_stretch = len(earlier) > 1 and sum(each.cost for each in (*earlier, change)) > 4
        is_sound = not (is_rewriting or is_a_stretch) and all(text in written for text in quoted)
        return is_sound and change.cost <= LIKELY

    def _build_upon(self, draft: Draft) -> None:
        rivals = [each for each in self.drafts if len(each.mends) == len(draft.mends)]
        if sum(each.progress >= draft.progress for each in rivals) < 1:
            draft.listing = draft.listing.realigned(draft.mends[-1].study.listing)
            draft.study = Study(draft.listing, self.bench)
            self.drafts.append(draft)
            draft.progress = self._progress(draft.study.trying)
            self._enqueue(draft)

    def _try(self, draft: Draft, change: Change) -> tuple[Mend, ...]:
        study = draft.study
        listing = draft.listing.spliced(change.splices)
        if listing.text in self.seen:
            return ()
        self.seen.add(listing.text)
        functions = {getattr(study.around(n, ast.FunctionDef), "name", "") for n in change.nodes}
        module = study.trying.module if functions == {"forward"} else None
        trying = self.bench.first_failure(listing, study.focus, module)
        mends = (*draft.mends, Mend(study, change))
        if self._may_keep_the_rules(study, change) and self._passes(listing, trying):
            return mends
        may_go_on = len(mends) < MOST_CHANGES and change.cost <= LIKELY
        if may_go_on and (doubt := self._doubt(draft, change, trying)) is not None:
            better = Draft(listing, mends, self._progress(trying), draft.doubt + doubt)
            heapq.heappush(self.queue, (better.doubt + 1, next(self.order), better, None))
        return ()

    def _passes(self, listing: Listing, trying: Trying) -> bool:
        return trying.stage == Stage.RIGHT_VALUES and self.bench.verdict(listing)[1] is None

    def _may_keep_the_rules(self, study: Study, change: Change) -> bool:
        """Where the values were right already, most changes do nothing. Judging them is slow."""
        return study.trying.stage < Stage.RIGHT_VALUES or change.cost <= LIKELY

    def _progress(self, trying: Trying) -> Progress:
        is_built = trying.stage >= Stage.RAISES
        return (
            min(trying.stage, Stage.RAISES),
            0 if is_built else trying.soundness,
            trying.trials_passed,
            self.bench.reached(trying),
            trying.stage,
            len(trying.recording.lines) if trying.outcome.error else 0,
        )

    def _doubt(self, draft: Draft, change: Change, trying: Trying) -> float | None:
        """None if a change is no step forward. Otherwise, the less the surer that is."""
        before = draft.study.trying
        if trying.stage == Stage.STOPPED or before.stage == Stage.RIGHT_VALUES:
            return None
        if trying.trial is not before.trial or trying.stage == Stage.RIGHT_VALUES:
            return 1 if trying.stage == Stage.RIGHT_VALUES else 1.5
        if trying.stage == Stage.RAISES and len(trying.recording.tensors) < len(
            before.recording.tensors
        ):
            return None
        new, old = self._progress(trying), draft.progress
        if new[:2] > old[:2] or (new[:2] == old[:2] and new[3] > old[3]):
            return 1
        if new[:2] == old[:2] and new[3:] > old[3:]:
            is_a_bypass = change.slip.id in ("wrong-variable", "line-needless")
            return 1 if change.slip.is_mechanical else None if is_a_bypass else 2
        return None

    def _fewest(self, mends: tuple[Mend, ...]) -> tuple[Mend, ...]:
        """An early change may have seemed a step forward, and be of no need."""
        if len(mends) > 1:
            for mend in self._alone(mends[-1]):
                listing = self.start.listing.spliced(mend.change.splices)
                if self._passes(listing, self.bench.first_failure(listing, self.start.study.focus)):
                    return (mend,)
        return mends

    def _alone(self, last: Mend) -> Iterator[Mend]:
        kind = last.change.slip, last.change.habit
        for _, _, draft, change in self.queue:
            if draft is self.start and change and (change.slip, change.habit) == kind:
                yield Mend(draft.study, change)
