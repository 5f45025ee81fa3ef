"""How answers that were written with no sight of the checker fare.

    python tests/benchmarks/diagnoses.py [--show] [FILE ...]

Whether a message tells the true cause takes a reader: `--show` prints each beside its mistake.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from answers.batches import entries
from gptcheck import evaluate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--show", action="store_true")
    options = parser.parse_args()
    results = []
    for entry in entries(*options.files):
        answer, start = entry.answer, time.perf_counter()
        report = evaluate(entry.exercise, answer)
        results.append((entry, report, time.perf_counter() - start))
        if options.show and not (entry.is_right and report.passed):
            lines = "right line" if entry.is_pointed_to(report) else "NOT THE LINE"
            print(f"\n## {entry} | {entry.note} | {entry.faulty_lines} {lines} {report.causes}")
            print(report.message.partition("\n")[2] or "PASSES")
    for title, is_right in [("wrong", False), ("right", True)]:
        own = [each for each in results if each[0].is_right == is_right]
        seconds = [each[2] for each in own]
        print(
            f"{len(own)} {title}: {sum(report.passed for _, report, _ in own)} pass, "
            f"{sum(bool(report.causes) for _, report, _ in own)} are told a cause, "
            f"{sum(entry.is_pointed_to(report) for entry, report, _ in own)} a faulty line; "
            f"median {1000 * statistics.median(seconds):.0f} ms, worst {max(seconds):.1f} s"
        )


if __name__ == "__main__":
    main()
