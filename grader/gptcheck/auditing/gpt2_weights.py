"""Checking that GPT-2's published weights have each been loaded into the right place.

Nothing is downloaded. `gpt2_fingerprints.json` holds a few numbers for each of GPT-2's tensors,
which are enough to recognise it, also when it is transposed or has been rounded to 16 bits.
`tests/benchmarks/audit.py --fingerprints` writes that file.
"""

import json
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy
import torch
from torch import Tensor

from gptcheck.auditing.course_weights import CourseWeights
from gptcheck.auditing.notes import Notes, list_names

FINGERPRINTS = Path(__file__).with_name("gpt2_fingerprints.json")
PROJECTIONS = 6
GPT2_VOCABULARY = 50257  # A model may have some more rows, to make a round number.
GPT2_HEAD_WIDTH = 64
SAME = 0.01  # Fingerprints this near are of one tensor. Rounding to 16 bits moves them by less.
RELATED = 0.1  # And those this near, of one tensor before and after fine-tuning.
ENOUGH_MATCHES = 3
TOKENS = "embedding.token.weight"
PART_NAMES = {
    "embedding.token": "token embedding",
    "embedding.position": "position embedding",
    "norm1": "first norm",
    "norm2": "second norm",
    "attention.query": "query layer",
    "attention.key": "key layer",
    "attention.value": "value layer",
    "attention.out": "attention output layer",
    "feed_forward.expand": "first feed-forward layer",
    "feed_forward.project": "second feed-forward layer",
    "final_norm": "final norm",
    "head": "LM head",
}


@cache
def _directions(size: int, seed: int) -> Tensor:
    # NumPy promises that this generator gives the same numbers on every platform and version.
    return torch.tensor(numpy.random.RandomState(seed).randn(size, PROJECTIONS)).float()


def fingerprint(tensor: Tensor) -> list[float]:
    """Return a tensor's length, and then its projections onto a few fixed random directions."""
    matrix = tensor[:GPT2_VOCABULARY].reshape(min(len(tensor), GPT2_VOCABULARY), -1)
    rows, columns = matrix.shape
    projections = (_directions(rows, 0) * (matrix @ _directions(columns, 1))).sum(dim=0)
    return [float(matrix.norm(dim=1).norm()), *projections.tolist()]


@dataclass(frozen=True)
class Match:
    """Which of a published model's tensors one of the user's is."""

    name: str
    is_transposed: bool
    distance: float


def check_gpt2_weights(weights: CourseWeights, notes: Notes, head_count: int) -> str:
    """Note each tensor that is misplaced, and return the published model's name, or ""."""
    width = weights.tensors[TOKENS].shape[1]
    candidates = json.loads(FINGERPRINTS.read_text("utf-8"))
    candidates = {name: item for name, item in candidates.items() if item["width"] == width}
    if not candidates or len(weights.tensors[TOKENS]) < GPT2_VOCABULARY:
        return ""
    prints = {}
    for name, tensor in weights.tensors.items():
        is_square = tensor.dim() == 2 and len(tensor) == tensor.shape[1]
        prints[name] = [fingerprint(tensor), *([fingerprint(tensor.T)] if is_square else [])]

    best: dict[str, Match | None] = {}
    model_name = ""
    for candidate, published in candidates.items():
        matches = {
            name: _find_match(name, own, published["tensors"]) for name, own in prints.items()
        }
        if _count_close(matches) > _count_close(best):
            best = matches
            model_name = candidate
    if _count_close(best) < ENOUGH_MATCHES:
        return ""
    published = candidates[model_name]["tensors"]
    is_fine_tuned = 2 * _count_close(best, SAME) < _count_close(best)
    _note_misplaced(weights, notes, best, prints, published, is_fine_tuned)
    _note_misfits(weights, notes, head_count, published)
    return f"{model_name}, after fine-tuning" if is_fine_tuned else model_name


def _count_close(matches: dict[str, Match | None], limit: float = RELATED) -> int:
    return len([match for match in matches.values() if match and match.distance < limit])


def _find_match(
    name: str, own: list[list[float]], published: dict[str, list[float]]
) -> Match | None:
    expected = TOKENS if name == "head.weight" else name
    names = list(published)
    table = torch.tensor(list(published.values()))
    # Each is about how far apart two tensors are, as a share of the published one's length.
    distances = torch.cdist(torch.tensor(own).double(), table.double()) / table.norm(dim=1)
    orientation, index = divmod(int(distances.nan_to_num(1e9).argmin()), len(names))
    distance = float(distances[orientation, index])
    found = name if names[index] == expected else names[index]
    is_in_place = found == name and not orientation
    if distance < SAME or (distance < RELATED and (is_in_place or len(own) > 1)):
        return Match(found, bool(orientation), distance)
    return None


def describe(name: str) -> str:
    """Return a name such as "blocks.3.norm1.scale" as "the scale of block 3's first norm"."""
    part, _, kind = name.rpartition(".")
    if part.startswith("blocks."):
        _, index, part = part.split(".", 2)
        return f"the {kind} of block {index}'s {PART_NAMES.get(part, part)}"
    return f"the {kind} of the {PART_NAMES.get(part, part)}"


def _note_misplaced(
    weights: CourseWeights,
    notes: Notes,
    matches: dict[str, Match | None],
    prints: dict[str, list[list[float]]],
    published: dict[str, list[float]],
    is_fine_tuned: bool,
) -> None:
    faults = defaultdict(list)
    for name, match in matches.items():
        expected = published.get(TOKENS if name == "head.weight" else name)
        if match and match.name != name:
            faults["weight-misplaced"].append(name)
        elif match and match.is_transposed:
            faults["weight-transposed"].append(name)
        elif is_fine_tuned or (match and match.distance < SAME):
            continue
        elif expected and abs(prints[name][0][0] / expected[0] - 1) < 1e-3:
            faults["weight-rearranged"].append(name)
        elif expected or weights.tensors[name].any():  # An extra bias does no harm while it is 0.
            faults["weight-not-loaded"].append(name)

    for cause, names in faults.items():
        first = names[0]
        own_names = list(dict.fromkeys(weights.users_names[name] for name in names))
        subject = f"`{own_names[0]}` serves as {describe(first)}"
        match = matches[first]
        if cause == "weight-misplaced" and match:
            text = f"{subject}, but it holds what GPT-2 has as {describe(match.name)}."
            text += " Check which name, or which third of `c_attn`, your loader copies there."
        elif cause == "weight-transposed":
            text = (
                f"{subject}, and holds GPT-2's numbers transposed. The published file stores a "
                "matrix as (inputs, outputs), and `nn.Linear` keeps it as (outputs, inputs). This "
                "matrix is square, so the wrong way round raises no error."
            )
        elif cause == "weight-rearranged":
            text = (
                f"{subject}, and seems to hold GPT-2's numbers in another order. A matrix must be "
                "transposed, and not reshaped, and each head takes 64 features in a row."
            )
        else:
            text = (
                f"{subject}, but it does not hold GPT-2's numbers, although other parts of the "
                "model do. Check that your loader fills it, and that it copies into the parameter "
                "itself. With `strict=False`, `load_state_dict` skips a misspelt name in silence."
            )
        if len(own_names) > 1:
            text += f" The same kind of fault is in {list_names(own_names[1:])}."
        notes.problem(cause, text)


def _note_misfits(
    weights: CourseWeights, notes: Notes, head_count: int, published: dict[str, list[float]]
) -> None:
    """Note the choices of design that are legitimate, but not with these weights."""
    misfits = [choice for choice in notes.choices.values() if not choice.suits_gpt2_weights]
    texts = [choice.text for choice in misfits]
    expected_heads = weights.tensors[TOKENS].shape[1] // GPT2_HEAD_WIDTH
    if head_count != expected_heads:
        texts.append(f"It has {head_count} attention heads, where GPT-2 has {expected_heads}.")
    own_blocks, published_blocks = [
        len([name for name in names if name.endswith("query.weight")])
        for names in (weights.tensors, published)
    ]
    if own_blocks != published_blocks:
        texts.append(
            f"It runs {own_blocks} blocks, where these weights are for {published_blocks}."
        )
    for choice in misfits:
        del notes.choices[choice.id]
    if texts:
        notes.problem(
            "unlike-gpt2",
            "This model holds GPT-2's weights, and those work only in the design that they were "
            f"trained in. It differs from that. {' '.join(texts)}",
        )
