"""A clock for time limits, which measures another process fairly on a busy machine."""

import sys
import time

import psutil

# A longer gap between two readings means that the machine stalled, so no more than this counts.
MAX_INTERVAL_SECONDS = 0.5
# A process that gets less than this share of a core is taken to be asleep.
IDLE_CPU_SHARE = 0.02


class ProcessClock:
    """Counts the time that a process computes or sleeps, but not the time that it waits for a core.

    Wall time would punish a student for a busy machine, and CPU time would never stop a `sleep`.
    """

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self.seconds = 0.0
        self._last_cpu_seconds = 0.0
        self._last_read_at = time.monotonic()

    def read(self) -> float:
        """Return the seconds so far. Call it several times a second: sleep is seen by sampling."""
        now = time.monotonic()
        cpu_times = self.process.cpu_times()
        cpu_seconds = cpu_times.user + cpu_times.system
        interval = min(now - self._last_read_at, MAX_INTERVAL_SECONDS)
        cpu_used = cpu_seconds - self._last_cpu_seconds
        if self._is_asleep(cpu_used, interval):
            self.seconds += max(cpu_used, interval)
        else:
            self.seconds += max(cpu_used, 0)
        self._last_read_at = now
        self._last_cpu_seconds = cpu_seconds
        return self.seconds

    def _is_asleep(self, cpu_used: float, interval: float) -> bool:
        if sys.platform == "linux":
            return self.process.status() == psutil.STATUS_SLEEPING
        # Other systems report every live process as running.
        return cpu_used < IDLE_CPU_SHARE * interval
