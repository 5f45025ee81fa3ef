"""How much time another process has spent by its own doing, however busy the machine is."""

import sys
import time

import psutil

LONGEST_TICK = 0.5  # A longer gap between two readings is the machine's doing.
IDLE = 0.02


class ProcessClock:
    """Counts the time that a process computes or sleeps, and not the time that it queues."""

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self.seconds = self._cpu = 0.0
        self._read_at = time.monotonic()

    def read(self) -> float:
        """The seconds so far. Call it several times a second, since sleep is seen by sampling."""
        now, cpu = time.monotonic(), sum(self.process.cpu_times()[:2])
        tick, gained = min(now - self._read_at, LONGEST_TICK), cpu - self._cpu
        if sys.platform == "linux":
            is_asleep = self.process.status() == psutil.STATUS_SLEEPING
        else:  # There, every live process is said to be running.
            is_asleep = gained < IDLE * tick
        self.seconds += max(gained, tick * is_asleep)
        self._read_at, self._cpu = now, cpu
        return self.seconds
