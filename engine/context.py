"""What running work is given besides its settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from engine.settings import Settings, setting

Device = Literal["auto", "cpu", "cuda"]
MAX_SEED = 2**31 - 1


class RunOptions(Settings):
    """What a user may choose for a run of any kind."""

    seed: int = setting(0, "The same seed gives the same result on the CPU", ge=0, le=MAX_SEED)
    device: Device = setting("auto", "Where networks run; auto takes a GPU when there is one")


def _ignore(*_: object) -> None:
    pass


@dataclass(frozen=True)
class Context:
    # Where results go. Work that writes nothing may run without one.
    folder: Path = Path()
    # Shared by a run's attempts, so that training resumes after a lost worker.
    checkpoints: Path | None = None
    seed: int = 0
    device: Device = "auto"
    # Called with the fraction done and a few words on the present step.
    progress: Callable[[float, str], None] = _ignore
    # Called with a step and the figures measured at it.
    metrics: Callable[[int, dict[str, float]], None] = _ignore

    def stage(self, start: float, end: float) -> Self:
        """The context for a part of the work, whose own progress from 0 to 1 covers `start` to `end`."""
        return replace(self, progress=lambda done, words: self.progress(start + done * (end - start), words))
