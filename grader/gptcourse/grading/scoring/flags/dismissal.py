"""Which flags a person has looked at, and taken off.

A marker does that by unflagging the submission in formgrader, which dismisses the flags that were
on show. The instructor does it under [checked] in course.toml, which dismisses all of them.
"""

from dataclasses import dataclass

from gptcourse.grading.config import Settings
from gptcourse.grading.ledger.records import Flag
from gptcourse.grading.scoring.history import History


@dataclass(frozen=True)
class Dismissals:
    """What has been dismissed on the attempt that counts. The defaults stand for nothing."""

    is_checked: bool = False
    texts: frozenset[str] = frozenset()  # In today's wording.

    def covers(self, flag: Flag) -> bool:
        """Return whether a flag has been taken off. One that needs a fix never is."""
        if flag.needs_a_fix:
            return False
        return self.is_checked or update_wording(flag.text) in self.texts


def find_dismissals(history: History, settings: Settings) -> Dismissals:
    """Return what has been dismissed. New work starts afresh, and unreadable work has nothing."""
    if not history.was_run:
        return Dismissals()
    looked_at = history.entries_on_current_work("looked")
    return Dismissals(
        is_checked=history.attempt.handle in settings.checked,
        texts=frozenset(update_wording(entry.text) for entry in looked_at),
    )


def update_wording(text: str) -> str:
    """Return a flag's text in today's wording, so that an old dismissal still matches its flag.

    Courses have stored texts in which a submission is called a hand-in.
    """
    return text.replace("hand-in", "submission")
