"""How a user says which of a grid's buses and branches the meters stand at."""

from typing import Annotated

from pydantic import Field

from engine.formats.limits import MAX_CHANNELS
from engine.settings import Settings, setting


class MatchSettings(Settings):
    matches: tuple[Annotated[str, Field(pattern="^.+=")], ...] = setting(
        (),
        "The grid's bus or branch for a meter's, each as METER=NAME; METER= leaves a meter out.",
        advanced=True,
        max_length=MAX_CHANNELS,
    )

    @property
    def names_by_meter(self) -> dict[str, str]:
        return {meter: name for meter, _, name in (match.rpartition("=") for match in self.matches)}
