"""What lateness costs. A new rule for the penalty, such as a ceiling, goes here.

Its settings are the table [late] of course.toml: see the class `Late` in config/settings.py.
lateness.py has already decided whether the work is late and by how many days, allowing for
extensions and the grace period.
"""

from gptcourse.grading.config import Settings
from gptcourse.grading.scoring.grade import Lateness


def compute_share_lost(lateness: Lateness, settings: Settings) -> float | None:
    """Return the share of its points that a submission loses, from 0 to 1.

    It is None while that cannot be known, and the grade then has no total.
    """
    if not lateness.is_settled:
        return None
    if not has_late_penalty(settings):
        return 0
    days_late = lateness.days or 0
    return min(1, days_late * settings.late.share_per_day)


def has_late_penalty(settings: Settings) -> bool:
    """Return whether lateness can cost anything. Only then does a doubt about it hold a grade."""
    return settings.late.share_per_day > 0
