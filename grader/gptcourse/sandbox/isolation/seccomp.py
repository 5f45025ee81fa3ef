"""The seccomp filter: the system calls that a student's code may not make, or not in every way.

The filter is a small program in classic BPF, which Linux runs on each call. It has one register,
and can only jump forwards. The names of the constants are those of Linux's headers.
"""

import ctypes
import errno
import platform
import struct
from typing import NamedTuple

from gptcourse.sandbox.isolation import libc
from gptcourse.sandbox.isolation.syscall_numbers import SYSCALL_NUMBERS

PR_SET_SECCOMP = 22
SECCOMP_MODE_FILTER = 2
SECCOMP_RET_ALLOW = 0x7FFF0000
SECCOMP_RET_ERRNO = 0x00050000
AUDIT_ARCH = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}

# BPF's opcodes.
LOAD = 0x20  # BPF_LD | BPF_W | BPF_ABS
AND = 0x54  # BPF_ALU | BPF_AND | BPF_K
JUMP_IF_EQUAL = 0x15  # BPF_JMP | BPF_JEQ | BPF_K
JUMP_IF_AT_LEAST = 0x35  # BPF_JMP | BPF_JGE | BPF_K
JUMP_IF_ANY_BIT = 0x45  # BPF_JMP | BPF_JSET | BPF_K
RETURN = 0x06  # BPF_RET | BPF_K

# Offsets into struct seccomp_data, which describes the call.
NUMBER_OFFSET = 0
ARCHITECTURE_OFFSET = 4
ARGUMENTS_OFFSET = 16
ARGUMENT_BYTES = 8

# Linux's values, the same on both processors. `os` and `fcntl` lack some on other systems.
O_RDONLY = 0
O_WRONLY = 1
O_RDWR = 2
O_ACCMODE = 3
O_TRUNC = 0o1000
CLONE_THREAD = 0x10000

# Calls from this number on are recent, and libc does without them if told that they do not exist.
# Several would get around the filter: io_uring, pidfd, clone3, openat2, fchmodat2 and setxattrat.
FIRST_RECENT_CALL = 424

# The names of the calls that always fail, under the reason why.
REFUSED_CALLS = {
    "They reach the network": "socket socketpair",
    "They start other programs": "fork vfork execve execveat",
    "They send signals": "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo",
    "They look into other processes": "ptrace process_vm_readv process_vm_writev perf_event_open",
    "They can slow down any process of the same user": (
        "setpriority ioprio_set sched_setparam sched_setscheduler sched_setattr "
        "migrate_pages move_pages"
    ),
    "They reach other processes by a number or a name, with no file": (
        "shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl "
        "mq_open mq_unlink add_key request_key keyctl"
    ),
    "They would reveal the names of hidden files": "inotify_add_watch fanotify_mark",
    "They expose parts of Linux that no notebook needs": "bpf userfaultfd setns unshare",
    "They take disk space or memory that no limit counts": "fallocate memfd_create shmget",
    "They change a file's size, mode, owner, times or attributes, which Landlock may not cover": (
        "truncate chmod fchmod fchmodat chown fchown lchown fchownat "
        "utime utimes futimesat utimensat "
        "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr"
    ),
}

# Copying a descriptor, its flags, and locks. Owners, signals and leases are left out: with O_ASYNC,
# a descriptor's owner would be sent a signal.
ALLOWED_FCNTL_COMMANDS = {
    "F_DUPFD": 0,
    "F_GETFD": 1,
    "F_SETFD": 2,
    "F_GETFL": 3,
    "F_SETFL": 4,
    "F_GETLK": 5,
    "F_SETLK": 6,
    "F_SETLKW": 7,
    "F_DUPFD_CLOEXEC": 1030,
}
# Asking about a terminal, and a descriptor's flags. Other requests can change a read-only file.
ALLOWED_IOCTL_REQUESTS = {
    "TCGETS": 0x5401,
    "TIOCGWINSZ": 0x5413,
    "FIONREAD": 0x541B,
    "FIONBIO": 0x5421,
    "FIONCLEX": 0x5450,
    "FIOCLEX": 0x5451,
}
# Before version 3, Landlock lets O_TRUNC empty a file that is not opened for writing.
ALLOWED_OPEN_MODES = [O_RDONLY, O_WRONLY, O_RDWR, O_WRONLY | O_TRUNC, O_RDWR | O_TRUNC]
THIS_PROCESS = 0  # As a pid.


class Instruction(NamedTuple):
    """One instruction of BPF. A jump says how many of the next instructions to skip."""

    opcode: int
    value: int
    skip_if_true: int = 0
    skip_if_false: int = 0

    def pack(self) -> bytes:
        """Return the instruction as a struct sock_filter."""
        return struct.pack("HBBI", self.opcode, self.skip_if_true, self.skip_if_false, self.value)


ALLOW = Instruction(RETURN, SECCOMP_RET_ALLOW)


def install_filter() -> None:
    """Apply the filter to this process for good. Raises OSError if the machine cannot."""
    program = build_program(platform.machine())
    code = ctypes.create_string_buffer(b"".join(instruction.pack() for instruction in program))
    description = struct.pack("HP", len(program), ctypes.addressof(code))  # struct sock_fprog
    libc.call("prctl", PR_SET_SECCOMP, SECCOMP_MODE_FILTER, description, 0, 0)


def build_program(machine: str) -> list[Instruction]:
    """Return the filter for a processor, such as "x86_64". It allows any call that has no rule."""
    if machine not in AUDIT_ARCH:
        raise OSError("no table of system calls for this processor")
    program = [
        # Calls in another architecture's convention, such as 32-bit x86, have other numbers.
        Instruction(LOAD, ARCHITECTURE_OFFSET),
        Instruction(JUMP_IF_EQUAL, AUDIT_ARCH[machine], skip_if_true=1),
        _refuse(),
        Instruction(LOAD, NUMBER_OFFSET),
        Instruction(JUMP_IF_AT_LEAST, FIRST_RECENT_CALL, skip_if_false=1),
        _refuse(errno.ENOSYS),
    ]
    for name, rule in _build_rules().items():
        number = getattr(SYSCALL_NUMBERS[name], machine)
        if number is not None:
            program.append(Instruction(JUMP_IF_EQUAL, number, skip_if_false=len(rule)))
            program += rule
    program.append(ALLOW)
    return program


def _build_rules() -> dict[str, list[Instruction]]:
    """Return the instructions that decide each call, by its name. Every path ends in a return."""
    keep_mode_bits = Instruction(AND, O_ACCMODE | O_TRUNC)
    fcntl_commands = list(ALLOWED_FCNTL_COMMANDS.values())
    ioctl_requests = list(ALLOWED_IOCTL_REQUESTS.values())
    rules = {
        "open": [_load_argument(1), keep_mode_bits, *_allow_only(ALLOWED_OPEN_MODES)],
        "openat": [_load_argument(2), keep_mode_bits, *_allow_only(ALLOWED_OPEN_MODES)],
        "fcntl": [_load_argument(1), *_allow_only(fcntl_commands)],
        "ioctl": [_load_argument(1), *_allow_only(ioctl_requests, error=errno.ENOTTY)],
        # Lowering another process's limits could kill it.
        "prlimit64": [_load_argument(0), *_allow_only([THIS_PROCESS])],
        "sched_setaffinity": [_load_argument(0), *_allow_only([THIS_PROCESS])],
        # It may start a thread, but not a process.
        "clone": [
            _load_argument(0),
            Instruction(JUMP_IF_ANY_BIT, CLONE_THREAD, skip_if_true=1),
            _refuse(),
            ALLOW,
        ],
    }
    for names in REFUSED_CALLS.values():
        for name in names.split():
            rules[name] = [_refuse()]
    return rules


def _load_argument(index: int) -> Instruction:
    """Load an argument's lower 32 bits, which are all that Linux reads of those tested here."""
    return Instruction(LOAD, ARGUMENTS_OFFSET + ARGUMENT_BYTES * index)


def _allow_only(values: list[int], error: int = errno.EPERM) -> list[Instruction]:
    """Allow the call if the loaded value is one of these, and otherwise fail it with `error`."""
    # A match skips the remaining comparisons and the refusal.
    comparisons = [
        Instruction(JUMP_IF_EQUAL, value, skip_if_true=len(values) - index)
        for index, value in enumerate(values)
    ]
    return [*comparisons, _refuse(error), ALLOW]


def _refuse(error: int = errno.EPERM) -> Instruction:
    return Instruction(RETURN, SECCOMP_RET_ERRNO | error)
