"""What a corpus is made from. The same recipe gives the same specifications, labels and template wordings."""

from math import ceil

from pydantic import Field

from gridwright.files import Settings
from gridwright.tasks.opf.generation.drafting import Place
from gridwright.tasks.opf.samples import LEVELS, Level

MAX_SAMPLES = 50_000  # a corpus must stay within the size of file that we read
MAX_WORDINGS = 8


class Recipe(Settings):
    count: int = Field(ge=1, le=MAX_SAMPLES)
    seed: int
    levels: tuple[Level, ...] = Field(LEVELS, min_length=1)
    systems: tuple[str, ...] = ()  # by default the paper's, up to `max_buses`
    max_buses: int = Field(300, ge=5)
    wordings: int = Field(1, ge=1, le=MAX_WORDINGS)  # samples for each specification
    model: str | None = None  # writes the requests, if the templates should not

    @property
    def places(self) -> list[Place]:
        """The levels take turns, so the first few samples are a fair share of each."""
        turns = (divmod(number, len(self.levels)) for number in range(ceil(self.count / self.wordings)))
        return [Place(self.levels[level], number + 1) for number, level in turns]
