"""What `run_autograder` runs, given Gradescope's folder. It prints for the instructor alone."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gptcourse.sandbox import without_garbage_collection
from gptcourse.sandbox.isolation import unprivileged_user
from gptcourse.sandbox.launcher import LAUNCHER


def main(root: Path) -> None:
    began = time.monotonic()
    obstacle = unprivileged_user.find_obstacle()
    LAUNCHER.uses_unprivileged_user = not obstacle
    LAUNCHER.warm()
    with without_garbage_collection():
        from gptcourse.files import write_whole
        from gptcourse.grading.gradescope import grading, reporting

    with ThreadPoolExecutor(1) as executor:
        try:
            marked = grading.mark(root, executor)
        finally:
            LAUNCHER.stop()
    results = reporting.results(marked) | {"execution_time": round(time.monotonic() - began)}
    write_whole(root / "results" / "results.json", reporting.dumps(results))
    for line in reporting.for_the_instructor(marked, obstacle):
        print(line)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
