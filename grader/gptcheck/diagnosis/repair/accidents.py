"""Recognising patches that help by accident, and so say nothing true about the mistake.

Enough small edits can turn almost any code into a right answer, by cutting off the learner's own
computation and putting another in its place.
"""

import ast
import re
from dataclasses import replace
from itertools import permutations

from torch import Tensor

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Runner, Stage
from gptcheck.diagnosis.program.source import Source
from gptcheck.diagnosis.program.syntax import has_body, last_name, receiver_of
from gptcheck.diagnosis.program.values import find_final_steps
from gptcheck.diagnosis.repair.patches import Patch
from gptcheck.diagnosis.results.corroboration import returns_input
from gptcheck.judging.comparing import difference

COMPUTING_MUTATIONS = {"wrong-function", "step-missing"}
REDUCTIONS = {"mean", "sum"}
MAX_STATEMENTS_WITHOUT_ATTEMPT = 2  # One that copies the input, and the `return`.
MAX_NUMBERS_TESTED = 3
LARGEST_INDEX = 4  # A whole number up to this may be an axis or a count, and is not tested.


def passes_by_accident(patches: tuple[Patch, ...], patched: Source, runner: Runner) -> bool:
    """Return whether patches that make the check pass do so without correcting the mistake."""
    return (
        _bypasses_computation(patches[0], runner)
        or any(_rearranges_there_and_back(patch) for patch in patches)
        or _retunes_the_formula(patches)
        or _disables_a_number(patches, patched, runner)
        or _disables_a_reduction(patches[0].program, patched, runner)
    )


def abandons_computation(patch: Patch, patched: Program) -> bool:
    """Return whether a patch makes the code return something other than what it works out."""
    before = patch.program.run
    after = patched.run
    if not Stage.WRONG_FORM <= after.stage < Stage.RIGHT_VALUES:
        return False
    if returns_input(after.trial.case, after.outcome):
        return not returns_input(before.trial.case, before.outcome)
    lacked_result = before.stage >= Stage.WRONG_FORM and before.outcome.returned is None
    final_steps = find_final_steps(after.trace.steps, after.outcome.returned)
    return lacked_result and bool(final_steps) and after.trace.steps[-1] not in final_steps


def _bypasses_computation(patch: Patch, runner: Runner) -> bool:
    """Return whether a patch does the whole job anew, in code that has its own, failed attempt.

    An answer that gives back its input is cured by applying the reference's operation anywhere.
    """
    program = patch.program
    run = program.run
    if patch.mutation.id not in COMPUTING_MUTATIONS or run.stage is not Stage.WRONG_VALUES:
        return False
    simple_statements = [each for each in program.statements if not has_body(each)]
    has_attempt = len(simple_statements) > MAX_STATEMENTS_WITHOUT_ATTEMPT
    trials = [trial for trial in runner.trials if trial.has_run and not trial.actual.error]
    return has_attempt and all(returns_input(trial.case, trial.actual) for trial in trials)


def _rearranges_there_and_back(patch: Patch) -> bool:
    """Return whether a patch swaps two dimensions of a value, and again of what is made from it.

    The code in between then works along another dimension. That is its mistake, and no step is
    missing.
    """
    if patch.mutation.id != "step-missing" or "transpose" not in str(patch.group):
        return False
    program = patch.program
    statements = [program.statement_of(node) for node in patch.nodes]
    return any(first in program.feeders(second) for first, second in permutations(statements, 2))


def _retunes_the_formula(patches: tuple[Patch, ...]) -> bool:
    """Return whether a repair adds a term, and makes another change that only alters numbers too.

    Together, those two can bend a formula with some other mistake until it fits.
    """
    numeric = [patch for patch in patches if patch.program.run.stage is Stage.WRONG_VALUES]
    return len(numeric) > 1 and any(patch.mutation.id == "term-missing" for patch in numeric)


def _disables_a_reduction(original: Program, patched: Source, runner: Runner) -> bool:
    """Return whether a repair leaves the learner's own mean or sum with one number to work on.

    An earlier call then does that job in its place, and the faulty line is still there.
    """
    before = _list_reduced_tensors(original)
    if original.run.stage is not Stage.WRONG_VALUES or not before:
        return False
    after = _list_reduced_tensors(Program(patched, runner))
    return any(before[code].dim() > 0 and after[code].dim() == 0 for code in before.keys() & after)


def _list_reduced_tensors(program: Program) -> dict[str, Tensor]:
    """Return the tensor that each mean or sum of a variable was given, by the call's code."""
    tensors = {}
    for node in program.nodes:
        if isinstance(node, ast.Call) and last_name(node.func) in REDUCTIONS:
            for operand in [receiver_of(node), *node.args[:1]]:
                if isinstance(operand, ast.Name) and program.kind(operand) == "tensor":
                    tensors[program.text(node)] = program.value(operand)
    return tensors


def _disables_a_number(patches: tuple[Patch, ...], patched: Source, runner: Runner) -> bool:
    """Return whether a repair leaves one of the learner's numbers in place, but with no effect.

    The number was there for a reason. A repair that converts `(1 - keep) * -1e9` to booleans has
    hidden a wrong idea, and has not corrected a small mistake.
    """
    original = patches[0].program
    before = original.run
    if len(patches) == 1 or before.stage < Stage.WRONG_FORM:
        return False
    for number in _list_operands(original, patches)[:MAX_NUMBERS_TESTED]:
        changed = _double(patched, number)
        if changed.text == patched.text:
            continue
        outcome = runner.run(_double(original.source, number).build, before.trial).outcome
        had_effect = not outcome.error and difference(outcome.value, before.outcome.value, 0)
        if (
            had_effect
            and runner.run_until_failure(changed, before.trial).stage is Stage.RIGHT_VALUES
        ):
            return True
    return False


def _list_operands(program: Program, patches: tuple[Patch, ...]) -> list[str]:
    """Return the numbers that the patched lines do arithmetic with, as they are written."""
    patched_lines = {patch.program.line_of(patch.statement) for patch in patches}
    numbers = []
    for node in program.nodes:
        if not isinstance(node, ast.Constant) or not isinstance(node.value, int | float):
            continue
        parent = program.parents[node]
        if isinstance(parent, ast.UnaryOp):
            parent = program.parents[parent]
        is_amount = isinstance(node.value, float) or node.value > LARGEST_INDEX
        is_on_patched_line = program.line_of(program.statement_of(node)) in patched_lines
        if is_amount and is_on_patched_line and isinstance(parent, ast.BinOp):
            numbers.append(program.text(node))
    return numbers


def _double(source: Source, number: str) -> Source:
    pattern = rf"(?<![\w.]){re.escape(number)}(?![\w.])"
    return replace(source, text=re.sub(pattern, f"(2 * {number})", source.text))
