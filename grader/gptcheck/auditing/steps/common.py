"""What the examination of every step needs: the recorded pass, and ways to compare tensors."""

from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

from gptcheck.auditing.notes import CannotFollow, Notes
from gptcheck.auditing.subject import Subject
from gptcheck.auditing.tracing.graph import Graph, Node, Operation, Replay, View
from gptcheck.auditing.tracing.lines import Lines

TOLERANCE = 1e-4  # As a share of the largest number compared.


@dataclass
class Context:
    """One recorded pass of one model, and the place to note what it shows."""

    subject: Subject
    graph: Graph
    notes: Notes

    @property
    def lines(self) -> Lines:
        return self.subject.lines

    @property
    def length(self) -> int:
        return self.subject.length

    @property
    def has_unused_parameters(self) -> bool:
        used = {id(node.original) for node in self.graph.used}
        return any(id(parameter) not in used for parameter in self.subject.parameters)

    def by_position(self, tensor: Tensor) -> Tensor:
        """Return a tensor with one row for each position, however its axes were arranged."""
        if self.length not in tensor.shape:
            raise CannotFollow(f"find the positions in a tensor of shape {tuple(tensor.shape)}")
        return tensor.movedim(tensor.shape.index(self.length), 0).reshape(self.length, -1).float()

    def to_layout_of(self, node: Node, rows: Tensor) -> Tensor:
        """Undo `by_position`: arrange one row for each position as a node has them."""
        shape = list(node.view.shape)
        axis = shape.index(self.length)
        del shape[axis]
        return rows.reshape(self.length, *shape).movedim(0, axis)


def are_close(actual: Tensor, expected: Tensor, tolerance: float = TOLERANCE) -> bool:
    """Return whether two tensors agree up to rounding. One that is not finite never does."""
    if actual.shape != expected.shape:
        return False
    allowed = tolerance * expected.abs().max()
    return bool(allowed.isfinite() and (actual - expected).abs().max() <= allowed)


def is_about(actual: float, expected: float) -> bool:
    return abs(actual - expected) <= 0.005 * abs(expected)


def fit_factors(actual: Tensor, *terms: Tensor) -> list[float] | None:
    """Return a factor for each term such that they add up to `actual`, if there are any."""
    if any(term.shape != actual.shape for term in terms):
        return None
    columns = torch.stack([term.flatten() for term in terms], dim=1).double()
    target = actual.reshape(-1, 1).double()
    if not (columns.isfinite().all() and target.isfinite().all()):
        return None
    factors = torch.linalg.lstsq(columns, target, driver="gelsd").solution
    return factors.flatten().tolist() if are_close(columns @ factors, target) else None


def have_same_numbers(one: Tensor, other: Tensor) -> bool:
    """Return whether one tensor is the other in some other order."""
    return are_close(one.flatten().sort().values, other.flatten().sort().values)


def find_first_stray(
    path: list[Node], replay: Replay, expected: Iterable[Tensor], tolerance: float = TOLERANCE
) -> Operation | None:
    """Return the first operation on a path whose result is none of the expected values."""
    candidates = [value.flatten().sort().values for value in expected]
    for node in path:
        if node.operation and node is node.operation.outputs[0]:
            numbers = replay.read(node.view).flatten().float().sort().values
            if not any(are_close(numbers, candidate, tolerance) for candidate in candidates):
                return node.operation
    return None


def is_scaling(operation: Operation) -> bool:
    """Return whether an operation multiplies or divides by a single fixed number."""
    if operation.name not in ("mul", "div", "floor_divide"):
        return False
    tensors = [view for view in operation.inputs if view.value.numel() > 1]
    return len(tensors) == 1


def find_vectors(path: Iterable[Node], size: int) -> list[View]:
    """Return the learned vectors of one size that are used on a path, each once."""
    vectors: dict[Node, View] = {}
    for node in path:
        for view in node.inputs:
            if view.node.is_weight and view.node.value.numel() == size:
                vectors.setdefault(view.node, view.node.view)
    return list(vectors.values())


def extend_past_biases(node: Node, size: int) -> tuple[Node, list[View]]:
    """Follow a result while all that happens is that a bias is added, and return those biases."""
    biases: list[View] = []
    end = node
    while len(node.users) == 1 and node.users[0].name in ("add", "clone"):
        (user,) = node.users
        others = [view for view in user.inputs if view.node is not node]
        if not all(view.node.is_weight and view.value.numel() == size for view in others):
            break
        node = user.outputs[0]
        if others:
            biases += others
            end = node
    return end, biases
