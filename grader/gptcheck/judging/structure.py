"""Whether a module holds the right parameters: names, shapes, sharing and starting values."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from gptcheck.judging.calling import parameters
from gptcheck.judging.describing import kind_of, shape, show
from gptcheck.judging.findings import Finding, finding

ReadyMade = Mapping[type, str]  # torch's classes, each with the name of the course's own.


def structure_fault(module: Any, reference: nn.Module, ready_made: ReadyMade) -> Finding | None:
    """The first way in which a newly built module is not laid out as the reference is."""
    return next(_faults(module, reference, ready_made), None)


def _faults(module: Any, reference: nn.Module, ready_made: ReadyMade) -> Iterator[Finding]:
    sequential = isinstance(reference, nn.Sequential)
    if sequential and not isinstance(module, nn.Sequential):
        yield finding("wrong-type", f"You return {kind_of(module)}, not an `nn.Sequential`.")
    if not isinstance(module, nn.Module):
        yield finding("not-a-module", "This must be a class that inherits from `nn.Module`.")
    if not hasattr(module, "_parameters"):
        yield finding("no-super-init", "`__init__` must begin with `super().__init__()`.")
    own, wanted = parameters(module), parameters(reference)
    if not own.keys() >= wanted.keys():
        yield from _ready_made(module, reference, ready_made)
    yield from _block_count(own, wanted)
    extra = {
        name: p
        for name, p in own.items()
        if p.requires_grad and not any(p is own.get(known) for known in wanted)
    }
    for name, parameter in wanted.items():
        if name not in own:
            yield replace(_missing(module, name, parameter, extra), part=name)
        elif own[name].shape != parameter.shape:
            yield replace(_misshapen(name, own[name], reference), part=name)
    for name in extra:
        layer, _, last = name.rpartition(".")
        if last == "bias" and f"{layer}.weight" in wanted:
            fault = finding(
                "unwanted-bias",
                f"`{layer}` has a bias, and here it should have none.",
                _bias_advice(layer),
            )
        else:
            fault = finding(
                "extra-parameter",
                f"Your module has a parameter that the contract does not: `{name}`.",
                "No stored weight would ever fill it. Keep to the layers that the docstring names.",
            )
        yield replace(fault, part=name)
    yield from sharing_faults(own, wanted)
    for name in wanted:
        last = name.rpartition(".")[2]
        if last in ("scale", "shift") and (own[name] != (1 if last == "scale" else 0)).any():
            fault = finding(
                "scale-initial-value" if last == "scale" else "shift-initial-value",
                f"`{name}` starts as {show(own[name].flatten()[:3])[:-1]}, ...], and should "
                f"start as all {'ones' if last == 'scale' else 'zeros'}.",
                f"A new `{last}` should change nothing until training moves it.",
            )
            yield replace(fault, part=name)


def _ready_made(
    module: nn.Module, reference: nn.Module, ready_made: ReadyMade
) -> Iterator[Finding]:
    for path, part in module.named_modules():
        for kind, ours in ready_made.items():
            if isinstance(part, kind):
                where = f"`{path}`" if path else "Your class"
                wanted = dict(reference.named_modules()).get(path)
                ours = type(wanted).__name__ if wanted else ours
                advice = f"Use the course's `{ours}`, so that weights load by name."
                if type(reference).__name__ == ours:
                    advice = "Writing that yourself is the exercise."
                fault = finding("uses-builtin", f"{where} is torch's `nn.{kind.__name__}`.", advice)
                yield replace(fault, part=path)


def _block_count(own: dict[str, Any], wanted: dict[str, Any]) -> Iterator[Finding]:
    def blocks_by_stack(names: dict[str, Any]) -> Counter[str]:
        return Counter(_without_index(n)[0] for n in names if n.endswith(".norm1.scale"))

    built = blocks_by_stack(own)
    for stack, want in blocks_by_stack(wanted).items():
        if built[stack] not in (0, want):
            text = f"You build {built[stack]} block(s) when `config.n_layers` is {want}."
            yield replace(finding("block-count", text), part=stack)


def _missing(module: nn.Module, name: str, wanted: Tensor, extra: dict[str, Any]) -> Finding:
    holder: Any = module
    path = ""
    for step in name.split("."):
        if isinstance(holder, tuple) and len(holder) == 1:
            return finding("stray-comma", f"`{path}` is a tuple of one, as a stray comma makes.")
        if isinstance(holder, list | tuple | dict):
            return finding(
                "unregistered-modules",
                f"`{path}` is a plain Python {type(holder).__name__}, so torch does not see the "
                "layers in it: they would not be trained, saved or loaded.",
                "Keep them in one of torch's containers, `nn.Sequential` or `nn.ModuleList`.",
            )
        parent, path = path, f"{path}.{step}".lstrip(".")
        if not hasattr(holder, step):
            return _absent(holder, parent, path, name, wanted, extra)
        holder = getattr(holder, step)
    if holder is None and name.endswith(".bias"):
        return finding(
            "missing-bias",
            f"`{parent}` has no bias, and here it should have one.",
            _bias_advice(parent),
        )
    return finding(
        "unregistered-parameter",
        f"`{name}` is {kind_of(holder)} but not an `nn.Parameter`, so training would never "
        "change it.",
        "Wrap its starting value in `nn.Parameter`, as the last step before you store it.",
    )


def _absent(
    holder: Any, parent: str, path: str, name: str, wanted: Tensor, extra: dict[str, Any]
) -> Finding:
    if parent and (not isinstance(holder, nn.Module) or path == name):
        what = f"the class {holder.__name__}" if isinstance(holder, type) else kind_of(holder)
        lookalikes = [other for other in extra if other.startswith(f"{parent}.")]
        if not lookalikes:
            return finding(
                "wrong-layer-type",
                f"`{parent}` is {what}, so there is no parameter `{name}`.",
                "The docstring says which kind of layer to build there.",
            )
    depth = path.count(".") + 1
    lookalikes = [
        ".".join(other.split(".")[:depth])
        for other, p in extra.items()
        if other.startswith(parent) and p.shape == wanted.shape
    ] or [".".join(other.split(".")[:depth]) for other in extra if other.startswith(parent)]
    if lookalikes:
        others = ", ".join(f"`{other}`" for other in dict.fromkeys(lookalikes))
        return finding(
            "misnamed-parameter",
            f"Your module has no `{path}`. It does have {others}.",
            "Weights are loaded by name, so use the names in the docstring.",
        )
    return finding(
        "missing-parameter",
        f"Your module has no `{path}`.",
        "Make it once, in `__init__`, and keep it as an attribute of `self`.",
    )


def _misshapen(name: str, own: Tensor, reference: nn.Module) -> Finding:
    wanted = reference.get_parameter(name)
    fact = f"`{name}` has shape {shape(own)}; expected {shape(wanted)}."
    if own.shape == wanted.shape[::-1]:
        return finding("sizes-swapped", f"A layer's two sizes are the wrong way round. {fact}")
    linear = wanted.dim() == 2 and isinstance(
        reference.get_submodule(name.rpartition(".")[0]), nn.Linear
    )
    note = "An `nn.Linear` stores its weight as (out, in)." if linear else ""
    return finding("parameter-shape", f"A parameter has the wrong size. {fact}", note)


def _bias_advice(layer: str) -> str:
    note = "The docstring says which layers have one."
    if re.search(r"\.(query|key|value)$", layer):
        note = "Its class's docstring says whether it has one, or whether `qkv_bias` decides."
    return note


def sharing_faults(own: dict[str, Any], wanted: dict[str, Any]) -> Iterator[Finding]:
    """Parameters that are shared, separate or frozen where the reference's are not."""
    return (replace(fault, part=name) for name, fault in _sharing_faults(own, wanted))


def _sharing_faults(own: dict[str, Any], wanted: dict[str, Any]) -> Iterator[tuple[str, Finding]]:
    first_own: dict[int, str] = {}
    first_wanted: dict[int, str] = {}
    for name in wanted:
        twin = first_own.setdefault(own[name].data_ptr(), name)
        wanted_twin = first_wanted.setdefault(id(wanted[name]), name)
        if own[name] is not own[wanted_twin]:
            fact = f"`{name}` and `{wanted_twin}` are two parameters, and should be one."
            reason = "Equal numbers are not enough: training would pull them apart."
            yield name, finding("head-not-tied", fact, reason)
        elif twin != wanted_twin and _without_index(twin) == _without_index(name):
            fact = f"One block is repeated: `{twin}` and `{name}` are the very same tensor."
            cure = "Each place in the stack needs a newly built block."
            yield name, finding("block-repeated", fact, cure)
        elif twin != wanted_twin:
            fact = f"`{twin}` and `{name}` are the very same tensor"
            text = f"{fact}, so they cannot learn different things."
            yield name, finding("shared-parameter", text, "Build each of them separately.")
        if wanted[name].requires_grad and not own[name].requires_grad:
            fact = f"`{name}` has `requires_grad` off, so it cannot be trained."
            yield name, finding("frozen-parameter", fact)


def _without_index(name: str) -> list[str]:
    return [step for step in name.split(".") if not step.isdigit()]
