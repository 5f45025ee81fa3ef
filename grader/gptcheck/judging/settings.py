"""torch's global settings: standard during a check, and left as they were by an answer."""

import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch


@dataclass(frozen=True)
class Setting:
    name: str
    get: Callable[[], Any]
    set: Callable[[Any], Any]
    standard: Any


def _default_device() -> Any:
    # torch.get_default_device() raises if the device is one that this machine lacks.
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
    """Put back the settings that are changed meanwhile. The list then says what had changed."""
    before, seed = [setting.get() for setting in SETTINGS], torch.initial_seed()
    changes: list[str] = []
    try:
        yield changes
    finally:
        for setting, value in zip(SETTINGS, before, strict=True):
            if (now := setting.get()) != value:
                setting.set(value)
                changes.append(
                    f"torch's {setting.name} was {value} before the call, and {now} after it."
                )
        changes += ["It sets torch's random seed."] * (torch.initial_seed() != seed)


@contextmanager
def standard_torch(seed: int) -> Iterator[None]:
    """Seeded float32 with gradients on, whatever the learner set. Their settings come back."""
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
    """A seed that no answer would choose, so that one which sets the check's own seed shows too."""
    before = torch.get_rng_state()
    torch.default_generator.manual_seed(0x5EED_0F_7E57)
    try:
        yield
    finally:
        torch.set_rng_state(before)
