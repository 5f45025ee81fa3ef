"""Reading a published model's config.json and weights, whatever its architecture.

`gpt2.py`, `bert.py` and `smollm.py` use these helpers to fill the course's own models.
"""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from gptref.errors import CourseError
from gptref.io.hub import damaged_file_error, first_file, model_file, read_json

Module = TypeVar("Module", bound=nn.Module)
STORED_HEAD = "lm_head.weight"


class _StoredConfig(dict[str, Any]):
    """A config.json, in which a missing setting is a CourseError and not a KeyError."""

    def __missing__(self, name: str) -> Any:
        raise CourseError(f"This config.json has no {name!r}: use the model's own.")


def read_config(model: str | Path, model_type: str, display_name: str) -> dict[str, Any]:
    """Return a model's config.json, if its type is `model_type`, as in "gpt2" or "llama"."""
    stored = read_json(model_file(model, "config.json"))
    stored_type = stored.get("model_type", model_type)
    if stored_type != model_type:
        raise CourseError(
            f"{model} is a {stored_type} model: choose one with {display_name}'s architecture."
        )
    return _StoredConfig(stored)


def check_settings(
    model: str | Path, stored: Mapping[str, Any], supported: Mapping[str, Sequence[Any]]
) -> None:
    """Raise a CourseError if a config has a setting that the course's models do not implement.

    `supported` lists the allowed values of each setting. With any other, the model would load and
    give wrong logits.
    """
    for name, values in {"quantization_config": [None], **supported}.items():
        if name in stored and stored[name] not in values:
            raise CourseError(
                f"{model} has {name}={json.dumps(stored[name])[:80]}, which the course does not "
                f"implement: choose a model with {name}={json.dumps(values[0])}."
            )


class StoredTensors(Mapping[str, Tensor]):
    """A model's tensors by name. Each is read from disk when it is asked for, and is not kept.

    `rename` turns a name in the file into the name that is used here.
    """

    def __init__(self, model: str | Path, rename: Callable[[str], str] = str) -> None:
        self.model = model
        self.device = "cpu"
        self._locations: dict[str, tuple[Any, str]] = {}  # The open file, and the name in it.
        for path in _weight_files(model):
            try:
                # Mapped into memory, GPT-2's tensors are misaligned, which slows products a lot.
                file = safe_open(path, "pt", backend="pread")
            except SafetensorError:
                raise damaged_file_error(path.resolve()) from None
            for stored_name in file.keys():  # noqa: SIM118
                self._locations[rename(stored_name)] = (file, stored_name)

    def __getitem__(self, name: str) -> Tensor:
        file, stored_name = self._locations[name]
        return file.get_tensor(stored_name).to(self.device)

    def __contains__(self, name: object) -> bool:
        return name in self._locations

    def __iter__(self) -> Iterator[str]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)

    def drop_tied_head(self, token_table: str) -> None:
        """Drop the LM head, which some files hold as a copy of the tensor named `token_table`."""
        has_both = STORED_HEAD in self and token_table in self
        if has_both and not torch.equal(self[STORED_HEAD], self[token_table]):
            raise CourseError(
                f"{self.model} has a head that differs from its token table, as with "
                "tie_word_embeddings=false, which the course does not implement."
            )
        self.drop(STORED_HEAD)

    def drop(self, *endings: str) -> None:
        """Drop each tensor whose name has one of these endings."""
        for name in list(self._locations):
            if name.endswith(endings):
                del self._locations[name]

    def shapes(self) -> dict[str, Sequence[int]]:
        """Return each tensor's shape, without reading its numbers."""
        return {
            name: file.get_slice(stored_name).get_shape()
            for name, (file, stored_name) in self._locations.items()
        }


def _weight_files(model: str | Path) -> list[Path]:
    """Return a model's one weights file, or the shards that its index lists."""
    path = first_file(model, "model.safetensors", "model.safetensors.index.json")
    if path.suffix != ".json":
        return [path]
    shard_of = read_json(path).get("weight_map")
    if not isinstance(shard_of, dict):
        raise damaged_file_error(path)
    for shard in shard_of.values():
        if Path(str(shard)).name != shard:  # A shard must be in the model's own folder.
            raise damaged_file_error(path)
    return [model_file(model, shard) for shard in sorted(set(shard_of.values()))]


def check_shapes(
    model: str | Path, actual: Mapping[str, Sequence[int]], expected: Mapping[str, Sequence[int]]
) -> None:
    """Raise a CourseError unless a model's weights have exactly the expected names and shapes."""
    actual_shapes = {name: tuple(shape) for name, shape in actual.items()}
    expected_shapes = {name: tuple(shape) for name, shape in expected.items()}
    if actual_shapes != expected_shapes:
        raise CourseError(
            f"The weights of {model} do not fit its config.json: take both from the same model."
        )


def apply_renames(name: str, renames: Mapping[str, str]) -> str:
    """Return a name with each key of `renames` replaced by its value, in order."""
    for old, new in renames.items():
        name = name.replace(old, new)
    return name


def parameter_shapes(module: nn.Module) -> dict[str, torch.Size]:
    return {name: parameter.shape for name, parameter in module.named_parameters()}


@torch.no_grad()
def load_by_name(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy each weight into the module's parameter of the same name."""
    parameters = dict(module.named_parameters(remove_duplicate=False))
    for name, weight in weights.items():
        parameters[name].copy_(weight)


def build_uninitialized(model_class: Callable[[Any], Module], config: Any) -> Module:
    """Return a model in eval mode whose weights are whatever lay in memory, ready to be loaded.

    Drawing 124M random numbers that are about to be overwritten takes longer than loading them.
    """
    with _SkipRandomWeights():
        return model_class(config).eval()


class _SkipRandomWeights(TorchFunctionMode):
    """Within this context, torch's functions that fill a tensor at random do nothing."""

    def __torch_function__(self, func, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
        if func in (nn.init.normal_, nn.init.kaiming_uniform_, nn.init.uniform_):
            return None
        if func in (torch.Tensor.normal_, torch.Tensor.uniform_):
            return args[0]
        return func(*args, **(kwargs or {}))
