"""Giving a learner's module some of the reference's layers, in place of wrongly built ones.

A module whose parameters are wrong cannot be given weights, so none of its results are seen. With
those layers replaced, the rest of it can be checked, and a second mistake can be found.
"""

import inspect
from dataclasses import dataclass
from typing import Any

from torch import nn

from gptcheck.judging.calling import construct, parameters
from gptcheck.judging.cases import Call
from gptcheck.judging.findings import Finding

# With these, the layer has the right name and `forward` uses it as it would use the right one.
REPLACEABLE_CAUSES = {
    "block-count", "block-repeated", "frozen-parameter", "head-not-tied", "missing-bias",
    "parameter-shape", "scale-initial-value", "shared-parameter", "shift-initial-value",
    "sizes-swapped", "unregistered-modules", "unregistered-parameter", "unwanted-bias",
    "uses-builtin",
}  # fmt: skip


@dataclass(frozen=True)
class Grafted:
    """Stands for a learner's class. It builds their module, and replaces some of its attributes."""

    answer: Any
    reference: type
    attributes: tuple[str, ...]

    def __call__(self, *args: Any, **kwargs: Any) -> nn.Module:
        donor = construct(self.reference, Call(*args, **kwargs))
        module = self.answer(*args, **kwargs)
        for attribute in self.attributes:
            delattr(module, attribute)
            setattr(module, attribute, getattr(donor, attribute))
        self._tie_like(module, donor)
        return module

    def _tie_like(self, module: nn.Module, donor: nn.Module) -> None:
        """Share each weight that the reference shares between a replaced layer and another."""
        held = parameters(module)
        first_names: dict[int, str] = {}
        for name, parameter in parameters(donor).items():
            twin = first_names.setdefault(id(parameter), name)
            is_replaced = any(each.partition(".")[0] in self.attributes for each in (name, twin))
            if twin != name and is_replaced and name in held and twin in held:
                layer, _, attribute = name.rpartition(".")
                setattr(module.get_submodule(layer), attribute, held[twin])


def replace_faulty_part(answer: Any, reference: Any, fault: Finding) -> Grafted | None:
    """Return an answer without a fault of structure, or None if no graft would remove it."""
    attribute = fault.part.partition(".")[0]
    is_replaceable = attribute and REPLACEABLE_CAUSES.intersection(fault.causes)
    if not is_replaceable or not inspect.isclass(reference):
        return None
    if not isinstance(answer, Grafted):
        return Grafted(answer, reference, (attribute,))
    if attribute in answer.attributes:
        return None
    return Grafted(answer.answer, reference, (*answer.attributes, attribute))
