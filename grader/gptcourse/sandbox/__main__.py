"""The warm parent: imports torch once, then forks a kernel for each folder named on stdin.

It never reads a job, so a kernel inherits nothing of the course or of other students.
Given a folder as an argument, it is that job's kernel itself, for hosts that cannot fork.
"""

import json
import os
import signal
import sys
from pathlib import Path

from gptcourse.sandbox import uncollected

with uncollected():
    from gptcourse.sandbox import kernel

requests, replies = sys.stdin, sys.stdout
shell = kernel.warm_shell()
if sys.argv[1:]:
    kernel.run(Path(sys.argv[1]), shell)

with uncollected():
    kernel.warm_up()
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for line in requests:
    if child := os.fork():
        print(child, file=replies, flush=True)
        continue
    try:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        kernel.run(Path(json.loads(line)), shell)
    finally:
        os._exit(1)
