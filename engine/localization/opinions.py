"""What each method says about an oscillation's source, in one form."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from engine.errors import InputError
from engine.localization.results import Setting, Side
from engine.signals.powers import SOLE_BRANCH


class Place(NamedTuple):
    """The plant at a bus or, with `beyond`, whatever lies behind that line from it."""

    bus: str
    beyond: str | None = None

    def __str__(self) -> str:
        bus = f"bus {self.bus}" if self.bus[0].isdigit() else self.bus
        if self.beyond == SOLE_BRANCH:
            return f"the grid beyond {bus}"
        return f"beyond {self.beyond} from {bus}" if self.beyond else bus


@dataclass(frozen=True)
class Opinion:
    says: str
    scores: dict[Place, float]
    # The sources that it holds to act at once, the main one first.
    active: tuple[Place, ...] = ()
    kinds: dict[Place, str] = field(default_factory=dict)
    sides: dict[Place, Side] = field(default_factory=dict)
    # Where every meter is at a plant: whether one of them is the source.
    origin: Literal["plant", "grid"] | None = None
    # The probability that no place in `scores` is a source.
    nowhere: float = 0.0
    # By method: how often it put a true source first when this one was tested.
    accuracies: dict[str, float] = field(default_factory=dict)


class Unusable(InputError):
    """A method lacks something that the user can set."""

    def __init__(self, message: str, setting: Setting) -> None:
        super().__init__(message)
        self.setting = setting
