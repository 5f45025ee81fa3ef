"""How long checks take: `python tests/benchmarks/checks.py`, from an installed checkout."""

import statistics
import sys
import time
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from answers.batches import FOLDER, entries  # noqa: E402
from answers.registry import RIGHT, WRONG, Answer, load_all  # noqa: E402
from gptcheck import evaluate  # noqa: E402
from gptcheck.judging.settings import standard_torch  # noqa: E402
from gptcheck.judging.trials import prepare  # noqa: E402
from gptcheck.topics import EXERCISES  # noqa: E402


def milliseconds(action):
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def reference_alone(name):
    with standard_torch(0):
        prepare(EXERCISES[name])


def newest_batch():
    """Return its wrong answers, which are mostly not in the catalogue and take the whole search."""
    batch = entries(max(FOLDER.glob("*.txt"), key=batch_number))
    wrong = [entry for entry in batch if not entry.is_right]
    return [Answer(entry.exercise, entry.answer, entry.note) for entry in wrong]


def batch_number(path):
    """Return the number in a batch's file name: "b10-new.txt" -> 10."""
    return int(path.stem.removeprefix("b").partition("-")[0])


def main():
    load_all()
    for name in EXERCISES:  # torch imports some of its parts only when they are first used.
        reference_alone(name)
    peer = {name: milliseconds(partial(reference_alone, name)) for name in EXERCISES}
    print("answers | median ms | slowest ms | median ratio to the reference alone | slowest")
    for label, group in [("right", RIGHT), ("wrong", WRONG), ("fresh", newest_batch())]:
        times = {}
        for answer in group:
            times[answer] = milliseconds(partial(evaluate, answer.exercise, answer.value))
        slowest = max(times, key=times.get)
        median = statistics.median(times.values())
        ratio = statistics.median(times[answer] / peer[answer.exercise] for answer in group)
        row = [f"{len(group)} {label}", f"{median:.0f}", f"{times[slowest]:.0f}", f"{ratio:.1f}"]
        print(*row, slowest, sep=" | ")


if __name__ == "__main__":
    main()
