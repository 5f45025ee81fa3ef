"""One attention sublayer, from the results of its first layers to the input of its output layer."""

import ast
import re
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from gptcheck.auditing.notes import CannotFollow
from gptcheck.auditing.steps.attention_weights import Weighing, examine_weights
from gptcheck.auditing.steps.common import Context, is_about, is_scaling
from gptcheck.auditing.steps.heads import (
    Operand,
    check_merge,
    check_split,
    trace_operand,
    unstack_heads,
)
from gptcheck.auditing.steps.layout import Layout, Sublayer, as_batch
from gptcheck.auditing.steps.rotary import Rotation, Treatment, examine_treatment, locate_rotation
from gptcheck.auditing.tracing.graph import Node, Replay, View, nodes_between, operations_of
from gptcheck.auditing.tracing.source import expression_at
from gptcheck.judging.findings import Place

Signature = tuple[float, ...]  # The first few of the random weights that make one feature.

ROLES = ("queries", "keys", "values")
# Words in a name that say which role its author meant it for.
ROLE_WORDS = {
    "queries": {"q", "wq", "xq", "query", "queries", "toqueries"},
    "keys": {"k", "wk", "xk", "key", "keys", "tokeys"},
    "values": {"v", "wv", "xv", "value", "values", "tovalues"},
}
TEST_SIZE = 0.4  # Queries and keys of this size give scores that neither vanish nor overflow.


@dataclass(eq=False)
class Heads:
    """The heads that share one pair of matrix products: all of a layer's, or just one."""

    operands: dict[str, Operand]  # By their roles.
    rotation: Rotation | None = None
    is_understood: bool = False  # All that is done to the operands has been recognised.
    has_sure_roles: bool = False  # The mask confirms which operand is the queries.


@dataclass(eq=False)
class Attention:
    """What was found out about one attention sublayer."""

    groups: list[Heads]
    merge_order: Tensor | None  # Which of the heads' features each input of the output layer is.

    @property
    def head_count(self) -> int:
        return sum(len(group.operands["queries"].columns) for group in self.groups)


def examine_attention(context: Context, layout: Layout, sublayer: Sublayer) -> Attention:
    ends = [reader.end for reader in sublayer.readers]
    path = nodes_between(ends, [writer.input.node for writer in sublayer.writers]) if ends else []
    replay = Replay(path, {end: TEST_SIZE * torch.randn(end.view.shape) for end in ends})

    groups = []
    results = []
    for average in sublayer.averages:
        group, result = _examine_heads(context, layout, average, replay)
        groups.append(group)
        results.append(result)
    if all(group.is_understood for group in groups):
        _check_sharing(context, groups)
    if groups[0].has_sure_roles:
        _check_names(context, groups[0])
    if len(groups) > 1:
        text = "Each attention head is computed by itself, where GPT-2 computes all at once."
        context.notes.choice("separate-heads", text, suits_gpt2_weights=True)

    if len({result.shape[1:] for result in results}) > 1 or not results[0].isfinite().all():
        return Attention(groups, None)
    return Attention(groups, check_merge(context, sublayer, torch.cat(results), replay))


def _examine_heads(
    context: Context, layout: Layout, average: Node, replay: Replay
) -> tuple[Heads, Tensor]:
    """Examine one pair of products, and return its heads and their results of shape (H, T, d)."""
    assert average.operation
    weights_view, values_view = average.inputs[-2:]
    is_flipped = not layout.sources[weights_view.node] & set(layout.products)
    if is_flipped:  # `einsum` may compute the transpose of the product that it is asked for.
        weights_view, values_view = values_view, weights_view
    scores_node = max(layout.sources[weights_view.node], key=lambda node: node.index)
    if layout.sources[weights_view.node] != {scores_node} or not scores_node.operation:
        raise CannotFollow("follow attention's weights", context.lines.at(average.operation))
    product = scores_node.operation
    weights = as_batch(replay.read(weights_view)).float()
    result = as_batch(replay.read(average.view))
    if is_flipped:
        weights = weights.mT
        result = result.mT
    is_stacked = weights.shape[1] > weights.shape[2] == context.length
    weights = unstack_heads(weights, context.length)
    result = unstack_heads(result, context.length)

    trace = partial(trace_operand, context, layout, head_count=len(weights))
    left = trace(product, product.inputs[-2], is_transposed=False)
    right = trace(product, product.inputs[-1], is_transposed=True)
    values = trace(average.operation, values_view, is_transposed=is_flipped)
    if is_stacked:
        is_right_the_query = scores_node.view.shape[-1] > context.length
        if any((item.positions[:, 0] != 0).any() for item in (left, right)):
            raise CannotFollow("tell attention's heads apart", context.lines.at(product))
    else:
        is_right_the_query = _are_scores_transposed(scores_node, weights_view) != is_flipped
    if is_right_the_query:
        left, right = right, left
    heads = Heads(dict(zip(ROLES, [left, right, values], strict=True)))

    are_split = [check_split(context, item, replay, role) for role, item in heads.operands.items()]
    if not all(are_split):
        if weights.shape[1:] != (context.length, context.length):
            raise CannotFollow("go past heads that are split wrongly")
        return heads, result
    treatments = {}
    for role, operand in heads.operands.items():
        treatments[role] = examine_treatment(context, operand, replay, role)
    queries, keys, values_treatment = treatments.values()
    if not queries or not keys or not values_treatment:
        return heads, result
    heads.is_understood = True
    _check_treatments(context, heads, queries, keys, values_treatment)

    scores = left.read(replay) @ right.read(replay).mT / (queries.factor * keys.factor)
    if weights.shape != scores.shape:
        raise CannotFollow("follow attention's weights", context.lines.at(average.operation))
    weighing = Weighing(
        context,
        scores,
        weights,
        product,
        average.operation,
        replay,
        path=nodes_between([scores_node], [weights_view.node]),
        scalings=list(filter(is_scaling, operations_of(left.path + right.path))),
        head_width=left.columns.shape[1],
        model_width=left.layer.read_weight().shape[1],
    )
    heads.has_sure_roles = examine_weights(weighing)
    return heads, result


def _are_scores_transposed(scores: Node, weights: View) -> bool:
    """Return whether the scores' rows have become the weights' columns on the way between them.

    One score below the diagonal is raised, and then its mirror image, to see which weight follows.
    """
    path = nodes_between([scores], [weights.node])
    level = torch.zeros(as_batch(scores.value).shape)
    before = as_batch(Replay(path, {scores: level}).read(weights)).float()
    if before.shape != level.shape or min(level.shape[1:]) < 3:
        return False
    straight = 0.0
    mirrored = 0.0
    for row, column in [(2, 1), (1, 2)]:
        raised = level.clone()
        raised[0, row, column] = 1
        after = as_batch(Replay(path, {scores: raised}).read(weights))
        rise = (after - before)[0].nan_to_num(0, 0, 0)
        straight += float(rise[row, column])
        mirrored += float(rise[column, row])
    return mirrored > straight


def _check_treatments(
    context: Context, heads: Heads, queries: Treatment, keys: Treatment, values: Treatment
) -> None:
    notes = context.notes
    operands = heads.operands
    if queries.is_normalised or keys.is_normalised:
        notes.choice("query-key-norm", "Each head's queries and keys are normalised (QK-norm).")
    if not is_about(values.factor, 1):
        notes.problem(
            "values-scaled",
            f"The values are multiplied by {values.factor:.3g}. Only the scores are scaled in "
            "attention, and the values are averaged as they are.",
            context.lines.at(*filter(is_scaling, operations_of(operands["values"].path))),
        )

    heads.rotation = queries.rotation or keys.rotation or values.rotation
    if not heads.rotation:
        return
    treatments = zip(ROLES, [queries, keys, values], strict=True)
    rotated = [role for role, treatment in treatments if treatment.rotation]
    operand = operands[rotated[-1]]
    calls = context.lines.calling(operand.path[len(operand.path) // 2].operation, operand.product)
    if values.rotation or not queries.rotation or not keys.rotation:
        names = " and the ".join(rotated)
        notes.problem(
            "rotary-wrong-tensors",
            f"RoPE rotates the {names}. It must rotate both the queries and the keys, so that a "
            "score depends on the distance between two positions, and it leaves the values alone.",
            calls + locate_rotation(context, operand),
        )
    elif not queries.rotation.matches(keys.rotation):
        notes.problem(
            "rotary-mismatch",
            "RoPE turns the queries and the keys by different angles, or pairs their features "
            "differently. A score depends on the distance between two positions only if both are "
            "rotated in the same way.",
            calls + locate_rotation(context, operand),
        )
    elif not any("rotary" in problem.cause for problem in notes.problems):
        notes.choice(
            "rope",
            "Positions enter by rotating the queries and keys (RoPE), with a base of about "
            f"{float(f'{heads.rotation.base:.2g}'):,.0f}.",
        )


def _identify_features(operand: Operand) -> list[frozenset[Signature]]:
    """Return, for each head, numbers that tell its weights from any others."""
    first_weights = operand.layer.read_matrix()[:3].T
    return [frozenset(map(tuple, first_weights[columns].tolist())) for columns in operand.columns]


def _check_sharing(context: Context, groups: list[Heads]) -> None:
    """Check that every head and every role has weights of its own, as far as it should."""
    features: dict[str, list[frozenset[Signature]]] = {role: [] for role in ROLES}
    for group in groups:
        for role, operand in group.operands.items():
            features[role] += _identify_features(operand)

    operands = groups[0].operands
    for role, other in [("queries", "keys"), ("keys", "values"), ("queries", "values")]:
        if frozenset().union(*features[role]) & frozenset().union(*features[other]):
            one, two = operands[role], operands[other]
            if one.layer is two.layer:
                places = two.locate_splitting(context)[::-1] + one.locate_splitting(context)
            else:
                places = context.lines.at(two.layer.operation, one.layer.operation)
                places += context.lines.aliases_of(two.layer.parameter)
            context.notes.problem(
                "projection-reused",
                f"The {role} and the {other} are made by the same weights. The queries, the keys "
                "and the values have different jobs, so each needs a linear layer of its own, or "
                "its own third of a joint layer.",
                places,
            )
    if len(set(features["queries"])) < len(features["queries"]):
        queries = operands["queries"]
        context.notes.problem(
            "heads-share-weights",
            "Several attention heads have the very same weights, so they all do the same thing. "
            "Each head needs its own. Note that `[Head()] * n` is a list of one head, n times.",
            context.lines.aliases_of(queries.layer.parameter) + queries.locate_splitting(context),
        )
        return
    pairs = set(zip(features["keys"], features["values"], strict=True))
    key_count = len(set(features["keys"]))
    if not len(pairs) == key_count == len(set(features["values"])):
        context.notes.problem(
            "heads-tiled",
            "The key heads and the value heads are shared out among the query heads in different "
            "orders. So some head looks things up by one group's keys, and gets another's values.",
            _locate_repeating(context, operands["keys"])
            + _locate_repeating(context, operands["values"]),
        )
    elif key_count < len(features["keys"]):
        context.notes.choice(
            "grouped-queries",
            f"The {len(features['keys'])} query heads share {key_count} key and value heads "
            "(grouped-query attention).",
        )


def _locate_repeating(context: Context, operand: Operand) -> list[Place]:
    """Return the line on which some heads are first copied, so that there are more of them."""
    size = operand.layer.end.value.numel()
    larger = [node for node in operand.path if node.value.numel() > size]
    return context.lines.at(*operations_of(larger[:1])) or operand.locate_splitting(context)[:1]


def _role_named_by(name: str) -> str:
    words = set(re.split(r"[^a-z]+", name.lower()))
    roles = [role for role, role_words in ROLE_WORDS.items() if words & role_words]
    return roles[0] if len(roles) == 1 else ""


def _check_names(context: Context, heads: Heads) -> None:
    """Note a swap of roles. To the arithmetic it is just a renaming, so only names can show it."""
    operands = heads.operands
    named = {}
    for role, operand in operands.items():
        named[role] = _role_named_by(context.lines.name_of(operand.layer.parameter))
    if set(named.values()) != set(ROLES):
        named = _read_roles_from_product(operands["queries"], operands["keys"])
    swapped = [role for role, name in named.items() if name != role]
    if len(swapped) < 2:
        return
    products = [operands[role].product for role in swapped]
    layers = [operands[role].layer.operation for role in swapped]
    context.notes.problem(
        "query-key-swapped" if "values" not in swapped else "key-value-swapped",
        f"What your code calls the {named[swapped[0]]} does the job of the {swapped[0]}, and "
        f"the {named[swapped[1]]} do the job of the {swapped[1]}. The score in row i and column j "
        "should be position i's query times position j's key, and the weights then average the "
        "values. A model that is trained like this still learns, but loaded weights will not work.",
        context.lines.at(products[0], *layers, *products),
    )


def _read_roles_from_product(queries: Operand, keys: Operand) -> dict[str, str]:
    """Return the roles that the variables' names suggest, in a product such as `q @ k.mT`."""
    product = queries.product
    expression = expression_at(product.stack[-1]) if product.stack else None
    if isinstance(expression, ast.BinOp) and isinstance(expression.op, ast.MatMult):
        sides = [expression.left, expression.right]
    elif isinstance(expression, ast.Call) and ast.unparse(expression.func).endswith("matmul"):
        sides = expression.args
    else:
        return {}
    names = []
    for side in sides:
        variables = [node.id for node in ast.walk(side) if isinstance(node, ast.Name)]
        names.append(_role_named_by(" ".join(variables)))
    if sorted(names) != ["keys", "queries"]:
        return {}
    if queries.is_transposed:
        names.reverse()
    return dict(zip(["queries", "keys"], names, strict=True))
