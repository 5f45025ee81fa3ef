"""Finding the lines that a cause names: a call of a banned function, or a faulty attribute."""

import ast

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Stage
from gptcheck.diagnosis.program.syntax import last_name
from gptcheck.judging.findings import Finding

RANDOM_FUNCTIONS = {
    "rand", "randn", "randint", "random", "uniform", "bernoulli", "randperm", "multinomial",
    "sample", "rand_like", "randn_like", "Linear", "Embedding",
}  # fmt: skip
SETTING_FUNCTIONS = {
    "manual_seed", "seed", "set_rng_state", "set_grad_enabled", "set_default_dtype",
}  # fmt: skip
# For each cause, the functions whose call brings it about.
CULPRITS = {
    "random-result": RANDOM_FUNCTIONS,
    "same-draws": SETTING_FUNCTIONS,
    "torch-state-changed": SETTING_FUNCTIONS,
}


def find_named_lines(
    program: Program, fault: Finding, banned: frozenset[str] = frozenset()
) -> list[ast.stmt]:
    """Return the statements that a finding's cause points straight to, if there are any."""
    culprits = set(banned) if "uses-builtin" in fault.causes else set()
    for cause in fault.causes:
        culprits |= CULPRITS.get(cause, set())
    for node in reversed(program.nodes):
        is_culprit = isinstance(node, ast.Call) and last_name(node.func) in culprits
        if is_culprit and program.has_run(node):
            return [program.statement_of(node)]
    if "wrong-type" in fault.causes and program.run.stage >= Stage.RAISES:
        return _find_result_lines(program)
    if fault.part:
        return _find_lines_that_make(program, fault.part)
    return []


def _find_result_lines(program: Program) -> list[ast.stmt]:
    """Return the last `return` that ran, and the last line that feeds it."""
    if not program.returns_run:
        return []
    last_return = program.returns_run[-1]
    return [last_return, *program.feeders(last_return)[-1:]]


def _find_lines_that_make(program: Program, part: str) -> list[ast.stmt]:
    """Return the last assignment to `self.<part>` or its parent, and the call that feeds it."""
    path = f"self.{part}"
    assignments = []
    for node in program.nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            target = program.text(node)
            if f"{path}.".startswith(f"{target}.") or target.startswith(f"{path}."):
                assignments.append(program.statement_of(node))
    if not assignments:
        return []
    builders = [line for line in program.feeders(assignments[-1]) if "(" in program.text(line)]
    return [assignments[-1], *builders[-1:]]
