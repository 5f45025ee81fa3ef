"""The warm parent: imports torch once, then forks a kernel for each folder named on stdin.

Asked with a kernel's pid instead, it replies with how that one ended.
It never reads a job, so a kernel inherits nothing of the course or of other students.
Given a folder as an argument, it is that job's kernel itself, for hosts that cannot fork.
"""

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from gptcourse.sandbox import without_garbage_collection

with without_garbage_collection():
    from gptcourse.sandbox.kernel import runner

requests, replies = sys.stdin, sys.stdout
shell = runner.warm_shell()
if sys.argv[1:]:
    runner.run(Path(sys.argv[1]), shell)

with without_garbage_collection():
    runner.warm_up()
endings: dict[int, int] = {}
for request in map(json.loads, requests):
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            endings[ended[0]] = ended[1]
    if isinstance(request, int):
        status = endings.pop(request) if request in endings else os.waitpid(request, 0)[1]
        print(os.waitstatus_to_exitcode(status), file=replies, flush=True)
        continue
    if child := os.fork():
        endings.pop(child, None)
        print(child, file=replies, flush=True)
        continue
    try:
        nowhere = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(nowhere, stream)
        runner.run(Path(request), shell)
    finally:
        os._exit(1)
