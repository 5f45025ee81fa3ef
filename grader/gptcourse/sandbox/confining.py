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
from pathlib import Path

from gptcourse.sandbox.job import Limits

FILES = "files (student code can read and write whatever you can)"
NETWORK = "the network, and starting other programs"

SYSTEM = ["/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/share/fonts", "/etc/ld.so.cache"]
SYSTEM += ["/proc/cpuinfo", "/proc/meminfo", "/sys/devices/system/cpu", "/dev/urandom"]
WRITE_FILE, READ_FILE, READ_DIR = 1 << 1, 1 << 2, 1 << 3

# System calls that are refused, with their numbers on x86-64 and on 64-bit Arm.
REFUSED = {
    "socket": (41, 198),
    "socketpair": (53, 199),
    "io_uring_setup": (425, 425),  # It can open sockets too.
    "fork": (57, None),
    "vfork": (58, None),
    "execve": (59, 221),
    "execveat": (322, 281),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "pidfd_open": (434, 434),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "unshare": (272, 97),
    "memfd_create": (319, 279),  # These two hold memory that no limit counts.
    "shmget": (29, 194),
    "keyctl": (250, 219),
    # Landlock does not cover changes to a file's mode, owner, times or attributes.
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
    "fchmodat2": (452, 452),
    "chown": (92, None),
    "fchown": (93, 55),
    "lchown": (94, None),
    "fchownat": (260, 54),
    "utime": (132, None),
    "utimes": (235, None),
    "futimesat": (261, None),
    "utimensat": (280, 88),
    "setxattr": (188, 5),
    "lsetxattr": (189, 6),
    "fsetxattr": (190, 7),
    "removexattr": (197, 14),
    "lremovexattr": (198, 15),
    "fremovexattr": (199, 16),
}
# Column of REFUSED, the kernel's name for the architecture, and the number of `clone`.
MACHINES = {"x86_64": (0, 0xC000003E, 56), "aarch64": (1, 0xC00000B7, 220)}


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
    yield from (Path(sys.modules[name].__path__[0]) for name in ("gptref", "gptcheck", "gptviz"))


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


def _landlock(scratch: Path, hidden: list[Path]) -> None:
    create, add_rule, restrict = 444, 445, 446
    version = _call("syscall", create, None, 0, 1)
    everything = (1 << {1: 13, 2: 14}.get(version, 15)) - 1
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
    if platform.machine() not in MACHINES:
        raise OSError("no table of system calls for this processor")
    column, architecture, clone = MACHINES[platform.machine()]
    load, if_equal, if_at_least, if_bits, give = 0x20, 0x15, 0x35, 0x45, 0x06
    allow, refuse, unknown = ((give, 0, 0, result) for result in (0x7FFF0000, 0x50001, 0x50026))
    # Each instruction is (code, steps to skip if true, steps to skip if false, value).
    program = [(load, 0, 0, 4), (if_equal, 1, 0, architecture), refuse]
    program += [(load, 0, 0, 0), (if_at_least, 0, 1, 0x40000000), refuse]  # The x32 numbering.
    for numbers in REFUSED.values():
        if (number := numbers[column]) is not None:
            program += [(if_equal, 0, 1, number), refuse]
    # clone3 keeps its flags out of a filter's sight. Told that it is unknown, libc uses clone,
    # which is allowed for threads alone.
    program += [(if_equal, 0, 1, 435), unknown]
    program += [(if_equal, 0, 3, clone), (load, 0, 0, 16), (if_bits, 1, 0, 0x10000), refuse, allow]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in program))
    _call("prctl", 22, 2, struct.pack("HP", len(program), ctypes.addressof(code)), 0, 0)
