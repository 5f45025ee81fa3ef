"""Calling the C library, for the Linux features that Python does not wrap."""

import ctypes

Argument = int | bytes | None  # Bytes are passed as a pointer to them, and None as a null pointer.


def call(function: str, *arguments: Argument) -> int:
    """Call a C function by name, and return its result. Raises OSError if that is negative."""
    # Left alone, ctypes would pass an integer in 32 bits, and Linux reads all 64.
    c_arguments = [
        ctypes.c_long(argument) if isinstance(argument, int) else argument for argument in arguments
    ]
    library = ctypes.CDLL(None, use_errno=True)
    result = getattr(library, function)(*c_arguments)
    if result < 0:
        raise OSError(ctypes.get_errno(), function)
    return result
