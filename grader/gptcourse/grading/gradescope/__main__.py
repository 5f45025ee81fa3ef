"""The program that `run_autograder` starts. Its argument is Gradescope's folder, /autograder.

It writes results/results.json, which the student sees. What it prints is for the instructor alone.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gptcourse.sandbox import without_garbage_collection
from gptcourse.sandbox.isolation import unprivileged_user
from gptcourse.sandbox.launcher import LAUNCHER


def main(root: Path) -> None:
    """Grade the submission under `root`, and write its results there."""
    start_time = time.monotonic()
    obstacle = unprivileged_user.find_obstacle()
    LAUNCHER.uses_unprivileged_user = not obstacle
    LAUNCHER.warm()
    # These are imported only here, so that they load while the kernels' parent is loading too.
    with without_garbage_collection():
        from gptcourse.files import write_whole
        from gptcourse.grading.gradescope import grading, reporting

    with ThreadPoolExecutor(1) as executor:
        try:
            graded = grading.grade_submission(root, executor)
        finally:
            LAUNCHER.stop()

    results = reporting.make_results(graded)
    results["execution_time"] = round(time.monotonic() - start_time)
    write_whole(root / "results" / "results.json", reporting.encode_results(results))
    for line in reporting.list_private_notes(graded, obstacle):
        print(line)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
