"""Timing the steps of another process, and killing it.

Both supervisors of a learner's code use this: `worker_process.py`, which tries earlier answers for
a notebook, and the grading sandbox. It loads no torch.
"""

import sys
import time
from contextlib import suppress

import psutil

# If two updates are further apart than this, the machine was busy, so only this much is counted.
MAX_SAMPLE_SECONDS = 0.5
# Where the system does not say who is asleep: a process that uses less of a core than this is.
IDLE_CPU_SHARE = 0.02


class StepTimer:
    """Times another process's current step, in a way that a busy machine does not affect.

    It counts the time in which the process computes or sleeps, and not the time in which it waits
    for a free core. Wall time would punish a student for a busy machine, and CPU time would never
    stop a `sleep`. Creating or updating it raises `psutil.Error` if the process has ended.
    """

    def __init__(self, pid: int) -> None:
        self.process = psutil.Process(pid)
        self.step_seconds = 0.0  # As of the last update.
        self._is_new_step = False
        self._cpu_seconds = self._read_cpu_seconds()
        self._updated_at = time.monotonic()

    def start_step(self) -> None:
        """Begin a new step. It is timed from the next update, so it never pays for the last one."""
        self._is_new_step = True

    def update(self) -> float:
        """Bring `step_seconds` up to date, and return the seconds used since the last update.

        Call this several times a second, since sleep is seen only by sampling.
        """
        now = time.monotonic()
        cpu_seconds = self._read_cpu_seconds()
        elapsed = min(now - self._updated_at, MAX_SAMPLE_SECONDS)
        used = cpu_seconds - self._cpu_seconds
        if self._is_asleep(used, elapsed):
            used = max(used, elapsed)
        self._updated_at = now
        self._cpu_seconds = cpu_seconds

        if self._is_new_step:
            self._is_new_step = False
            self.step_seconds = 0.0
        else:
            self.step_seconds += used
        return used

    def _read_cpu_seconds(self) -> float:
        times = self.process.cpu_times()
        return times.user + times.system

    def _is_asleep(self, cpu_seconds: float, elapsed: float) -> bool:
        if sys.platform == "linux":
            return self.process.status() == psutil.STATUS_SLEEPING
        # Other systems report every live process as running.
        return cpu_seconds < IDLE_CPU_SHARE * elapsed


def kill_with_children(process: psutil.Process) -> None:
    """Kill a process and all its descendants. It is no error if any has ended already.

    psutil first makes sure that a pid has not passed to another process.
    """
    with suppress(psutil.Error):
        for member in [*process.children(recursive=True), process]:
            with suppress(psutil.Error):
                member.kill()
