"""Short runs of the course's models, each built from a given set of answers."""

from gptviz.demo.showcases import learning, models, serving
from gptviz.demo.showcases.common import Parts, Showcase, Shown

__all__ = ["ALL", "Parts", "Showcase", "Shown"]

ALL = [*models.ALL, *learning.ALL, *serving.ALL]
