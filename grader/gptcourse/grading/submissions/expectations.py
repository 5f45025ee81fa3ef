"""What the course tells `read_download` about itself."""

from collections.abc import Collection
from dataclasses import dataclass, field

from gptcourse.grading.config import Assignment, Settings
from gptcourse.notebook.master import Master


@dataclass(frozen=True)
class Expectations:
    """What the course expects of a download. The defaults are those of a new course."""

    masters: dict[str, Master] = field(default_factory=dict)  # Its own editions, by chapter.
    others: list[Master] = field(default_factory=list)  # The instructor's own nbgrader assignments.
    assignment: Assignment | None = None  # The one that --assignment names.
    handed_out: Collection[str] = ()  # The chapters that have been released.
    has_released: bool = False  # Whether the instructor uses `release` at all.
    # A class's download is refused if it holds nothing of `assignment`. One student's is not.
    is_a_class: bool = True
    settings: Settings = field(default_factory=Settings)
