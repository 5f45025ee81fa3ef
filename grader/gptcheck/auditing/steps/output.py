"""The last step: the LM head, and whatever is done to its logits."""

from gptcheck.auditing.steps.common import Context, are_close, fit_factors, have_same_numbers
from gptcheck.auditing.steps.layout import Linear
from gptcheck.auditing.tracing.graph import nodes_between, operations_of

CAPPING = ["div", "tanh", "mul"]


def examine_head(context: Context, head: Linear) -> None:
    _check_weight(context, head)
    notes = context.notes
    if head.biases:
        notes.choice("head-bias", "The LM head has a bias.", suits_gpt2_weights=True)

    expected = head.read_input()[0] @ head.read_matrix() + head.read_bias()
    actual = context.graph.logits.value.float()
    actual = actual.reshape(-1, actual.shape[-1])
    if len(actual) == 1:
        expected = expected[-1:]
    if _drops_padding(context, head):
        text = "The LM head has spare outputs, which are cut off from the logits."
        notes.choice("padded-head", text, suits_gpt2_weights=True)
        expected = expected[:, : actual.shape[1]]
    if are_close(actual, expected) or not expected.isfinite().all():
        return
    operations = operations_of(nodes_between([head.end], [context.graph.logits.node]))
    places = context.lines.with_settings(*operations[-1:]) + context.lines.at(*operations)
    is_capped = [item.name for item in operations if item.name != "_to_copy"] == CAPPING
    if are_close(actual, expected.log_softmax(dim=1)):
        text = "The model returns log-probabilities, which serve wherever logits do."
        notes.choice("log-probabilities", text, suits_gpt2_weights=True)
    elif any(operation.name == "_softmax" for operation in operations):
        notes.problem(
            "returns-probabilities",
            "The model applies a softmax to its logits before it returns them. The cross-entropy "
            "loss and the sampling code each take a softmax themselves, and a second one makes "
            "all tokens nearly equally likely. Return the logits as the LM head makes them.",
            places,
        )
    elif is_capped:
        notes.choice("capped-logits", "The logits are kept within a limit by tanh (soft-capping).")
    elif actual.numel() == expected.numel() and have_same_numbers(actual, expected):
        notes.problem(
            "logits-rearranged",
            "The logits are returned in another order than the LM head makes them. The result "
            "should have the shape (batch, positions, vocabulary).",
            places + context.lines.rearranging([context.graph.logits], unless=[head.operation]),
        )
    else:
        factors = fit_factors(actual, expected)
        what = f"multiplied by {factors[0]:.3g}" if factors else "changed"
        notes.problem(
            "logits-changed",
            f"The logits are {what} after the LM head has made them. A GPT returns them as they "
            "are. A temperature belongs in the code that samples from them.",
            places,
        )


def _drops_padding(context: Context, head: Linear) -> bool:
    """Return whether only the first logits are returned. A round width makes a GPU faster."""
    logits = context.graph.logits
    is_slice = any(step.name == "slice" for step in logits.history)
    return is_slice and logits.shape[-1] < head.width and logits.shape[-1] != context.length


def _check_weight(context: Context, head: Linear) -> None:
    table = context.subject.token_table
    assert table is not None
    lines = context.lines
    if len(table) not in (head.width, context.graph.logits.shape[-1]):
        context.notes.problem(
            "vocabulary-mismatch",
            f"The LM head gives {head.width} logits, but the token embedding has {len(table)} "
            "rows. Both should be the size of the vocabulary, so that the model can read every "
            "token that it can write, and write every token that it can read.",
            lines.definition_of(lines.name_of(head.parameter))
            + lines.definition_of(lines.name_of(table)),
        )
    elif head.parameter is not table:
        text = "The LM head has a weight of its own, where GPT-2 uses the token embedding again."
        context.notes.choice("untied-head", text, suits_gpt2_weights=True)
    elif not fit_factors(head.read_matrix()[:, :64], table.detach()[:64].T):
        context.notes.problem(
            "head-not-transposed",
            "The LM head uses the token embedding's numbers in the wrong order. A token's logit "
            "is the dot product with that token's row, so the table must be transposed, and not "
            "reshaped.",
            lines.rearranging([head.weight], unless=[]) + lines.at(head.operation),
        )
