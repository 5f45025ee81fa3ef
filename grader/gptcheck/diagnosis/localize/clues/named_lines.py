"""Finding the code that a cause names: a call of a banned function, or a faulty attribute."""

import ast

from torch import Tensor

from gptcheck.diagnosis.localize.dataflow import find_changed_in_place
from gptcheck.diagnosis.localize.layers import find_builder
from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.program.runner import Stage
from gptcheck.diagnosis.program.syntax import last_name, receiver_of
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
# These leave autograd behind, if they are given a tensor of floats.
GRADIENT_CUTTERS = {"item", "tolist", "numpy", "detach", "tensor", "float"}
GRADIENT_SWITCHES = {"no_grad", "inference_mode"}
MODE_SETTERS = {"eval", "train", "requires_grad_"}


def find_named_code(program: Program, fault: Finding) -> ast.AST | None:
    """Return the statement or the expression that a finding's cause points straight to."""
    culprits = set(program.exercise.banned) if "uses-builtin" in fault.causes else set()
    for cause in fault.causes:
        culprits |= CULPRITS.get(cause, set())
    calls = [node for node in program.nodes if isinstance(node, ast.Call) and program.has_run(node)]
    for call in reversed(calls):
        if last_name(call.func) in culprits:
            return call
    if "gradient-cut" in fault.causes:
        cutters = [call for call in calls if _cuts_gradient(program, call)]
        cutters += [call for call in calls if last_name(call.func) in GRADIENT_SWITCHES]
        return cutters[0] if cutters else None
    if "original-changed" in fault.causes:
        return next((call for call in calls if _sets_mode_of_argument(program, call)), None)
    if "wrong-type" in fault.causes and program.run.stage >= Stage.RAISES:
        return program.returns_run[-1] if program.returns_run else None
    if fault.part:
        return _find_maker_of_part(program, fault.part)
    return None


def _sets_mode_of_argument(program: Program, call: ast.Call) -> bool:
    """Return whether a call is like `model.eval()`, on the very model that the answer was given."""
    if last_name(call.func) not in MODE_SETTERS:
        return False
    receiver = program.value(receiver_of(call))
    made_call = program.run.outcome.call
    return made_call is not None and any(receiver is argument for argument in made_call.args)


def _cuts_gradient(program: Program, call: ast.Call) -> bool:
    name = last_name(call.func)
    if name not in GRADIENT_CUTTERS:
        return False
    is_function = name in ("tensor", "float")  # The method `.float()` keeps the gradient.
    operands = call.args[:1] if is_function else [receiver_of(call)]
    values = [program.value(operand) for operand in operands]
    return any(isinstance(value, Tensor) and value.is_floating_point() for value in values)


def find_change_to_part(program: Program, part: str) -> ast.stmt | None:
    """Return the last line like `self.head.weight.data.copy_(...)`, which tries to set a part."""
    for node in reversed(program.nodes):
        changed = find_changed_in_place(node)
        if changed and program.text(changed).removesuffix(".data") == f"self.{part}":
            is_copying = isinstance(node, ast.Call) and last_name(node.func) == "copy_"
            if is_copying:
                return program.statement_of(node)
    return None


def _find_maker_of_part(program: Program, part: str) -> ast.AST | None:
    """Return the code that makes `self.<part>`, or else something that holds it."""
    if change := find_change_to_part(program, part):
        return change
    # The dots at the ends keep `self.norm` from matching `self.norm2`.
    path = f"self.{part}."
    assignments = {
        f"{program.text(node)}.": program.statement_of(node)
        for node in program.nodes
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
    }
    to_part = [assignments[target] for target in assignments if target.startswith(path)]
    if to_part:
        return to_part[-1]
    to_holder = [assignments[target] for target in assignments if path.startswith(target)]
    if to_holder and isinstance(getattr(to_holder[-1], "value", None), ast.Attribute):
        return to_holder[-1]  # It gives a second name to a layer that is right under its first.
    module = program.run.outcome.value if program.run.module is None else program.run.module
    return find_builder(program, module, part) or (to_holder[-1] if to_holder else None)
