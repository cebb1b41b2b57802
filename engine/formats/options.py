"""What a user can say about a file that the file does not say itself."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import field_validator
from typing_extensions import TypedDict

from engine.errors import InputError
from engine.formats import channel_map
from engine.formats.limits import MAX_CHANNELS
from engine.recording import Channel
from engine.settings import Settings, setting
from engine.text import FileText

TimeUnit = Literal["s", "ms", "us", "ns", "min", "h", "days"]
PREVIEW_ROWS, PREVIEW_COLUMNS, PREVIEW_CHARACTERS = 12, 12, 40
MAX_MAP_CHARACTERS = 2_000_000
# Each option that corrects channels, and its column in a channel map.
CHANNEL_OPTIONS = dict(
    zip(
        ("quantities", "units", "buses", "branches", "phases", "voltages", "directions"),
        channel_map.COLUMNS,
        strict=True,
    )
)


def _answer(help: str, default: Any = None, **more: Any) -> Any:
    return setting(default, help, advanced=True, **more)


def _assignments(what: str) -> Any:
    return _answer(f"{what}, each as CHANNEL=VALUE. A * in the name matches any text.", (), max_length=MAX_CHANNELS)


class ReadOptions(Settings):
    rate_hz: float | None = _answer(
        "Sample rate. It replaces the file's own times.", unit="Hz", flag="--rate", ge=1e-5, le=1e9
    )
    time_column: str | None = _answer("Name of the column that holds the time.", max_length=500)
    time_unit: TimeUnit | None = _answer("Unit of a time column that holds numbers.")
    date_order: Literal["day-first", "month-first"] | None = _answer("How to read a date such as 01/02/2024.")
    decimal: Literal["point", "comma"] | None = _answer("The decimal mark.")
    variable: str | None = _answer("The variable or worksheet to read.", max_length=500)
    member: str | None = _answer("The recording to read, where the files hold several.", max_length=1000)
    join: Literal["together", "apart"] | None = _answer(
        "Make all the files one recording, or each its own. Otherwise those that follow one another are joined."
    )
    base_mva: float | None = _answer("Base of per-unit values; 100 unless given.", unit="MVA", gt=0, le=1e6)
    start_time: str | None = _answer("Clock time at zero seconds, such as 2024-01-31 14:05:00.", max_length=40)
    time_zone: str = _answer("Zone of clock times that name none, such as Europe/Paris.", "UTC", max_length=64)
    quantities: tuple[str, ...] = _assignments("What channels measure")
    units: tuple[str, ...] = _assignments("Channels' units")
    buses: tuple[str, ...] = _assignments("The buses at which channels are measured")
    branches: tuple[str, ...] = _assignments("The branches that channels meter")
    phases: tuple[str, ...] = _assignments("Channels' phases or sequences")
    voltages: tuple[str, ...] = _assignments("Whether voltages are line to line (LL) or phase to ground (LN)")
    directions: tuple[str, ...] = _assignments("Whether currents and powers count as leaving or entering their bus")
    channel_map: Annotated[str | None, FileText()] = _answer(
        "A CSV table of all these, with a row for each channel.",
        max_length=MAX_MAP_CHARACTERS,
    )

    @field_validator("start_time")
    @classmethod
    def _is_iso(cls, text: str | None) -> str | None:
        return text and datetime.fromisoformat(text).isoformat()

    @field_validator("time_zone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"no time zone is called {name!r}") from None

    @field_validator("channel_map")
    @classmethod
    def _is_map(cls, text: str | None) -> str | None:
        return text if text and channel_map.read_map(text) else None

    @field_validator(*CHANNEL_OPTIONS)
    @classmethod
    def _are_assignments(cls, given: tuple[str, ...], about: Any) -> tuple[str, ...]:
        for text in given:
            name, _, value = text.rpartition("=")
            if not name:
                raise ValueError(f"{text!r} is not of the form CHANNEL=VALUE")
            channel_map.facts_of(CHANNEL_OPTIONS[about.field_name], value)
        return given

    @property
    def has_corrections(self) -> bool:
        return any((self.base_mva, self.start_time, self.channel_map, *self.assignments.values()))

    def zoned(self, moment: datetime) -> datetime:
        return moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(self.time_zone))

    @property
    def assignments(self) -> dict[str, tuple[str, ...]]:
        """By the column of the channel map that they correct."""
        return {column: getattr(self, option) for option, column in CHANNEL_OPTIONS.items()}

    def corrected(self, channels: Sequence[Channel]) -> tuple[Channel, ...]:
        """The channels, with what the user set on them."""
        return channel_map.applied(channels, self.channel_map or "", self.assignments)


class Question(TypedDict):
    """What to ask the user: `option` is the reading setting that answers it."""

    option: str
    message: str
    choices: list[str]
    preview: list[list[str]]


class Ambiguous(InputError):
    """The file can be read in more than one way, and one of the `ReadOptions` settles which."""

    def __init__(
        self, cause: str, option: str, choices: Iterable[str] = (), preview: Sequence[Sequence[object]] = ()
    ) -> None:
        super().__init__(cause)
        self.option, self.choices, self.preview = option, list(choices), preview

    def __str__(self) -> str:
        flag = "--rate" if self.option == "rate_hz" else f"--{self.option.replace('_', '-')}"
        shown = [*self.choices[:8], "..."] if len(self.choices) > 8 else self.choices
        return f"{self.args[0]}; set {self.option} ({flag})" + (f" to one of: {', '.join(shown)}" if shown else "")

    @property
    def question(self) -> Question:
        preview = [
            [str(cell)[:PREVIEW_CHARACTERS] for cell in row[:PREVIEW_COLUMNS]] for row in self.preview[:PREVIEW_ROWS]
        ]
        return {"option": self.option, "message": self.args[0], "choices": self.choices, "preview": preview}


def choose(found: Sequence[str], answer: str | None, option: str, things: str) -> str:
    """The one thing found, or the one that the user's answer names."""
    if answer in found:
        return str(answer)
    if len(found) == 1 and answer is None:
        return found[0]
    cause = f"it holds several {things}" if answer is None else f"none of its {things} is called {answer!r}"
    raise Ambiguous(cause, option, found, [[name] for name in found])


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Puts a file's name before any complaint that does not carry one yet."""
    try:
        yield
    except InputError as error:
        if not getattr(error, "names_file", False):
            error.args = (" ".join(f"{name}: {error.args[0]}".split()),)
            vars(error)["names_file"] = True
        raise
