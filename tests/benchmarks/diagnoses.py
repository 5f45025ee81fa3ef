"""How the checker fares on answers that were written with no sight of it.

    python tests/benchmarks/diagnoses.py [--show] [--record] [FILE ...]

Whether a message names the true cause takes a reader: `--show` prints each beside its mistake.
Once you have read them, `--record` stores their causes for the tests to compare with.
"""

import argparse
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from answers.batches import Entry, entries, read_recorded_causes, write_recorded_causes
from gptcheck import Report, evaluate


@dataclass(frozen=True)
class Result:
    entry: Entry
    report: Report
    seconds: float


def check(entry):
    answer = entry.answer
    start = time.perf_counter()
    report = evaluate(entry.exercise, answer)
    return Result(entry, report, time.perf_counter() - start)


def show(entry, report):
    verdict = "right line" if entry.is_pointed_to(report) else "NOT THE LINE"
    print(f"\n## {entry} | {entry.note} | {entry.faulty_lines} {verdict} {report.causes}")
    print(report.message.partition("\n")[2] or "PASSES")


def summarise(title, results):
    def count(test):
        return len([result for result in results if test(result.entry, result.report)])

    seconds = [result.seconds for result in results]
    print(
        f"{len(results)} {title}: {count(lambda _, report: report.passed)} pass, "
        f"{count(lambda _, report: report.causes)} are told a cause, "
        f"{count(Entry.is_pointed_to)} a faulty line, "
        f"{count(Entry.is_pointed_to_first)} as the first line; "
        f"median {1000 * statistics.median(seconds):.0f} ms, worst {max(seconds):.1f} s"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--show", action="store_true")
    parser.add_argument("--record", action="store_true")
    options = parser.parse_args()
    wrong = []
    right = []
    for entry in entries(*options.files):
        result = check(entry)
        group = right if entry.is_right else wrong
        group.append(result)
        if options.show and not (entry.is_right and result.report.passed):
            show(entry, result.report)
    for title, results in [("wrong", wrong), ("right", right)]:
        if results:
            summarise(title, results)
    if options.record:
        causes = {result.entry.place: result.report.causes for result in wrong}
        write_recorded_causes(read_recorded_causes() | causes)


if __name__ == "__main__":
    main()
