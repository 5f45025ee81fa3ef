"""Reading a published model's config and weights, whatever its architecture."""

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
HEAD = "lm_head.weight"


class _Settings(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        raise CourseError(f"This config.json has no {name!r}: use the model's own.")


def stored_config(model: str | Path, model_type: str, called: str) -> dict[str, Any]:
    """A model's config.json, if it is of the expected type."""
    stored = read_json(model_file(model, "config.json"))
    kind = stored.get("model_type", model_type)
    if kind != model_type:
        raise CourseError(f"{model} is a {kind} model: choose one with {called}'s architecture.")
    return _Settings(stored)


def refuse_other_settings(
    model: str | Path, stored: Mapping[str, Any], known: Mapping[str, Sequence[Any]]
) -> None:
    """Each setting, if it is there, must have a known value: any other would give wrong logits."""
    for name, values in {"quantization_config": [None], **known}.items():
        if name in stored and stored[name] not in values:
            raise CourseError(
                f"{model} has {name}={json.dumps(stored[name])[:80]}, which the course does not "
                f"implement: choose a model with {name}={json.dumps(values[0])}."
            )


class StoredTensors(Mapping[str, Tensor]):
    """A model's tensors, from one file or from shards. Each is read when it is asked for."""

    def __init__(self, model: str | Path, rename: Callable[[str], str] = str) -> None:
        self.device = "cpu"
        self._places: dict[str, tuple[Any, str]] = {}
        for path in _weight_files(model):
            try:
                # Mapped into memory, GPT-2's tensors are misaligned, which slows products a lot.
                file = safe_open(path, "pt", backend="pread")
            except SafetensorError:
                raise damaged_file_error(path.resolve()) from None
            self._places |= {rename(name): (file, name) for name in file.keys()}  # noqa: SIM118

    def __getitem__(self, name: str) -> Tensor:
        file, stored_name = self._places[name]
        return file.get_tensor(stored_name).to(self.device)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def keep_only(
        self,
        model: str | Path,
        shapes: Mapping[str, Sequence[int]],
        table: str,
        idle: tuple[str, ...],
    ) -> None:
        """Drop the tied head and what is `idle`. The rest must have just these names and shapes."""
        if (
            HEAD in self._places
            and table in self._places
            and not torch.equal(self[HEAD], self[table])
        ):
            raise CourseError(
                f"{model} has a head that differs from its token table, as with "
                "tie_word_embeddings=false, which the course does not implement."
            )
        self._places = {n: at for n, at in self._places.items() if not n.endswith((HEAD, *idle))}
        found = {n: file.get_slice(own).get_shape() for n, (file, own) in self._places.items()}
        if found != {name: list(shape) for name, shape in shapes.items()}:
            raise _misfit(model)


def _weight_files(model: str | Path) -> list[Path]:
    path = first_file(model, "model.safetensors", "model.safetensors.index.json")
    if path.suffix != ".json":
        return [path]
    shards = read_json(path).get("weight_map")
    if not isinstance(shards, dict) or any(Path(str(n)).name != n for n in shards.values()):
        raise damaged_file_error(path)
    return [model_file(model, name) for name in sorted(set(shards.values()))]


def stored_tensors(model: str | Path) -> dict[str, Tensor]:
    """Everything in a model's weights files."""
    return dict(StoredTensors(model))


def _misfit(model: str | Path) -> CourseError:
    return CourseError(
        f"The weights of {model} do not fit its config.json: take both from the same model."
    )


def check_fit(
    model: str | Path, weights: Mapping[str, Tensor], shapes: Mapping[str, Sequence[int]]
) -> None:
    """Refuse weights that have not exactly these names and shapes."""
    if {name: weight.shape for name, weight in weights.items()} != shapes:
        raise _misfit(model)


def apply_renames(name: str, changes: Mapping[str, str]) -> str:
    for old, new in changes.items():
        name = name.replace(old, new)
    return name


def renamed(tensors: Mapping[str, Tensor], changes: Mapping[str, str]) -> dict[str, Tensor]:
    """The tensors in float32, with each of the changes made in turn to their names."""
    return {apply_renames(name, changes): tensor.float() for name, tensor in tensors.items()}


def build_uninitialized(build: Callable[[Any], Module], config: Any) -> Module:
    """A model in eval mode, whose weights are whatever lay in memory."""
    with _SkipRandomWeights():
        return build(config).eval()


def shapes_of(module: nn.Module) -> dict[str, torch.Size]:
    return {name: parameter.shape for name, parameter in module.named_parameters()}


@torch.no_grad()
def load_by_name(module: nn.Module, weights: Mapping[str, Tensor]) -> None:
    """Copy each weight into the module's parameter of the same name."""
    own = dict(module.named_parameters(remove_duplicate=False))
    for name, weight in weights.items():
        own[name].copy_(weight)


class _SkipRandomWeights(TorchFunctionMode):
    """Drawing 124M numbers that are about to be overwritten takes longer than loading them."""

    def __torch_function__(self, func, types, args=(), kwargs=None):  # type: ignore[no-untyped-def]
        if func in (nn.init.normal_, nn.init.kaiming_uniform_, nn.init.uniform_):
            return None
        if func in (torch.Tensor.normal_, torch.Tensor.uniform_):
            return args[0]
        return func(*args, **(kwargs or {}))
