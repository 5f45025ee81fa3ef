"""torch's global settings: standard during a check, and left as they were by an answer."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

UNLIKELY_SEED = 0x5EED_0F_7E57


@dataclass(frozen=True)
class Setting:
    """One global setting of torch, and the value that it has during a check."""

    name: str
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    standard: Any


def _default_device() -> Any:
    """Return the default device, or None for the CPU.

    `torch.get_default_device()` raises if the device is one that this machine lacks.
    """
    context = getattr(torch._GLOBAL_DEVICE_CONTEXT, "device_context", None)
    return None if context is None or context.device.type == "cpu" else context.device


SETTINGS = [
    Setting("grad mode", torch.is_grad_enabled, torch.set_grad_enabled, True),
    Setting("default dtype", torch.get_default_dtype, torch.set_default_dtype, torch.float32),
    Setting("default device", _default_device, torch.set_default_device, None),
    Setting(
        "autocast",
        partial(torch.is_autocast_enabled, "cpu"),
        partial(torch.set_autocast_enabled, "cpu"),
        False,
    ),
    # On tensors this small, threads only wait for each other.
    Setting("number of threads", torch.get_num_threads, torch.set_num_threads, 1),
    Setting("anomaly detection", torch.is_anomaly_enabled, torch.set_anomaly_enabled, False),
    Setting(
        "choice of algorithms",
        torch.are_deterministic_algorithms_enabled,
        torch.use_deterministic_algorithms,
        False,
    ),
    Setting(
        "precision of products",
        torch.get_float32_matmul_precision,
        torch.set_float32_matmul_precision,
        "highest",
    ),
]


@contextmanager
def settings_kept() -> Iterator[list[str]]:
    """Put back the settings that the block changes.

    Yields a list that, once the block has ended, has a sentence for each change.
    """
    old_values = [setting.get() for setting in SETTINGS]
    old_seed = torch.initial_seed()
    changes: list[str] = []
    try:
        yield changes
    finally:
        for setting, old in zip(SETTINGS, old_values, strict=True):
            new = setting.get()
            if new != old:
                setting.set(old)
                changes.append(
                    f"Torch's {setting.name} was {old} before the call, and {new} after it."
                )
        if torch.initial_seed() != old_seed:
            changes.append("It sets torch's random seed, which fixes all later random numbers.")


@contextmanager
def standard_torch(seed: int) -> Iterator[None]:
    """Run a block with this seed and the standard settings, and then restore the learner's."""
    with ExitStack() as stack:
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(random.setstate, random.getstate())
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(settings_kept())
        for setting in SETTINGS:
            if setting.get() != setting.standard:
                setting.set(setting.standard)
        if torch._C._len_torch_function_stack():  # As inside `with torch.device(...)`.
            stack.enter_context(torch.device("cpu"))
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        yield


@contextmanager
def unlikely_seed() -> Iterator[None]:
    """Run a block with a seed that no answer would choose, so that setting any seed shows."""
    random_state = torch.get_rng_state()
    torch.default_generator.manual_seed(UNLIKELY_SEED)
    try:
        yield
    finally:
        torch.set_rng_state(random_state)
