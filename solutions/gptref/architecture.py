"""Finding out about a model in memory from its parameters, whoever wrote its class."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from gptref.config import ModernConfig
from gptref.errors import CourseError


@torch.no_grad()
def plain_weights(model: nn.Module) -> dict[str, Tensor]:
    """Return the parameters by name, with any LoRA adapters merged in. The model is not changed."""
    weights: dict[str, Tensor] = dict(model.named_parameters(remove_duplicate=False))
    adapters = [n.removesuffix(".down.weight") for n in weights if n.endswith(".down.weight")]
    for name in adapters:
        layer: Any = model.get_submodule(name)
        change = weights.pop(f"{name}.up.weight") @ weights.pop(f"{name}.down.weight")
        weights[f"{name}.weight"] = weights.pop(f"{name}.base.weight") + layer.scaling * change
        if f"{name}.base.bias" in weights:
            weights[f"{name}.bias"] = weights.pop(f"{name}.base.bias")
    return weights


def count_blocks(parameter_names: Iterable[str]) -> int:
    """Return how many transformer blocks a model has, from the names of its parameters."""
    return len([name for name in parameter_names if name.endswith(".norm1.scale")])


def modern_config_of(model: nn.Module) -> ModernConfig:
    """Return the config that a ModernGPT or one of its layers keeps, or else SmolLM2's.

    A learner's class need not keep its config, and may keep it under any name.
    """
    attributes = [value for layer in model.modules() for value in vars(layer).values()]
    configs = [value for value in attributes if isinstance(value, ModernConfig)]
    config = configs[0] if configs else ModernConfig()
    if model.get_parameter("token.weight").shape != (config.vocab_size, config.d_model):
        raise CourseError("This model's sizes cannot be told: set `model.config` to its config.")
    return config


@torch.no_grad()
def eval_logits(model: nn.Module, ids: Tensor) -> Tensor:
    """Return a model's logits in eval mode. Every layer is then put back in its own mode."""
    modes = {module: module.training for module in model.modules()}
    try:
        return model.eval()(ids)
    finally:
        for module, training in modes.items():
            module.training = training
