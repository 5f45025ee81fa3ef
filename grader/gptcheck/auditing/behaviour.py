"""The checks that need no reference, and so work on a model whose steps are not understood.

Each runs the model on two inputs, or in two ways, for which some of its logits must agree.
"""

import traceback

import torch
from torch import Tensor

from gptcheck.auditing.notes import Notes
from gptcheck.auditing.steps.common import are_close
from gptcheck.auditing.subject import NoLogits, Subject
from gptcheck.auditing.tracing.graph import (
    MATRIX_PRODUCTS,
    Graph,
    Node,
    Operation,
    Site,
    operations_of,
)
from gptcheck.auditing.tracing.recorder import is_users
from gptcheck.auditing.tracing.source import place_of
from gptcheck.judging.findings import Place
from gptcheck.tracebacks import one_line

# Two runs of the same shape round alike, so a far smaller difference than usual is real.
EXACT = 1e-6
LOOSE = 1e-3  # For runs of different shapes, whose rounding adds up over the blocks.
LONG_RUN_WORK = 2e10  # The longest run has about this many parameters times tokens.
LONGEST_RUN = 1024
BATCH_FIRST = (
    "The audit passes ids with the shape (batch, positions), which torch's own attention and "
    "transformer layers expect only with `batch_first=True`."
)


def note_error(subject: Subject, notes: Notes, error: BaseException, shape: str) -> None:
    """Note that the model raised an exception, or returned no logits, on ids of some shape."""
    if isinstance(error, NoLogits):
        notes.problem(
            "no-logits",
            f"The model returns {error}. It should return logits: a tensor of floats with one "
            "number for each sequence, position and token of the vocabulary.",
            subject.lines.returning(subject.model),
        )
        return
    sites = []
    step = error.__traceback__
    for frame, line in traceback.walk_tb(step):
        assert step
        if is_users(str(frame.f_globals.get("__name__"))):
            sites.append(Site(frame, line, step.tb_lasti))
        step = step.tb_next
    places: list[Place] = []
    shapes = ""
    if sites:
        places = [place_of(sites[-1]), *subject.lines.feeding(sites[-1])]
        shapes = subject.lines.describe_shapes(sites[-1])
    if "'tuple' object is not callable" in str(error):
        shapes = " A comma at the end of a line makes a tuple of the layer that stands before it."
    if "attn_mask is" in str(error) and _has_sequence_first_layer(subject):
        shapes += f" {BATCH_FIRST}"
        layers = subject.lines.containing(["batch_first", "EncoderLayer(", "MultiheadAttention("])
        places = layers[:1] + places
    notes.symptom(
        "raises",
        f"For token ids of shape {shape}, the model raises {one_line(error).rstrip('.')}.{shapes}",
        places,
    )


def _has_sequence_first_layer(subject: Subject) -> bool:
    modules = subject.contents.modules.values()
    return any(getattr(module, "batch_first", None) is False for module in modules)


def check_repeatable(subject: Subject, notes: Notes, graph: Graph, ids: Tensor) -> bool:
    """Note why two runs in evaluation mode differ. Return False if later checks would be fooled."""
    draws = [item for item in operations_of(graph.used) if item.is_random]
    dropouts = [item for item in draws if item.name == "bernoulli"]
    if dropouts:
        has_hidden_layers = any(item.cause == "unregistered-parameter" for item in notes.problems)
        note = notes.symptom if has_hidden_layers else notes.problem
        note(
            "dropout-in-eval",
            "Dropout stays on after `model.eval()`, so the same text gives different logits each "
            "time. `F.dropout` must be told `training=self.training`, and torch's attention "
            "function must be given a `dropout_p` of 0 in evaluation mode. An `nn.Dropout` follows "
            "the mode only if it is made in `__init__`, and the model knows of it.",
            subject.lines.with_settings(dropouts[0]),
        )
    first = subject.logits(ids).clone()
    if not first.isfinite().all() or are_close(subject.logits(ids), first, EXACT):
        return True
    others = [item for item in draws if item not in dropouts]
    if any(problem.cause == "layer-outside-model" for problem in notes.problems):
        return False
    if others:
        notes.problem(
            "random-result",
            "The forward pass draws random numbers in evaluation mode, so the same text gives "
            "different logits each time.",
            subject.lines.at(*others),
        )
    else:
        changes = [item for item in graph.operations if _changes_stored_tensor(item)]
        notes.problem(
            "keeps-state",
            "Calling the model twice with the same ids gives different logits, because a call "
            "changes something that the model stores. An operation in place, such as `+=`, on a "
            "slice of a weight or a buffer does that. So does a cache that is always in use.",
            subject.lines.at(*changes),
        )
    return False


def _changes_stored_tensor(operation: Operation) -> bool:
    return any(view.node.index and not view.node.operation for view in operation.written)


def check_finite(subject: Subject, notes: Notes, graph: Graph) -> bool:
    if graph.logits.value.isfinite().all():
        return True
    broken = [node for node in graph.used if node.operation and node.value.isnan().any()]
    notes.symptom(
        "not-finite",
        "Some logits are NaN or infinite.",
        subject.lines.with_settings(*operations_of(broken[:1])),
    )
    return False


def check_causal(subject: Subject, notes: Notes, ids: Tensor) -> None:
    """Check that no position's logits depend on a later token."""
    before = subject.logits(ids)
    if before.shape[1] == 1:
        notes.problem(
            "last-position-only",
            "The model returns logits for one position only. Training needs them for every "
            "position, since each predicts the token after it. The code that generates text can "
            "then pick the last.",
            _locate_single_position(subject, ids),
        )
        return
    if subject.needs_targets:
        last = subject.logits(ids, with_targets=False)
        if not are_close(last[:, -1], before[:, -1], LOOSE):
            notes.problem(
                "wrong-position",
                "Without targets, the model returns the logits of one position, and that is not "
                "the last. The next token is predicted at the last position.",
                _locate_single_position(subject, ids),
            )
    for kept in (len(ids[0]) - 1, len(ids[0]) // 2):
        changed = ids.clone()
        changed[:, kept:] = (ids[:, kept:] + 1) % subject.vocab_size
        if not are_close(subject.logits(changed)[:, :kept], before[:, :kept], EXACT):
            notes.symptom(
                "sees-future",
                "Changing a later token changes the logits at an earlier position. So in training "
                "the model can read the token that it is meant to predict. Its loss falls quickly, "
                "and the text that it writes is nonsense.",
                _locate_leak(subject, ids, changed, subject.length, kept),
            )
            return


def _locate_single_position(subject: Subject, ids: Tensor) -> list[Place]:
    graph = subject.record(ids, with_targets=False)
    views = [view for node in graph.used for view in node.inputs if view.node.is_activation]
    views = [view for view in [*views, graph.logits] if subject.length not in view.shape]
    views = [view for view in views if subject.length in view.node.view.shape]
    picks = [
        node.operation for node in graph.used if node.operation and node.operation.name == "index"
    ]
    return subject.lines.rearranging(views[-1:], unless=[])[::-1] + subject.lines.at(*picks[-1:])


def _locate_leak(
    subject: Subject, ids: Tensor, changed: Tensor, size: int, kept: int
) -> list[Place]:
    """Return the first line whose result has changed in its first `kept` places along an axis."""
    one = subject.record(ids)
    other = subject.record(changed)
    for node, twin in zip(one.used, other.used, strict=False):
        if _has_one_axis_of(node, size) and node.view.shape == twin.view.shape:
            axis = node.view.shape.index(size)
            starts = [item.value.narrow(axis, 0, kept) for item in (node, twin)]
            if not torch.equal(*starts):
                return _locate_step(subject, node)
    return []


def _locate_step(subject: Subject, node: Node) -> list[Place]:
    """Return the lines of a step that has gone wrong, and of the rearranging of its inputs."""
    moves = subject.lines.moving(node)
    step = subject.lines.with_settings(node.operation)
    if node.operation and node.operation.name in MATRIX_PRODUCTS and moves:
        return moves[:2] + step  # The product itself only combines what it is given.
    return step + moves


def _has_one_axis_of(node: Node, size: int) -> bool:
    shape = node.view.shape
    return node.is_learned and node.is_activation and shape.count(size) == 1 and shape[-1] > 1


def check_batch(subject: Subject, notes: Notes) -> None:
    """Check that a sequence gets the same logits in a batch as it does alone."""
    ids = subject.draw_ids(rows=3)
    try:
        together = subject.logits(ids)
    except Exception as error:
        note_error(subject, notes, error, str(tuple(ids.shape)))
        return
    alone = torch.cat([subject.logits(row[None]) for row in ids])
    if not are_close(together, alone, LOOSE):
        hint = f" {BATCH_FIRST}" if _has_sequence_first_layer(subject) else ""
        notes.problem(
            "mixes-rows",
            "A sequence gets different logits in a batch than it does alone. The sequences of a "
            "batch must not affect one another, and a sequence's place in the batch must not "
            f"matter. Look for a step that takes the batch axis for another one.{hint}",
            _locate_mixing(subject, ids),
        )


def _locate_mixing(subject: Subject, ids: Tensor) -> list[Place]:
    """Return the first line that, in a batch, does not make the numbers that it makes alone."""
    alone = subject.record(ids[-1:])
    together = subject.record(ids)
    numbers_by_site: dict[tuple, list[Tensor]] = {}
    for node in together.used:
        if node.is_activation and node.is_learned and node.operation:
            numbers_by_site.setdefault(_site_key(node.operation), []).append(node.value.flatten())
    for node in alone.used:
        if (
            node.is_activation
            and node.is_learned
            and node.operation
            and not node.value.is_complex()
        ):
            candidates = numbers_by_site.get(_site_key(node.operation))
            if candidates and not _contains(torch.cat(candidates).real, node.value.flatten()):
                return _locate_step(subject, node)
    return []


def _site_key(operation: Operation) -> tuple:
    return tuple((site.code, site.instruction) for site in operation.stack)


def _contains(many: Tensor, few: Tensor) -> bool:
    """Return whether each finite number of `few` is among `many`, up to rounding."""
    ordered = many[many.isfinite()].float().sort().values
    wanted = few[few.isfinite()].float()
    if not len(ordered) or not len(wanted):
        return True
    above = torch.searchsorted(ordered, wanted).clamp(max=len(ordered) - 1)
    below = (above - 1).clamp(min=0)
    gaps = torch.minimum((ordered[above] - wanted).abs(), (ordered[below] - wanted).abs())
    return bool((gaps <= 1e-5 * (1 + wanted.abs())).all())


def check_lengths(subject: Subject, notes: Notes, context_length: int | None) -> None:
    """Check that the first positions get the same logits in a shorter or a longer sequence."""
    size = sum(parameter.numel() for parameter in subject.parameters)
    longest = min(context_length or 0, LONGEST_RUN, int(LONG_RUN_WORK / max(size, 1)))
    ids = subject.draw_ids(length=max(longest, subject.length))
    usual = subject.logits(ids[:, : subject.length])
    for length in dict.fromkeys([1, 2, len(ids[0])]):
        try:
            logits = subject.logits(ids[:, :length])
        except Exception as error:
            is_deliberate = length > subject.length and isinstance(
                error, AssertionError | ValueError
            )
            if not is_deliberate:
                note_error(subject, notes, error, str((1, length)))
            return
        shared = min(length, subject.length)
        is_causal = not any(problem.cause == "sees-future" for problem in notes.problems)
        is_comparable = is_causal and usual.shape[1] > 1
        if is_comparable and not are_close(logits[:, :shared], usual[:, :shared], LOOSE):
            notes.symptom(
                "depends-on-length",
                f"The first tokens of a text get different logits when it has {length} tokens "
                f"than when it has {subject.length}. A position's logits must depend only on the "
                "tokens up to it, or the model behaves differently as it writes than it did in "
                "training.",
            )
            return


def check_training_mode(subject: Subject, notes: Notes, ids: Tensor) -> Graph | None:
    """Check that only dropout sets training apart, and return the pass in training mode."""
    expected = subject.logits(ids)
    subject.set_training(True)
    try:
        graph = subject.record(ids)
        actual = subject.logits(ids)
    except Exception as error:
        note_error(subject, notes, error, f"{tuple(ids.shape)} in training mode")
        return None
    finally:
        subject.set_training(False)
    draws = [item for item in graph.operations if item.is_random and item.name != "bernoulli"]
    if not draws and not are_close(actual, expected):
        notes.symptom(
            "modes-differ",
            "Apart from dropout, the model computes something else in training mode than in "
            "evaluation mode. So it is used in a way in which it was never trained.",
            _locate_difference(subject, graph, subject.record(ids)),
        )
    return graph


def _locate_difference(subject: Subject, training: Graph, evaluating: Graph) -> list[Place]:
    """Return the first line that makes a value in training mode which evaluation does not make."""
    known = {_checksum(node) for node in evaluating.used}
    for node in training.used:
        if node.is_activation and node.is_learned and _checksum(node) not in known:
            return subject.lines.with_settings(node.operation)
    return []


def _checksum(node: Node) -> float:
    magnitudes = node.value.abs() if node.value.is_complex() else node.value.double().abs()
    return round(float(magnitudes.nan_to_num(0, 0, 0).sum()), 2)
