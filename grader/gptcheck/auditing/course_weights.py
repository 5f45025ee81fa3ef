"""A recognised model's weights, under the names and in the layout of the course's own models."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from gptcheck.auditing.steps.attention import Attention
from gptcheck.auditing.steps.feed_forward import Features
from gptcheck.auditing.steps.layout import Linear, Sublayer
from gptcheck.auditing.steps.residual import Stop
from gptcheck.auditing.steps.walk import Anatomy
from gptcheck.auditing.subject import Subject
from gptcheck.auditing.tracing.graph import View, parameters_behind, read_weight_again

LAYER_NAMES = {"queries": "query", "keys": "key", "values": "value"}


@dataclass
class CourseWeights:
    """Tensors by the course's names, each with the user's own name for it, if there is one."""

    subject: Subject
    tensors: dict[str, Tensor] = field(default_factory=dict)
    users_names: dict[str, str] = field(default_factory=dict)

    def add(self, name: str, tensor: Tensor, origin: View | None) -> None:
        self.tensors[name] = tensor.detach()
        if origin:
            self.users_names[name] = self.subject.lines.name_of(parameters_behind(origin.node)[0])

    def add_outputs(self, name: str, pieces: list[tuple[Linear, Tensor | slice]]) -> None:
        """Add a layer that is made of some of the outputs of some of the model's layers."""
        matrices = [layer.read_matrix(read_weight_again)[:, columns] for layer, columns in pieces]
        biases = [layer.read_bias(read_weight_again)[columns] for layer, columns in pieces]
        first, _ = pieces[0]
        self.add(f"{name}.weight", _join(matrices, dim=1).T, first.weight)
        if first.biases:
            self.add(f"{name}.bias", torch.cat(biases), first.biases[0])


def read_course_weights(subject: Subject, anatomy: Anatomy) -> CourseWeights | None:
    """Return the weights that the subject holds at present, or None if they cannot be sorted."""
    kinds = [sublayer.is_attention for sublayer in anatomy.sublayers]
    if kinds != [True, False] * (len(kinds) // 2) or subject.token_table is None:
        return None
    weights = CourseWeights(subject)
    weights.tensors["embedding.token.weight"] = subject.token_table.detach()
    weights.users_names["embedding.token.weight"] = subject.lines.name_of(subject.token_table)
    table = anatomy.embedding.position_table
    if table is not None and table.shape[-1] == subject.token_table.shape[1]:
        weights.tensors["embedding.position.weight"] = table.detach().reshape(-1, table.shape[-1])
        weights.users_names["embedding.position.weight"] = subject.lines.name_of(table)

    for index, attention in enumerate(anatomy.attentions):
        block = f"blocks.{index}"
        first, second = anatomy.stops[2 * index : 2 * index + 2]
        _add_norm(weights, f"{block}.norm1", first)
        _add_attention(weights, f"{block}.attention", attention)
        order = attention.merge_order
        _add_writer(weights, f"{block}.attention.out", anatomy.sublayers[2 * index], first, order)

        _add_norm(weights, f"{block}.norm2", second)
        sublayer = anatomy.sublayers[2 * index + 1]
        network = anatomy.networks[index]
        activated = network.activated or Features(sublayer.readers[0], slice(None))
        expanded = network.multiplied or activated
        weights.add_outputs(f"{block}.feed_forward.expand", [(expanded.layer, expanded.columns)])
        if network.multiplied:
            weights.add_outputs(
                f"{block}.feed_forward.gate", [(activated.layer, activated.columns)]
            )
        _add_writer(weights, f"{block}.feed_forward.project", sublayer, second, None)
    _add_norm(weights, "final_norm", anatomy.stops[-1])
    weights.add_outputs("head", [(anatomy.head, slice(None))])
    return weights


def _join(tensors: list[Tensor], dim: int) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors, dim)  # Saves a large copy.


def _add_norm(weights: CourseWeights, name: str, stop: Stop) -> None:
    if not stop.norms:
        return
    norm = stop.norms[-1]
    if norm.scale:
        scale = read_weight_again(norm.scale).flatten() + norm.scale_offset
        weights.add(f"{name}.scale", scale, norm.scale)
    if norm.shift:
        weights.add(f"{name}.shift", read_weight_again(norm.shift).flatten(), norm.shift)


def _add_attention(weights: CourseWeights, name: str, attention: Attention) -> None:
    """Add the query, key and value layers, with a key and a value head for every query head."""
    for role, layer_name in LAYER_NAMES.items():
        pieces: list[tuple[Linear, Tensor | slice]] = []
        for group in attention.groups:
            operand = group.operands[role]
            columns = operand.columns
            rotation = group.rotation
            if rotation and role != "values" and 2 * len(rotation.first) == columns.shape[1]:
                # The course pairs a head's first half with its second, and turns anticlockwise.
                halves = [rotation.first, rotation.second]
                columns = columns[:, torch.cat(halves if rotation.speeds[0] > 0 else halves[::-1])]
            pieces.append((operand.layer, columns.flatten()))
        weights.add_outputs(f"{name}.{layer_name}", pieces)


def _add_writer(
    weights: CourseWeights, name: str, sublayer: Sublayer, stop: Stop, order: Tensor | None
) -> None:
    matrices = [writer.read_weight(read_weight_again).flatten(0, 1) for writer in sublayer.writers]
    matrix = _join(matrices, dim=0)
    if order is not None:
        matrix = matrix[order.argsort()]
    weights.add(f"{name}.weight", matrix.T, sublayer.writers[0].weight)
    biases = stop.biases or sublayer.writers[0].biases
    if biases:
        total = torch.stack([read_weight_again(bias).flatten() for bias in biases]).sum(dim=0)
        weights.add(f"{name}.bias", total, biases[0])
