"""What a mark that a person gave by hand counts for."""

from gptcourse.grading.ledger.records import Entry

DECIMALS = 6  # A scaled mark is rounded to this many, which hides floating-point noise.


def scale_mark(mark: Entry, points: float) -> float | None:
    """Return what a mark is worth on a question that has `points` today.

    A mark keeps its share of the points: 1 of 2 becomes 2.5 of 5. One that is below 0, or above
    the points that it was given out of, is brought into that range. The result is None if the
    mark has been cleared, or if it was given out of 0 and so says nothing about a share.
    """
    if mark.value is None:
        return None
    if not mark.points:
        return None if points else 0.0
    if counts_as_given(mark, points):
        return mark.value
    share = min(max(mark.value / mark.points, 0), 1)
    return round(share * points, DECIMALS)


def counts_as_given(mark: Entry, points: float) -> bool:
    """Return whether a mark was given out of these very points, and lies within them."""
    return mark.value is not None and mark.points == points and 0 <= mark.value <= points
