"""Restricting which files this process can read and write, with Linux's Landlock.

Landlock denies everything that no rule allows. A rule grants rights to one file, or to a folder and
all that is beneath it. The names of the constants are those of <linux/landlock.h>.
"""

import os
import site
import struct
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from gptcourse.sandbox.isolation import libc

# These system calls have the same numbers on x86-64 and on 64-bit Arm.
SYS_LANDLOCK_CREATE_RULESET = 444
SYS_LANDLOCK_ADD_RULE = 445
SYS_LANDLOCK_RESTRICT_SELF = 446

LANDLOCK_CREATE_RULESET_VERSION = 1
LANDLOCK_RULE_PATH_BENEATH = 1
LANDLOCK_ACCESS_FS_WRITE_FILE = 1 << 1
LANDLOCK_ACCESS_FS_READ_FILE = 1 << 2
LANDLOCK_ACCESS_FS_READ_DIR = 1 << 3
LANDLOCK_ACCESS_FS_REFER = 1 << 13
LANDLOCK_ACCESS_FS_TRUNCATE = 1 << 14
VERSION_1_RIGHTS = (1 << 13) - 1  # The 13 rights from EXECUTE to MAKE_SYM.

# What Python, torch and matplotlib read outside their own folders.
READABLE_SYSTEM_PATHS = [
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/fonts",
    "/etc/ld.so.cache",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/sys/devices/system/cpu",
    "/dev/urandom",
]
READABLE_PACKAGES = ("gptref", "gptcheck", "gptviz")


@dataclass(frozen=True)
class Rule:
    path: Path
    rights: int  # LANDLOCK_ACCESS_FS_* bits.


def restrict_files(scratch: Path, hidden: list[Path]) -> None:
    """Let this process use only `scratch`, and read the libraries outside the `hidden` folders.

    Raises OSError if the machine has no Landlock.
    """
    all_rights = _find_supported_rights()
    attributes = struct.pack("Q", all_rights)  # struct landlock_ruleset_attr
    ruleset = libc.call("syscall", SYS_LANDLOCK_CREATE_RULESET, attributes, len(attributes), 0)

    hidden = [path.resolve() for path in hidden]
    roots = {path.resolve() for path in _list_readable_paths() if path.exists()}
    rules = [
        Rule(scratch, all_rights),
        Rule(Path(os.devnull), LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE),
    ]
    for root in roots:
        rules.extend(make_read_rules(root, hidden))
    for rule in rules:
        with suppress(PermissionError, FileNotFoundError):
            _add_rule(ruleset, rule)

    libc.call("syscall", SYS_LANDLOCK_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def make_read_rules(path: Path, hidden: list[Path]) -> Iterator[Rule]:
    """Yield rules that allow reading all under a path, except the `hidden` folders.

    A rule cannot have exceptions. So a folder that holds a hidden one can only be listed, and each
    of its children gets rules of its own.
    """
    if path in hidden:
        return
    if any(path in hidden_path.parents for hidden_path in hidden):
        yield Rule(path, LANDLOCK_ACCESS_FS_READ_DIR)
        for child in path.iterdir():
            if not child.is_symlink():  # A link may lead into a hidden folder.
                yield from make_read_rules(child, hidden)
    elif path.is_dir():
        yield Rule(path, LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
    else:
        yield Rule(path, LANDLOCK_ACCESS_FS_READ_FILE)


def _query_version() -> int:
    """Return the version of Landlock that this machine has."""
    return libc.call(
        "syscall", SYS_LANDLOCK_CREATE_RULESET, None, 0, LANDLOCK_CREATE_RULESET_VERSION
    )


def _find_supported_rights() -> int:
    """Return the rights to restrict. Naming one that this Landlock does not know is an error."""
    version = _query_version()
    rights = VERSION_1_RIGHTS
    if version >= 2:
        rights |= LANDLOCK_ACCESS_FS_REFER
    if version >= 3:
        rights |= LANDLOCK_ACCESS_FS_TRUNCATE
    return rights


def _list_readable_paths() -> list[Path]:
    """Return where the system's libraries, Python's, and the course's packages are."""
    paths = [Path(path) for path in READABLE_SYSTEM_PATHS]
    paths.append(Path(sysconfig.get_path("stdlib")))
    paths += [Path(path) for path in site.getsitepackages()]
    paths += [Path(sys.prefix, "lib"), Path(sys.base_prefix, "lib")]
    paths += [Path(entry) for entry in sys.path if entry.endswith("-packages")]
    for package in READABLE_PACKAGES:
        spec = find_spec(package)  # Importing it would load torch.
        if spec and spec.origin:
            paths.append(Path(spec.origin).parent)
    return paths


def _add_rule(ruleset: int, rule: Rule) -> None:
    descriptor = os.open(rule.path, os.O_PATH)
    try:
        attributes = struct.pack("=Qi", rule.rights, descriptor)  # landlock_path_beneath_attr
        libc.call(
            "syscall", SYS_LANDLOCK_ADD_RULE, ruleset, LANDLOCK_RULE_PATH_BENEATH, attributes, 0
        )
    finally:
        os.close(descriptor)
