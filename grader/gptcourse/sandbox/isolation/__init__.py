"""What keeps a kernel from the grader's files, the network and other processes.

    confinement.py        `confine`, which a kernel calls on itself before any student's code runs
    landlock.py           which files it may read and write
    seccomp.py            which system calls it may make
    syscall_numbers.py    their numbers on each processor
    libc.py               calling the C library
    unprivileged_user.py  running as the user nobody, where the grader is root
    probe.py              finding out beforehand whether this machine can isolate at all

Nothing here loads torch.
"""
