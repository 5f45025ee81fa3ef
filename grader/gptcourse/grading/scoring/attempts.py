"""Which of a person's attempts at a chapter counts.

The newest work counts. The order in which the instructor graded the downloads plays no part, unless
nothing else tells two attempts apart, and then the grade is flagged.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import tzinfo

from gptcourse.grading.common.times import to_utc
from gptcourse.grading.config import Settings, line_to_add
from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.scoring import credit


@dataclass(frozen=True)
class Choice:
    """The attempt that counts, and how it stands among the person's others."""

    attempt: Attempt
    # The attempts that hold the same work, itself among them. Newest first.
    copies: list[Attempt] = field(default_factory=list)
    earlier: list[Attempt] = field(default_factory=list)  # The work it replaced. Oldest first.
    flags: list[Flag] = field(default_factory=list)  # If another attempt may be the newer.
    # These two are for an attempt that is unreadable.
    notes: list[str] = field(default_factory=list)
    fix: str = ""  # How to set it aside.


def choose_attempt(attempts: list[Attempt], settings: Settings) -> Choice:
    """Return the attempt that counts, out of one person's attempts at one chapter.

    That is the newest readable work. A later blank copy does not replace it, and nor does a later
    file that is no notebook, such as a PDF. A later broken notebook does, since it probably holds
    newer work: the instructor has to ask for it again, or set it aside.
    """
    ordered = _sort_oldest_first(attempts, settings.zone)
    readable = [attempt for attempt in ordered if attempt.summary]
    if not readable:
        return _choose_among_unreadable(ordered)

    worked = [attempt for attempt in readable if has_work(attempt)]
    candidates = worked or readable
    newest = candidates[-1]
    if broken := _find_later_broken_notebook(ordered, newest):
        return Choice(
            broken,
            notes=[f"an earlier attempt can be read: {newest.file}"],
            fix=f"to grade the earlier one, {how_to_ignore(broken.handle)}",
        )

    earlier = list(candidates)
    copies = []
    while earlier and earlier[-1].work_id == newest.work_id:
        copies.append(earlier.pop())
    # Work is as old as its first copy, so handing it in again cannot make it late. If that copy
    # came in several downloads, the newest has the LMS's latest word on it.
    first_copy = copies[-1]
    chosen = next(copy for copy in copies if _have_same_stamp(copy, first_copy))
    return Choice(chosen, copies, earlier, _flag_unclear_order(chosen, newest, earlier, settings))


def is_ignored(attempt: Attempt, settings: Settings) -> bool:
    """Return whether [ignore] in course.toml lists an attempt, or every download that held it."""
    if attempt.handle in settings.ignore:
        return True
    if not attempt.downloads:
        return False
    return all(download in settings.ignore for download in attempt.downloads)


def how_to_ignore(attempt_or_download: str) -> str:
    """Return the instruction for setting aside the attempt or the download that has this id."""
    return line_to_add("ignore", attempt_or_download, '"why"')


def has_work(attempt: Attempt) -> bool:
    """Return whether an attempt is readable, and is not a blank copy of its chapter."""
    return attempt.summary is not None and not attempt.summary.is_blank


def came_together(one: Attempt, other: Attempt) -> bool:
    """Return whether any download held both attempts."""
    return not one.downloads.keys().isdisjoint(other.downloads)


def have_same_outcome(one: Attempt, other: Attempt, settings: Settings) -> bool:
    """Return whether two attempts score alike on each test, and have the same written answers."""
    scores_alike = _test_outcomes(one, settings) == _test_outcomes(other, settings)
    return scores_alike and _written_answer_ids(one) == _written_answer_ids(other)


def _test_outcomes(
    attempt: Attempt, settings: Settings
) -> dict[str, tuple[bool, float | None, float]]:
    """Return, for each test: whether it passed, any score of its own, and the share earned."""
    if attempt.result is None:
        return {}
    return {
        test: (verdict.passed, verdict.points, credit.earned(verdict, 1, settings.credit))
        for test, verdict in attempt.result.verdicts.items()
    }


def _written_answer_ids(attempt: Attempt) -> dict[str, str | None] | None:
    summary = attempt.summary
    if summary is None:
        return None
    return {name: summary.answer_ids.get(name) for name in summary.written_answers}


def _sort_oldest_first(attempts: list[Attempt], zone: tzinfo) -> list[Attempt]:
    """Return the attempts in the order in which they were handed in, as far as that is known.

    An upload number can only be compared with another upload number. So the attempts of each kind
    are sorted among themselves, and the kinds are then interleaved by time.
    """

    def best_known_time(attempt: Attempt) -> float:
        if attempt.time:
            return to_utc(attempt.time, zone).timestamp()
        return attempt.modified

    def most_reliable_evidence_first(attempt: Attempt) -> tuple[int, float, float, float, int, str]:
        return (
            attempt.upload,
            best_known_time(attempt),
            attempt.modified,
            attempt.saved,
            attempt.first_seen,
            attempt.file,
        )

    by_kind = defaultdict(list)
    for attempt in attempts:
        by_kind[_kind_of_stamp(attempt)].append(attempt)
    runs = [sorted(by_kind[kind], key=most_reliable_evidence_first) for kind in sorted(by_kind)]
    return list(heapq.merge(*runs, key=best_known_time))


def _kind_of_stamp(attempt: Attempt) -> str:
    """Return how the LMS has stamped an attempt: with an upload number, a time, or neither."""
    if attempt.upload:
        return "numbered"
    if attempt.time:
        return "timed"
    return "undated"


def _have_same_stamp(one: Attempt, other: Attempt) -> bool:
    return one.time == other.time and one.upload == other.upload


def _choose_among_unreadable(ordered: list[Attempt]) -> Choice:
    """Choose the newest broken notebook, or with none, the newest file of any kind."""
    broken = [attempt for attempt in ordered if attempt.is_broken]
    attempt = (broken or ordered)[-1]
    return Choice(attempt, fix=f"to count it as not handed in, {how_to_ignore(attempt.handle)}")


def _find_later_broken_notebook(ordered: list[Attempt], newest: Attempt) -> Attempt | None:
    """Return the last broken notebook that was handed in after the newest readable work.

    One that came in the same download, with no later time, is part of the same submission.
    """
    later_attempts = ordered[ordered.index(newest) + 1 :]
    for later in reversed(later_attempts):
        if later.is_broken and (later.time > newest.time or not came_together(later, newest)):
            return later
    return None


def _flag_unclear_order(
    chosen: Attempt, newest: Attempt, earlier: list[Attempt], settings: Settings
) -> list[Flag]:
    """Return a flag if work that was taken to be earlier may just as well be the newest."""
    fix = f"if that is the wrong one, {how_to_ignore(newest.handle)}"
    if rivals := _find_rivals(newest, earlier):
        files = ", ".join(rival.file for rival in rivals)
        flag = Flag(
            f"{len(rivals) + 1} different copies were handed in; {chosen.file} was graded",
            f"compare it with {files}, and {fix}",
            holds_grade=not all(have_same_outcome(rival, chosen, settings) for rival in rivals),
            is_public=True,
        )
        return [flag]

    if not earlier:
        return []
    previous = earlier[-1]
    # An attempt with no download was stored by an earlier release, and so is known to be older.
    if not previous.downloads or have_same_outcome(previous, chosen, settings):
        return []
    has_same_file_times = previous.modified == newest.modified and previous.saved == newest.saved
    if _have_same_stamp(previous, newest) and has_same_file_times:
        text = f"{chosen.file} counts only for having been graded after {previous.file}"
        return [Flag(text, fix, holds_grade=True)]
    if _kind_of_stamp(previous) != _kind_of_stamp(newest):
        text = (
            f"{chosen.file} was graded in place of {previous.file}, but only its file's time "
            "says that it is the newer"
        )
        return [Flag(text, fix, holds_grade=True)]
    return []


def _find_rivals(newest: Attempt, earlier: list[Attempt]) -> list[Attempt]:
    """Return one attempt for each different piece of work in the same submission as `newest`."""
    others = [
        attempt
        for attempt in earlier
        if attempt.work_id != newest.work_id and came_together(attempt, newest)
    ]
    rivals = [attempt for attempt in others if _have_same_stamp(attempt, newest)]
    if newest.upload:
        # Canvas gives each file its own number, but a download has the files of one submission.
        rivals += [attempt for attempt in others if attempt.upload]
    by_work = {attempt.work_id: attempt for attempt in rivals}
    return list(by_work.values())
