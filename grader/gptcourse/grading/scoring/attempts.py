"""Which of a person's attempts at a chapter counts. The order of grading plays no part in it,
unless nothing else tells two apart, and then that is flagged.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile

from gptcourse.grading.common.times import to_utc
from gptcourse.grading.config import Settings, line_to_add
from gptcourse.grading.ledger.records import Attempt, Flag
from gptcourse.grading.scoring import credit


@dataclass
class Choice:
    attempt: Attempt
    copies: list[Attempt] = field(default_factory=list)  # Of the same work, itself among them.
    earlier: list[Attempt] = field(default_factory=list)  # The work that it has replaced.
    flags: list[Flag] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    fix: str = ""  # How to set an unreadable attempt aside.


def is_ignored(attempt: Attempt, settings: Settings) -> bool:
    downloads = attempt.downloads
    return attempt.handle in settings.ignored or (
        bool(downloads) and all(download in settings.ignored for download in downloads)
    )


def to_ignore(attempt_or_download: str) -> str:
    return line_to_add("ignore", attempt_or_download, '"why"')


def in_order(attempts: list[Attempt], settings: Settings) -> list[Attempt]:
    """Oldest first. Times and upload numbers order their own kinds, and files' times the rest."""

    def moment(attempt: Attempt) -> float:
        time = attempt.time
        return to_utc(time, settings.zone).timestamp() if time else attempt.modified

    def rank(a: Attempt) -> tuple[int, float, float, float, int, str]:
        return a.upload, moment(a), a.modified, a.saved, a.first_seen, a.file

    kinds = defaultdict(list)
    for attempt in attempts:
        kinds[_kind(attempt)].append(attempt)
    return list(heapq.merge(*(sorted(kinds[k], key=rank) for k in sorted(kinds)), key=moment))


def choose(attempts: list[Attempt], settings: Settings) -> Choice:
    """The newest work. A blank copy or an export displaces none; a broken notebook does."""
    ordered = in_order(attempts, settings)
    readable = [attempt for attempt in ordered if attempt.summary]
    worked = [a for a in readable if a.summary and not a.summary.is_blank] or readable
    if not worked:
        unreadable = max(reversed(ordered), key=lambda attempt: attempt.is_broken)
        fix = f"to count it as not handed in, {to_ignore(unreadable.handle)}"
        return Choice(unreadable, fix=fix)
    newest = worked[-1]
    for later in reversed(ordered[ordered.index(newest) :]):
        if later.is_broken and (later.time > newest.time or not came_together(later, newest)):
            note = f"an earlier attempt can be read: {newest.file}"
            fix = f"to grade the earlier one, {to_ignore(later.handle)}"
            return Choice(later, notes=[note], fix=fix)
    copies = list(takewhile(lambda attempt: attempt.work_id == newest.work_id, reversed(worked)))
    # Work is as old as its first copy, and the latest word on that copy holds.
    chosen = next(attempt for attempt in copies if _stamp(attempt) == _stamp(copies[-1]))
    earlier = worked[: -len(copies)]
    return Choice(chosen, copies, earlier, _doubts(chosen, newest, earlier, settings))


def came_together(one: Attempt, other: Attempt) -> bool:
    return bool(one.downloads.keys() & other.downloads.keys())


def outcome(attempt: Attempt, settings: Settings) -> tuple[object, object]:
    """What of an attempt decides its grade: the verdicts, and the answers for a person to mark."""
    verdicts = attempt.result.verdicts if attempt.result else {}
    reading = attempt.summary
    return (
        {
            n: (v.passed, v.points, credit.earned(v, 1, settings.credit))
            for n, v in verdicts.items()
        },
        reading and {name: reading.answer_ids.get(name) for name in reading.written_answers},
    )


def _kind(attempt: Attempt) -> str:
    return "numbered" if attempt.upload else "timed" if attempt.time else "undated"


def _stamp(attempt: Attempt) -> tuple[str, int]:
    return attempt.time, attempt.upload


def _doubts(
    chosen: Attempt, newest: Attempt, earlier: list[Attempt], settings: Settings
) -> list[Flag]:
    """Flags for other work that may as well be the newer."""

    def differs(other: Attempt) -> bool:
        return outcome(other, settings) != outcome(chosen, settings)

    fix = f"if that is the wrong one, {to_ignore(newest.handle)}"
    tied = [a for a in earlier if _stamp(a) == _stamp(newest) and a.work_id != newest.work_id]
    # Canvas numbers each file, but its download has only the files of one submission.
    numbered = [a for a in earlier if a.upload and newest.upload and a.work_id != newest.work_id]
    if rivals := {a.work_id: a for a in [*tied, *numbered] if came_together(a, newest)}:
        text = f"{len(rivals) + 1} different copies were handed in; {chosen.file} was graded"
        others = ", ".join(attempt.file for attempt in rivals.values())
        fix = f"compare it with {others}, and {fix}"
        holds = any(differs(a) for a in rivals.values())
        return [Flag(text, fix, holds, is_public=True)]
    for last in earlier[-1:]:
        is_tied = last in tied and (last.modified, last.saved) == (newest.modified, newest.saved)
        if differs(last) and last.downloads:
            if is_tied:
                text = f"{chosen.file} counts only for having been graded after {last.file}"
                return [Flag(text, fix, holds_grade=True)]
            if _kind(last) != _kind(newest):
                text = (
                    f"{chosen.file} was graded in place of {last.file}, but only its file's time "
                    "says that it is the newer"
                )
                return [Flag(text, fix, holds_grade=True)]
    return []
