"""The one generator of patches, and the list of the functions that propose them.

The docstring of `gptcheck.diagnosis.repair` shows how to add one.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

from gptcheck.diagnosis.program.inspection import Program
from gptcheck.diagnosis.repair.cost import REPEAT_PRIOR
from gptcheck.diagnosis.repair.mutations.calls import arguments, brackets, functions, ordering
from gptcheck.diagnosis.repair.mutations.formulas import (
    constants,
    einsum,
    grouping,
    operators,
    slices,
    steps,
    terms,
)
from gptcheck.diagnosis.repair.mutations.names import assignments, scopes, variables
from gptcheck.diagnosis.repair.mutations.structure import (
    containers,
    definitions,
    loops,
    punctuation,
    returns,
    statements,
)
from gptcheck.diagnosis.repair.patches import Patch

Mutator = Callable[[Program, Any], Iterator[Patch]]

# Each function, with the kinds of node that it takes. Of two patches of one node that cost the
# same, that of the earlier function is tried first.
MUTATORS: list[tuple[Any, Mutator]] = [
    # A wrong name.
    (ast.Name, assignments.keep_discarded_value),
    (ast.Name | ast.Attribute | ast.Constant | ast.Call | ast.Subscript, variables.replace_value),
    (ast.Name | ast.Attribute, functions.correct_unknown_name),
    (ast.Name | ast.Attribute, functions.replace_passed_function),
    (ast.Call, functions.replace_called_function),
    (ast.Constant | ast.JoinedStr, constants.change_key),
    (ast.Constant, einsum.change_subscripts),
    (ast.Constant, constants.remove_quotes),
    (ast.Assign, assignments.change_target),
    (ast.Assign, assignments.reverse_assignment),
    (ast.Call, scopes.rename_shadowing_variable),
    (ast.Name, scopes.store_argument),
    (ast.FunctionDef, scopes.add_parameter),
    (ast.Call, scopes.call_as_function),
    # Wrong punctuation.
    (ast.Tuple, punctuation.replace_decimal_comma),
    (ast.Expr, punctuation.continue_line),
    (ast.AnnAssign, punctuation.assign_for_annotation),
    (ast.Subscript, punctuation.slice_for_pair),
    (ast.BoolOp, punctuation.return_both),
    (ast.BoolOp, punctuation.repeat_comparison),
    (ast.List, punctuation.group_with_round_brackets),
    # A wrong call.
    (ast.Name | ast.Attribute, brackets.take_layers_weight),
    (ast.Name | ast.Attribute, brackets.add_call),
    (ast.Expr, brackets.apply_idle_layer),
    (ast.Call, brackets.replace_layer_class),
    (ast.Call, brackets.remove_call),
    (ast.Subscript, brackets.replace_square_brackets),
    (ast.Call, arguments.change_arguments),
    (ast.Call | ast.Tuple | ast.List, ordering.swap_items),
    # A wrong formula.
    (ast.BinOp, operators.change_operator),
    (ast.AugAssign, operators.change_update),
    (ast.BinOp, terms.remove_term),
    (ast.BinOp, grouping.regroup_operation),
    (ast.Call, grouping.regroup_call),
    (ast.IfExp, grouping.narrow_conditional),
    (ast.NamedExpr, grouping.narrow_walrus),
    (ast.Compare, operators.change_comparison),
    (ast.BoolOp, operators.change_boolean_operator),
    (ast.BoolOp | ast.If | ast.IfExp | ast.While, operators.compare_with_none),
    (ast.expr, operators.change_sign),
    (ast.Constant | ast.UnaryOp, constants.change_constant),
    (ast.Attribute | ast.Call, constants.transpose_last_axes),
    (ast.expr, terms.add_term),
    (ast.Subscript, slices.change_index),
    # A step too few or too many.
    (ast.expr, steps.add_step),
    (ast.Call | ast.Subscript | ast.Attribute, steps.remove_step),
    (ast.AugAssign | ast.Attribute, assignments.avoid_working_in_place),
    (ast.Expr, assignments.keep_result),
    (ast.Expr, assignments.assign_for_comparison),
    (ast.Assign, assignments.discard_none),
    (ast.Lambda | ast.FunctionDef, definitions.bind_loop_variable),
    # A wrong use of a list, a shape or a loop.
    (ast.BinOp, containers.wrap_item),
    (ast.BinOp, containers.separate_repeated_item),
    (ast.Assign, containers.append_for_index),
    (ast.Assign, containers.change_unpacking),
    (ast.Assign, containers.separate_shared_value),
    (ast.Attribute | ast.Call, containers.pick_size),
    (ast.For | ast.comprehension, loops.change_iterable),
    (ast.Break | ast.Continue, loops.swap_break_and_continue),
    (ast.For | ast.While, loops.start_accumulator),
    # A wrong statement.
    (ast.If | ast.For | ast.While, statements.unindent_ending),
    (ast.stmt, statements.remove_or_move_statement),
    (ast.If | ast.IfExp, statements.remove_condition),
    (ast.FunctionDef, statements.add_missing_action),
    (ast.FunctionDef, statements.copy_argument_first),
    (ast.Assign, assignments.remove_stray_comma),
    (ast.Assign, assignments.refresh_stale_value),
    (ast.Assign, assignments.copy_view),
    (ast.Assign, assignments.accumulate),
    # A wrong definition.
    (ast.Return, returns.change_returned_items),
    (ast.Expr | ast.Return, returns.return_printed_value),
    (ast.FunctionDef, returns.add_return),
    (ast.ClassDef, definitions.add_base_class),
    (ast.FunctionDef, definitions.correct_signature),
    (ast.Attribute, definitions.remove_stray_self),
]


def generate_patches(program: Program) -> list[Patch]:
    """Return every patch that is worth trying on a program."""
    patches: list[Patch] = []
    for node in program.nodes:
        for node_kinds, mutator in MUTATORS:
            if isinstance(node, node_kinds):
                patches += mutator(program, node)
    return [*patches, *_combine_repeats(patches)]


def _combine_repeats(patches: list[Patch]) -> Iterator[Patch]:
    """Yield one patch for each group, since the same mistake is often made in several places."""
    groups = defaultdict(list)
    for patch in patches:
        if patch.group:
            groups[patch.mutation.id, patch.group].append(patch)
    for group in groups.values():
        splices = sorted(splice for patch in group for splice in patch.splices)
        overlaps = any(first.end > second.start for first, second in pairwise(splices))
        if len(group) > 1 and not overlaps:
            yield replace(
                group[0],
                prior=min(patch.prior for patch in group) + REPEAT_PRIOR,
                splices=tuple(splices),
                nodes=tuple(node for patch in group for node in patch.nodes),
            )
