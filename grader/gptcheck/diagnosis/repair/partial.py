"""Reporting one patch that removes the first mistake, when no repair makes the whole check pass.

Such a patch is weaker proof than a whole repair, so most of this module rules patches out.
"""

import ast
from dataclasses import replace

from gptcheck.diagnosis.localize.ranking import rank_statements
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Runner, Stage
from gptcheck.diagnosis.program.tracing import tensors_in
from gptcheck.diagnosis.repair.cost import FAR_FETCHED_PRIOR, MAX_PARTIAL_PRIOR, Advance
from gptcheck.diagnosis.repair.explanation import explain_repair
from gptcheck.diagnosis.repair.search import Candidate, RepairSearch
from gptcheck.diagnosis.results.analysis import Analysis, Certainty, analyse_results
from gptcheck.diagnosis.results.numerics import is_distinctive
from gptcheck.diagnosis.results.parts import FindFault
from gptcheck.judging.findings import Finding, Reason, point_to

OVERFITTING_MUTATIONS = {"wrong-axis", "wrong-number"}  # A patch may suit one case alone.
DELETING_MUTATIONS = {"step-needless", "term-needless", "line-needless", "needless-condition"}
MECHANICAL_CAUSES = {"returns-none", "not-called", "layer-for-tensor"}


def explain_partial_repair(
    analysis: Analysis, search: RepairSearch, find_fault: FindFault
) -> Finding | None:
    """Return the finding for the best single patch, with what is still wrong after it."""
    candidate = _choose_candidate(search)
    if candidate is None:
        return None
    judge, failure = search.runner.judge_copy(candidate.source)
    if failure is None:
        return None
    (patch,) = candidate.patches
    if MECHANICAL_CAUSES.intersection(analysis.finding.causes) and not patch.mutation.is_mechanical:
        return None  # It only steers round the mistake.
    first = explain_repair(analysis, candidate.patches)
    rest = analyse_results(judge, failure, find_fault)
    if set(rest.finding.causes) & set(first.causes):
        return None  # The patch has not removed its cause after all.

    if _cuts_code_off(candidate):
        # What is wrong with the copy may be the gap that the patch has left, which the learner's
        # own code does not have.
        rest = Analysis(Finding(), Certainty.SYMPTOM)

    is_sure = patch.mutation.is_mechanical or candidate.program.run.trials_passed > 0
    is_reproduced = rest.certainty is Certainty.REPRODUCED
    if not is_sure and not (is_reproduced and _goes_wrong_elsewhere(candidate.program, first)):
        return None

    assert first.repair
    first = replace(first, repair=replace(first.repair, is_complete=False), is_whole=False)
    if is_reproduced or rest.certainty is Certainty.CAUSE:
        remaining = _point_to_remaining(rest, candidate.program)
        return replace(first.with_further(remaining), is_whole=None)
    return first


def _point_to_remaining(rest: Analysis, patched: Program) -> Finding:
    """Return what is wrong with the patched code, with its likeliest line."""
    places = [ranking[0].place for ranking in rank_statements(patched, rest, [])]
    pointer = point_to(places, Reason.BEST_GUESS)
    return replace(rest.finding, site=None, pointers=(pointer,))  # The site is a line of the copy.


def _choose_candidate(search: RepairSearch) -> Candidate | None:
    """Return the candidate with one trustworthy patch that has got furthest."""
    candidates = [
        candidate
        for candidate in search.expanded
        if len(candidate.patches) == 1
        and _removes_first_failure(candidate)
        and not _deletes_what_raised(candidate)
        and not _raises_again(candidate)
        and not _suits_special_input(candidate)
        and not _breaks_passing_trial(candidate, search.runner)
    ]
    return max(candidates, key=lambda candidate: candidate.progress, default=None)


def _removes_first_failure(candidate: Candidate) -> bool:
    """Return whether a likely patch lets the code reach a result, or puts a wrong one right."""
    (patch,) = candidate.patches
    before = patch.program.run
    after = candidate.program.run
    if before.stage < Stage.WRONG_VALUES:
        is_likely = candidate.advance is not Advance.SLIGHT and patch.prior < FAR_FETCHED_PRIOR
        return is_likely and (after.stage >= Stage.WRONG_FORM or after.trials_passed > 0)
    is_likely = patch.prior <= MAX_PARTIAL_PRIOR and patch.mutation.id not in OVERFITTING_MUTATIONS
    is_no_chance = any(map(is_distinctive, tensors_in(before.trial.expected.value)))
    return is_likely and is_no_chance and after.trial is not before.trial


def _deletes_what_raised(candidate: Candidate) -> bool:
    """Return whether a patch just takes out the operation that raised, which proves nothing."""
    (patch,) = candidate.patches
    if patch.mutation.id == "needless-condition":  # The branch that raised no longer runs.
        return patch.program.error is not None
    raised_in_operation = isinstance(patch.program.failing_node, ast.Call | ast.BinOp)
    is_deletion = patch.mutation.id in DELETING_MUTATIONS
    return is_deletion and raised_in_operation and candidate.program.run.trials_passed == 0


def _raises_again(candidate: Candidate) -> bool:
    """Return whether a patched line raises the same kind of error as before, on another input.

    The patch then only fits the line to one input's shapes.
    """
    (patch,) = candidate.patches
    before = patch.program
    after = candidate.program
    if patch.mutation.is_mechanical or not before.failing_node or not after.failing_node:
        return False
    lines = {
        before.line_of(patch.statement).line,
        before.line_of(before.statement_of(before.failing_node)).line,
        after.line_of(after.statement_of(after.failing_node)).line,
    }
    return len(lines) == 1 and type(before.error) is type(after.error)


def _cuts_code_off(candidate: Candidate) -> bool:
    """Return whether a patch deletes code, or leaves one of the learner's values unused."""
    (patch,) = candidate.patches
    if patch.mutation.is_mechanical:
        return False
    if patch.mutation.id in DELETING_MUTATIONS:
        return True
    no_longer_read = patch.program.names_read - candidate.program.names_read
    return not no_longer_read.isdisjoint(_list_variables(patch.program))


def _list_variables(program: Program) -> set[str]:
    """Return the names of a program's parameters, and those that it assigns to."""
    names = {node.arg for node in program.nodes if isinstance(node, ast.arg)}
    for node in program.nodes:
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names


def _suits_special_input(candidate: Candidate) -> bool:
    """Return whether a patch reshapes the result of code that raises on less special inputs.

    A product that ignores the batch axis may run on a batch of one, and only give an odd shape.
    """
    (patch,) = candidate.patches
    before = patch.program.run
    if before.stage is not Stage.WRONG_FORM or not patch.mutation.can_compensate:
        return False
    mismatch = before.trial.difference
    return candidate.program.error is not None and mismatch is not None and mismatch.kind == "shape"


def _breaks_passing_trial(candidate: Candidate, runner: Runner) -> bool:
    """Return whether a patch breaks the first trial that the learner's own code passed."""
    (patch,) = candidate.patches
    passing = [trial for trial in runner.trials if trial.has_run and not trial.failed]
    if not passing or patch.mutation.is_mechanical:
        return False
    return runner.run(candidate.source.build, passing[0]).stage < Stage.RIGHT_VALUES


def _goes_wrong_elsewhere(patched: Program, first: Finding) -> bool:
    """Return whether the patched code's first wrong value is made away from the patch."""
    step = patched.trail.first_wrong
    if step is None:
        return True
    line = patched.source.origins[step.line - 1].line
    return all(place.line != line for place in first.places)
