"""Measuring the memory that a function's tensors take."""

import weakref
from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.overrides import TorchFunctionMode


class _Tally(TorchFunctionMode):
    """Counts each block of memory that a torch function returns, until it is freed."""

    def __init__(self) -> None:
        super().__init__()
        self.held: dict[int, int] = {}  # The bytes at each address.
        self.peak = 0

    def __torch_function__(
        self, func: Callable, types: Any, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        made = func(*args, **kwargs)
        given = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
        # A view, or a change in place, returns memory that was there already.
        old = {each.untyped_storage().data_ptr() for each in given}
        for result in made if isinstance(made, tuple | list) else [made]:
            if not isinstance(result, Tensor):
                continue
            storage = result.untyped_storage()
            address = storage.data_ptr()
            if address not in old and address not in self.held:
                self.held[address] = storage.nbytes()
                weakref.finalize(storage, self.held.pop, address)
        self.peak = max(self.peak, sum(self.held.values()))
        return made


def peak_bytes(function: Callable[[], object]) -> int:
    """Run a function, and return the most bytes that the tensors it made held at one moment.

    It does not count what a torch function uses inside itself and frees before it returns.
    """
    with _Tally() as tally:
        function()
    return tally.peak
