"""Checking that a module holds the right parameters: names, shapes, sharing and starting values.

Weights are loaded by name, so no result of a module can be judged until these are right.
"""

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
Parameters = Mapping[str, Tensor]

STARTING_VALUES_SHOWN = 3


def find_structure_fault(
    module: Any, reference: nn.Module, ready_made: ReadyMade
) -> Finding | None:
    """Return the first way in which a newly built module is not laid out as the reference is."""
    if fault := _find_wrong_class(module, reference):
        return fault
    actual = parameters(module)
    expected = parameters(reference)
    lacks_parameters = not actual.keys() >= expected.keys()
    if lacks_parameters and (fault := _find_ready_made_layer(module, reference, ready_made)):
        return fault
    if fault := _find_wrong_block_count(actual, expected):
        return fault

    extra = _find_extra_parameters(actual, expected)
    for name, parameter in expected.items():
        if name not in actual:
            return replace(_explain_missing(module, name, parameter, extra), part=name)
        if actual[name].shape != parameter.shape:
            return replace(_explain_wrong_shape(name, actual[name], reference), part=name)
    if extra:
        name = next(iter(extra))
        return replace(_explain_extra(name, expected), part=name)
    if fault := next(sharing_faults(actual, expected), None):
        return fault
    return _find_wrong_starting_value(actual, expected)


def _find_wrong_class(module: Any, reference: nn.Module) -> Finding | None:
    if isinstance(reference, nn.Sequential) and not isinstance(module, nn.Sequential):
        return finding("wrong-type", f"You return {kind_of(module)}, not an `nn.Sequential`.")
    if not isinstance(module, nn.Module):
        return finding("not-a-module", "This must be a class that inherits from `nn.Module`.")
    if not hasattr(module, "_parameters"):
        return finding("no-super-init", "`__init__` must begin with `super().__init__()`.")
    return None


def _find_ready_made_layer(
    module: nn.Module, reference: nn.Module, ready_made: ReadyMade
) -> Finding | None:
    """Find a layer of torch's that stands where one of the course's belongs."""
    for path, layer in module.named_modules():
        for torch_class, course_class in ready_made.items():
            if not isinstance(layer, torch_class):
                continue
            if expected_layer := dict(reference.named_modules()).get(path):
                course_class = type(expected_layer).__name__
            if course_class == type(reference).__name__:
                advice = "Writing that yourself is the exercise."
            else:
                advice = f"Use the course's `{course_class}`, so that weights load by name."
            subject = f"`{path}`" if path else "Your class"
            fact = f"{subject} is torch's `nn.{torch_class.__name__}`."
            return finding("uses-builtin", fact, advice, part=path)
    return None


def _find_wrong_block_count(actual: Parameters, expected: Parameters) -> Finding | None:
    actual_counts = _count_blocks(actual)
    for stack, expected_count in _count_blocks(expected).items():
        count = actual_counts[stack]
        if count not in (0, expected_count):  # With none at all, the names are what is wrong.
            fact = f"You build {count} block(s) when `config.n_layers` is {expected_count}."
            return finding("block-count", fact, part=stack)
    return None


def _count_blocks(names: Parameters) -> Counter[str]:
    """Count the blocks of each stack, by a parameter that every block has once."""
    return Counter(_drop_indices(name)[0] for name in names if name.endswith(".norm1.scale"))


def _find_extra_parameters(actual: Parameters, expected: Parameters) -> Parameters:
    """Return the trainable parameters that go by none of the expected names."""
    known = {id(actual[name]) for name in expected if name in actual}
    return {
        name: parameter
        for name, parameter in actual.items()
        if parameter.requires_grad and id(parameter) not in known
    }


def _explain_missing(module: nn.Module, name: str, expected: Tensor, extra: Parameters) -> Finding:
    """Follow a missing parameter's dotted name from the module, and say where that breaks off."""
    holder: Any = module
    path = ""
    for attribute in name.split("."):
        if isinstance(holder, tuple) and len(holder) == 1:
            return finding("stray-comma", f"`{path}` is a tuple of one, as a stray comma makes.")
        if isinstance(holder, list | tuple | dict):
            return finding(
                "unregistered-modules",
                f"`{path}` is a plain Python {type(holder).__name__}, so torch does not see the "
                "layers in it: they would not be trained, saved or loaded.",
                "Keep them in one of torch's containers, `nn.Sequential` or `nn.ModuleList`.",
            )
        path = f"{path}.{attribute}" if path else attribute
        if not hasattr(holder, attribute):
            return _explain_missing_attribute(holder, path, name, expected, extra)
        holder = getattr(holder, attribute)
    if holder is None and name.endswith(".bias"):
        layer = name.removesuffix(".bias")
        fact = f"`{layer}` has no bias, and here it should have one."
        return finding("missing-bias", fact, _advise_on_bias(layer))
    return finding(
        "unregistered-parameter",
        f"`{name}` is {kind_of(holder)} but not an `nn.Parameter`, so training would never "
        "change it.",
        "Wrap its starting value in `nn.Parameter`, as the last step before you store it.",
    )


def _explain_missing_attribute(
    holder: Any, path: str, name: str, expected: Tensor, extra: Parameters
) -> Finding:
    """Say why `holder` lacks the last attribute of `path`, which is the start of `name`."""
    parent = path.rpartition(".")[0]
    may_be_wrong_layer = parent and (path == name or not isinstance(holder, nn.Module))
    if may_be_wrong_layer and not any(other.startswith(f"{parent}.") for other in extra):
        kind = f"the class {holder.__name__}" if isinstance(holder, type) else kind_of(holder)
        return finding(
            "wrong-layer-type",
            f"`{parent}` is {kind}, so there is no parameter `{name}`.",
            "The docstring says which kind of layer to build there.",
        )
    nearby = [other for other in extra if other.startswith(parent)]
    same_shape = [other for other in nearby if extra[other].shape == expected.shape]
    if not nearby:
        return finding(
            "missing-parameter",
            f"Your module has no `{path}`.",
            "Make it once, in `__init__`, and keep it as an attribute of `self`.",
        )
    depth = len(path.split("."))
    lookalikes = [".".join(other.split(".")[:depth]) for other in same_shape or nearby]
    listed = ", ".join(f"`{other}`" for other in dict.fromkeys(lookalikes))
    return finding(
        "misnamed-parameter",
        f"Your module has no `{path}`. It does have {listed}.",
        "Weights are loaded by name, so use the names in the docstring.",
    )


def _explain_wrong_shape(name: str, actual: Tensor, reference: nn.Module) -> Finding:
    expected = reference.get_parameter(name)
    fact = f"`{name}` has shape {shape(actual)}; expected {shape(expected)}."
    if actual.shape == expected.shape[::-1]:
        return finding("sizes-swapped", f"A layer's two sizes are the wrong way round. {fact}")
    layer = reference.get_submodule(name.rpartition(".")[0])
    note = ""
    if expected.dim() == 2 and isinstance(layer, nn.Linear):
        note = "An `nn.Linear` stores its weight as (out, in)."
    return finding("parameter-shape", f"A parameter has the wrong size. {fact}", note)


def _explain_extra(name: str, expected: Parameters) -> Finding:
    layer, _, attribute = name.rpartition(".")
    if attribute == "bias" and f"{layer}.weight" in expected:
        fact = f"`{layer}` has a bias, and here it should have none."
        return finding("unwanted-bias", fact, _advise_on_bias(layer))
    return finding(
        "extra-parameter",
        f"Your module has a parameter that the contract does not: `{name}`.",
        "No stored weight would ever fill it. Keep to the layers that the docstring names.",
    )


def _advise_on_bias(layer: str) -> str:
    if re.search(r"\.(query|key|value)$", layer):
        return "Its class's docstring says whether it has one, or whether `qkv_bias` decides."
    return "The docstring says which layers have one."


def _find_wrong_starting_value(actual: Parameters, expected: Parameters) -> Finding | None:
    """Find a `scale` that does not start as ones, or a `shift` that does not start as zeros."""
    for name in expected:
        attribute = name.rpartition(".")[2]
        if attribute not in ("scale", "shift"):
            continue
        is_scale = attribute == "scale"
        right_value = 1 if is_scale else 0
        if (actual[name] != right_value).any():
            first_values = show(actual[name].flatten()[:STARTING_VALUES_SHOWN]).removesuffix("]")
            return finding(
                "scale-initial-value" if is_scale else "shift-initial-value",
                f"`{name}` starts as {first_values}, ...], and should start as all "
                f"{'ones' if is_scale else 'zeros'}.",
                f"A new `{attribute}` should change nothing until training moves it.",
                part=name,
            )
    return None


def sharing_faults(actual: Parameters, expected: Parameters) -> Iterator[Finding]:
    """Yield the parameters that are shared, separate or frozen where the reference's are not."""
    # Each maps a tensor to the first name that it has been seen under.
    actual_names: dict[int, str] = {}
    expected_names: dict[int, str] = {}
    for name in expected:
        twin = actual_names.setdefault(actual[name].data_ptr(), name)
        expected_twin = expected_names.setdefault(id(expected[name]), name)
        if actual[name] is not actual[expected_twin]:
            yield finding(
                "head-not-tied",
                f"`{name}` and `{expected_twin}` are two parameters, and should be one.",
                "Equal numbers are not enough: training would pull them apart.",
                part=name,
            )
        elif twin != expected_twin and _drop_indices(twin) == _drop_indices(name):
            yield finding(
                "block-repeated",
                f"One block is repeated: `{twin}` and `{name}` are the very same tensor.",
                "Each place in the stack needs a newly built block.",
                part=name,
            )
        elif twin != expected_twin:
            yield finding(
                "shared-parameter",
                f"`{twin}` and `{name}` are the very same tensor, so they cannot learn different "
                "things.",
                "Build each of them separately.",
                part=name,
            )
        if expected[name].requires_grad and not actual[name].requires_grad:
            fact = f"`{name}` has `requires_grad` off, so it cannot be trained."
            yield finding("frozen-parameter", fact, part=name)


def _drop_indices(name: str) -> list[str]:
    """Split a dotted name, leaving out its numbers: "blocks.0.norm1" -> ["blocks", "norm1"]."""
    return [attribute for attribute in name.split(".") if not attribute.isdigit()]
