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
    input: Any
    output: Any = None


@contextmanager
def watching(module: nn.Module, names: Iterable[str]) -> Iterator[list[PartCall]]:
    """The calls of the named parts meanwhile, in the order in which they begin."""
    calls: list[PartCall] = []

    def kept(value: Any) -> Any:
        return value.detach().clone() if isinstance(value, Tensor) else value

    def before(name: str, _: nn.Module, args: tuple, kwargs: dict) -> None:
        calls.append(PartCall(name, kept(next(iter([*args, *kwargs.values()]), None))))

    def after(name: str, _: nn.Module, _args: tuple, output: Any) -> None:
        next(call for call in reversed(calls) if call.name == name).output = kept(output)

    with ExitStack() as hooks:
        for name in names:
            part = module.get_submodule(name)
            hooks.enter_context(
                part.register_forward_pre_hook(partial(before, name), with_kwargs=True)
            )
            hooks.enter_context(part.register_forward_hook(partial(after, name)))
        yield calls
