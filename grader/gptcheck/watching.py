"""Seeing which parts of a module are called, in what order, and on what."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor, nn


@dataclass
class PartCall:
    """One call of a named part."""

    name: str
    input: Any  # Its first argument.
    output: Any = None


@contextmanager
def watching(module: nn.Module, names: Iterable[str]) -> Iterator[list[PartCall]]:
    """Collect the calls of the named submodules, in the order in which they begin."""
    calls: list[PartCall] = []

    def on_entry(name: str, _part: nn.Module, args: tuple, kwargs: dict) -> None:
        arguments = [*args, *kwargs.values()]
        first_argument = arguments[0] if arguments else None
        calls.append(PartCall(name, _copy_if_tensor(first_argument)))

    def on_return(name: str, _part: nn.Module, _args: tuple, output: Any) -> None:
        latest = next(call for call in reversed(calls) if call.name == name)
        latest.output = _copy_if_tensor(output)

    with ExitStack() as hooks:
        for name in names:
            part = module.get_submodule(name)
            entry_hook = part.register_forward_pre_hook(partial(on_entry, name), with_kwargs=True)
            hooks.enter_context(entry_hook)
            hooks.enter_context(part.register_forward_hook(partial(on_return, name)))
        yield calls


def _copy_if_tensor(value: Any) -> Any:
    """Return a copy that later operations in place cannot change."""
    return value.detach().clone() if isinstance(value, Tensor) else value
