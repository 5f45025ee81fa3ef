"""The seccomp filter: which system calls a student's code may not make, or not in every way.

Each call has two numbers: on x86-64, and on 64-bit Arm.
"""

import errno

Step = tuple[int, int, int, int]  # The code, the steps to skip if true and if false, a value.
LOAD, AND, IF_EQUAL, IF_AT_LEAST, IF_BITS, GIVE = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
ALLOW = (GIVE, 0, 0, 0x7FFF0000)
MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}  # A column, and Linux's name.
# Calls from this number on are new, and libc does without them if told that they are unknown.
# Several would go around the filter: io_uring, pidfd, clone3, openat2, fchmodat2, setxattrat.
FIRST_NEW_CALL = 424

REFUSED = {
    "socket": (41, 198),
    "socketpair": (53, 199),
    "fork": (57, None),
    "vfork": (58, None),
    "execve": (59, 221),
    "execveat": (322, 281),
    "kill": (62, 129),
    "tkill": (200, 130),
    "tgkill": (234, 131),
    "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
    "ptrace": (101, 117),
    "process_vm_readv": (310, 270),
    "process_vm_writev": (311, 271),
    "perf_event_open": (298, 241),
    "setpriority": (141, 140),  # These slow down any process of the same user.
    "ioprio_set": (251, 30),
    "sched_setparam": (142, 118),
    "sched_setscheduler": (144, 119),
    "sched_setattr": (314, 274),
    "migrate_pages": (256, 238),
    "move_pages": (279, 239),
    "shmat": (30, 196),  # These reach other processes by a number or a name, with no file.
    "shmctl": (31, 195),
    "semget": (64, 190),
    "semop": (65, 193),
    "semtimedop": (220, 192),
    "semctl": (66, 191),
    "msgget": (68, 186),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "msgctl": (71, 187),
    "mq_open": (240, 180),
    "mq_unlink": (241, 181),
    "add_key": (248, 217),
    "request_key": (249, 218),
    "inotify_add_watch": (254, 27),  # These two would tell the names of hidden files.
    "fanotify_mark": (301, 263),
    "bpf": (321, 280),
    "userfaultfd": (323, 282),
    "setns": (308, 268),
    "fallocate": (285, 47),  # It can take room on the disk that no file's size shows.
    "unshare": (272, 97),
    "memfd_create": (319, 279),  # These two hold memory that no limit counts.
    "shmget": (29, 194),
    "keyctl": (250, 219),
    # Landlock does not cover changes to a file's mode, owner, times or attributes.
    "truncate": (76, 45),
    "chmod": (90, None),
    "fchmod": (91, 52),
    "fchmodat": (268, 53),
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


def _fail(number: int = errno.EPERM) -> Step:
    return GIVE, 0, 0, 0x50000 | number


def _load(argument: int) -> Step:
    """An argument's lower 32 bits, which are all that Linux reads of those tested here."""
    return LOAD, 0, 0, 16 + 8 * argument


def _only(argument: int, values: list[int], otherwise: int = errno.EPERM) -> list[Step]:
    tests = [(IF_EQUAL, len(values) - i, 0, value) for i, value in enumerate(values)]
    return [_load(argument), *tests, _fail(otherwise), ALLOW]


def _opening(flags: int) -> list[Step]:
    """Before version 3, Landlock lets O_TRUNC empty a file that is not opened for writing."""
    o_wronly, o_rdwr, o_trunc, access_mode = 1, 2, 0o1000, 3
    load, *rest = _only(flags, [0, o_wronly, o_rdwr, o_wronly | o_trunc, o_rdwr | o_trunc])
    return [load, (AND, 0, 0, access_mode | o_trunc), *rest]


RESTRICTED = {
    "open": ((2, None), _opening(1)),
    "openat": ((257, 56), _opening(2)),
    # Copying a descriptor, its flags, and locks. Not owners, signals or leases: with O_ASYNC, an
    # owner would be signalled.
    "fcntl": ((72, 25), _only(1, [0, 1, 2, 3, 4, 5, 6, 7, 1030])),
    # Asking about a terminal, and a descriptor's flags. Others change even a read-only file.
    "ioctl": ((16, 29), _only(1, [0x5401, 0x5413, 0x541B, 0x5421, 0x5450, 0x5451], errno.ENOTTY)),
    # For itself alone. A limit that is lowered kills a process.
    "prlimit64": ((302, 261), _only(0, [0])),
    "sched_setaffinity": ((203, 122), _only(0, [0])),
    "clone": ((56, 220), [_load(0), (IF_BITS, 1, 0, 0x10000), _fail(), ALLOW]),  # Threads alone.
}


def program(machine: str) -> list[Step]:
    if machine not in MACHINES:
        raise OSError("no table of system calls for this processor")
    column, architecture = MACHINES[machine]
    steps = [(LOAD, 0, 0, 4), (IF_EQUAL, 1, 0, architecture), _fail()]
    steps += [(LOAD, 0, 0, 0), (IF_AT_LEAST, 0, 1, FIRST_NEW_CALL), _fail(errno.ENOSYS)]
    for numbers, rule in [*RESTRICTED.values(), *((each, [_fail()]) for each in REFUSED.values())]:
        if (number := numbers[column]) is not None:
            steps += [(IF_EQUAL, 0, len(rule), number), *rule]
    return [*steps, ALLOW]
