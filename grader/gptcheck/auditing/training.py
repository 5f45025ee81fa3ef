"""The checks of whether a model can be trained: its parameters, their gradients, and dropout."""

import torch
from torch import Tensor, nn

from gptcheck.auditing.notes import Notes
from gptcheck.auditing.steps.common import are_close
from gptcheck.auditing.steps.embedding import is_sinusoidal, note_sinusoids
from gptcheck.auditing.steps.walk import Anatomy
from gptcheck.auditing.subject import Subject
from gptcheck.auditing.tracing.graph import MATRIX_PRODUCTS, Graph, Node, ancestors, operations_of
from gptcheck.auditing.tracing.source import place_of
from gptcheck.judging.findings import Place
from gptcheck.tracebacks import one_line


def check_registration(subject: Subject, notes: Notes, graph: Graph) -> None:
    """Check that the model knows of every weight that it uses."""
    registered = {id(parameter) for parameter in subject.model.parameters()}
    known = subject.contents.tensors
    new = [node for node in graph.used if isinstance(node.original, nn.Parameter)]
    new = [node for node in new if id(node.original) not in known]
    if new:
        notes.problem(
            "layer-outside-model",
            "The forward pass uses a layer that the model does not hold: one that is made inside "
            "`forward`, or a global variable. An optimizer will not train it, and one that is made "
            "in `forward` starts afresh at every call. Make it in `__init__`, as an attribute.",
            subject.lines.at(new[0].operation, *new[0].users),
        )
    stored = [node for node in graph.used if id(node.original) in subject.contents.tensors]
    hidden = [node.original for node in stored if node.is_learned]
    hidden = [tensor for tensor in hidden if id(tensor) not in registered]
    tensors = [tensor for tensor in hidden if tensor is not None]
    if tensors:
        notes.problem(
            "unregistered-parameter",
            f"The model does not know of {subject.name(tensors)}, so an optimizer will not train "
            "them, and `state_dict`, `.to` and `.eval` will miss them. torch does not look inside "
            "a plain list or dict. Layers belong in an `nn.ModuleList` or an `nn.ModuleDict`.",
            subject.lines.holder_of(subject.lines.name_of(tensors[0])),
        )
    plain = [node.original for node in stored if _is_meant_as_weight(subject, node)]
    tensors = [tensor for tensor in plain if tensor is not None]
    if tensors:
        notes.problem(
            "not-a-parameter",
            f"The model uses {subject.name(tensors)} as a weight, but that is a plain tensor, "
            "which training never changes. It must be an `nn.Parameter`. Arithmetic on a "
            "parameter, or `.to`, gives a plain tensor again, so `nn.Parameter` has to come last.",
            subject.define(tensors),
        )


def _is_meant_as_weight(subject: Subject, node: Node) -> bool:
    tensor = node.original
    if node.is_learned or tensor is None or not tensor.is_floating_point() or tensor.numel() < 4:
        return False
    if subject.originals.get(id(tensor), tensor).requires_grad:
        return True
    meets_activation = [user for user in node.users if user.outputs[0].is_activation]
    if tensor.dim() == 1:  # A scale or a shift that starts as ones or zeros.
        is_buffer = any(tensor is buffer for buffer in subject.model.buffers())
        starts = (
            [[1.0]] if is_buffer else [[0.0], [1.0]]
        )  # A buffer of zeros is how to omit a bias.
        return bool(meets_activation) and tensor.unique().tolist() in starts
    is_matrix = any(
        user.name in MATRIX_PRODUCTS | {"embedding", "index"} for user in meets_activation
    )
    return is_matrix and tensor.unique().numel() > 0.9 * tensor.numel()


def check_gradients(
    subject: Subject, notes: Notes, graph: Graph, training: Graph | None, ids: Tensor
) -> None:
    """Check that every parameter is used, and gets a gradient.

    `graph` was recorded in evaluation mode, and `training` in training mode if that works.
    """
    used = {id(node.original) for node in graph.used}
    unused = [parameter for parameter in subject.parameters if id(parameter) not in used]
    # A mixture of experts chooses some of its layers for each token, and may rightly leave others.
    chooses_layers = any(operation.name == "topk" for operation in graph.operations)
    if unused and not chooses_layers:
        computed = [node for node in graph.nodes if any(node.original is item for item in unused)]
        discarded = [user for node in computed for user in node.users]
        notes.symptom(
            "unused-parameter",
            f"The logits do not depend on {subject.name(unused)}. A layer that is made in "
            "`__init__` does nothing unless `forward` calls it, and uses its result.",
            subject.lines.idle(*discarded[:1])
            + subject.lines.callers(discarded[:1])
            + subject.lines.mentioning(subject.lines.name_of(unused[0]))[:2]
            + subject.define(unused),
        )

    needed = [parameter for parameter in subject.parameters if id(parameter) in used]
    frozen = [parameter for parameter in needed if not parameter.requires_grad]
    others = [parameter for parameter in frozen if not is_sinusoidal(subject.original(parameter))]
    if len(others) < len(frozen):
        note_sinusoids(notes)
    frozen = others
    if 2 * len(frozen) > len(needed):
        notes.warning("mostly-frozen", "Most of its parameters are frozen, so they will not train.")
    elif frozen:
        notes.problem(
            "frozen-parameter",
            f"Training will never change {subject.name(frozen)}, because `requires_grad` is "
            "False there. Unless you have frozen that on purpose, it keeps its starting values.",
            subject.lines.containing(["requires_grad", "freeze"]) + subject.define(frozen),
        )
    if training is None:
        _check_backward(subject, notes, graph, ids, needed)
        return
    # A model may rightly detach values in evaluation mode, as for a KV cache.
    subject.set_training(True)
    try:
        _check_backward(subject, notes, training, ids, needed)
    finally:
        subject.set_training(False)


def _check_backward(
    subject: Subject, notes: Notes, graph: Graph, ids: Tensor, parameters: list[Tensor]
) -> None:
    cuts = _find_detaching(graph)
    parameters = [parameter for parameter in parameters if parameter.is_floating_point()]
    for parameter in parameters:
        parameter.requires_grad_(True)
        parameter.grad = None
    try:
        with torch.enable_grad():
            total = subject.logits(ids)[:, :, :2].sum()
            if total.requires_grad:
                total.backward()  # `autograd.grad` would refuse a model that uses checkpointing.
    except RuntimeError as error:
        in_place = [item for item in operations_of(graph.used) if item.written]
        in_place = [item for item in in_place if item.written[0].node.is_activation]
        in_place.sort(key=lambda item: len(item.written[0].node.users) < 2)
        notes.problem(
            "backward-raises",
            f"The forward pass works, but computing gradients raises {one_line(error)} An "
            "operation in place, such as `x += ...`, overwrites numbers that the backward pass "
            "may need. `x = x + ...` makes a new tensor instead.",
            subject.lines.at(*in_place),
        )
        return
    cut_off = [parameter for parameter in parameters if parameter.grad is None]
    for parameter in parameters:
        parameter.grad = None  # They take as much memory as the model does.
    if any(item.is_random and item.name != "bernoulli" for item in graph.operations):
        cut_off = []  # Training may skip some layers at random.
    if cut_off or cuts:
        what = f"No gradient reaches {subject.name(cut_off)}" if cut_off else "A gradient is lost"
        notes.problem(
            "gradient-cut",
            f"{what}, although the logits are computed in the usual way. `.detach()`, `.data`, "
            "`torch.no_grad()` and `torch.tensor(x)` each cut a value off from what it was made "
            "from, so training cannot see that path.",
            cuts + subject.lines.containing(["no_grad", "inference_mode"], among=graph.operations),
        )


def _find_detaching(graph: Graph) -> list[Place]:
    """Return the lines that detach a value on which the logits depend."""
    places = []
    for view in [*(view for node in graph.used for view in node.inputs), graph.logits]:
        is_row_maximum = view.node.operation and view.node.operation.name in ("max", "amax")
        if view.node.is_learned and not is_row_maximum:  # A softmax rightly detaches that.
            steps = [step for step in view.history if step.name == "detach" and step.stack]
            places += [place_of(step.stack[-1]) for step in steps]
    return places


def check_dropout(
    subject: Subject, notes: Notes, training: Graph, anatomy: Anatomy, is_pre_norm: bool
) -> None:
    """Check where dropout acts, in a pass that was recorded in training mode."""
    totals = [stop.total.value for stop in anatomy.stops if stop.total] if is_pre_norm else []
    for node in _find_dropout_results(training):
        is_square = node.view.shape[-2:] == (subject.length, subject.length)
        if node is training.logits.node:
            where = "on the logits, where it sets some at random to 0 just before the loss"
        elif is_square and node.value.min() < 0:
            where = "on the attention scores, where a 0 does not remove a token but is a score"
        elif any(are_close(node.value, total) for total in totals):
            where = "on the residual stream itself, where it erases what earlier blocks have added"
        else:
            continue
        notes.problem(
            "dropout-misplaced",
            f"In training, dropout acts {where}. A GPT has dropout on the embeddings, on the "
            "attention weights after the softmax, and on each sublayer's result before that is "
            "added to the stream.",
            subject.lines.at(node.operation),
        )

    for path, module in subject.contents.modules.items():
        if isinstance(module, nn.Dropout) and module.p > 0.5:
            notes.problem(
                "dropout-too-high",
                f"The dropout `{path}` zeroes {module.p:.0%} of its input in training. Its `p` is "
                "the share that is dropped, and not the share that is kept. GPT-2's is 0.1.",
                subject.lines.definition_of(path),
            )


def _find_dropout_results(graph: Graph) -> list[Node]:
    results = []
    for node in graph.used:
        constants = [view.node for view in node.inputs if not view.node.is_learned]
        constants = [other for other in constants if not other.is_activation]
        steps = operations_of(ancestors(constants)) if node.is_activation else []
        if any(step.name == "bernoulli" for step in steps):
            results.append(node)
    return results
