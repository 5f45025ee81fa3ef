"""Confining this process: Landlock for files, and seccomp for the network and other processes.

Both are in the Linux kernel and need no privileges. Unlike a container, they can be applied to a
process that has already been forked warm.
"""

import ctypes
import os
import platform
import site
import struct
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from gptcourse.sandbox.isolation import seccomp
from gptcourse.sandbox.job import Limits

FILES = "files (student code can read and write whatever you can)"
NETWORK = "the network, and starting other programs"
FILE_DETAILS = "emptying files, and changing their modes and times"

SYSTEM = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share/fonts", "/etc/ld.so.cache"]
SYSTEM += ["/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu", "/dev/urandom"]
WRITE_FILE, READ_FILE, READ_DIR = 1 << 1, 1 << 2, 1 << 3


def confine(scratch: Path, hidden: list[Path], limits: Limits) -> list[str]:
    """Confine this process for good, as far as the host allows. Returns what is not isolated."""
    if sys.platform != "linux":
        return [FILES, NETWORK]
    _limit_resources(limits)
    _call("prctl", 1, 9, 0, 0, 0)  # Die with the parent.
    _call("prctl", 38, 1, 0, 0, 0)  # Gain no privileges, which both mechanisms require.
    gaps = []
    for gap, apply in [(FILES, lambda: _landlock(scratch, hidden)), (NETWORK, _seccomp)]:
        try:
            apply()
        except OSError:
            gaps.append(gap)
    if gaps == [NETWORK]:  # Landlock leaves these to seccomp.
        gaps.append(FILE_DETAILS)
    with suppress(OSError):  # Give up root's capabilities.
        _call("capset", struct.pack("Ii", 0x20080522, 0), bytes(24))
    return gaps


def _call(function: str, *arguments: int | bytes | None) -> int:
    converted = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    result = getattr(ctypes.CDLL(None, use_errno=True), function)(*converted)
    if result < 0:
        raise OSError(ctypes.get_errno(), function)
    return result


def _limit_resources(limits: Limits) -> None:
    import resource  # Unix only.

    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    for kind, most in [
        (resource.RLIMIT_AS, mapped + (limits.memory_mb << 20)),
        (resource.RLIMIT_FSIZE, limits.disk_mb << 20),
        (resource.RLIMIT_CORE, 0),
    ]:
        with suppress(ValueError):  # The limit is lower already.
            resource.setrlimit(kind, (most, most))


def _readable_roots() -> Iterator[Path]:
    yield from map(Path, [*SYSTEM, sysconfig.get_path("stdlib"), *site.getsitepackages()])
    yield from (Path(prefix, "lib") for prefix in {sys.prefix, sys.base_prefix})
    yield from (Path(entry) for entry in sys.path if entry.endswith("-packages"))
    for package in ("gptref", "gptcheck", "gptviz"):  # Found without importing, which takes torch.
        spec = find_spec(package)
        if spec and spec.origin:
            yield Path(spec.origin).parent


def _all_but(path: Path, hidden: list[Path]) -> Iterator[tuple[Path, int]]:
    """Rights to read a tree. Landlock can only allow, so go around whatever is hidden in it."""
    if path in hidden:
        return
    if not any(path in secret.parents for secret in hidden):
        yield path, READ_FILE | (READ_DIR if path.is_dir() else 0)
        return
    yield path, READ_DIR
    for child in path.iterdir():
        if not child.is_symlink():
            yield from _all_but(child, hidden)


def _landlock_version() -> int:
    return _call("syscall", 444, None, 0, 1)


def _landlock(scratch: Path, hidden: list[Path]) -> None:
    create, add_rule, restrict = 444, 445, 446
    everything = (1 << {1: 13, 2: 14}.get(_landlock_version(), 15)) - 1
    rules = _call("syscall", create, struct.pack("Q", everything), 8, 0)
    hidden = [path.resolve() for path in hidden]
    roots = {root.resolve() for root in _readable_roots() if root.exists()}
    allowed = [rule for root in roots for rule in _all_but(root, hidden)]
    allowed += [(scratch, everything), (Path(os.devnull), READ_FILE | WRITE_FILE)]
    for path, rights in allowed:
        with suppress(PermissionError, FileNotFoundError):
            handle = os.open(path, os.O_PATH)
            _call("syscall", add_rule, rules, 1, struct.pack("=Qi", rights, handle), 0)
            os.close(handle)
    _call("syscall", restrict, rules, 0)
    os.close(rules)


def _seccomp() -> None:
    program = seccomp.program(platform.machine())
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    _call("prctl", 22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)
