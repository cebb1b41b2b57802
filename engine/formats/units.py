"""Units as people spell them, and which of them a quantity can have."""

import re
import tomllib
from pathlib import Path

from engine.errors import InputError
from engine.recording import Quantity

KNOWLEDGE = tomllib.loads(Path(__file__).with_name("conventions.toml").read_text("utf-8"))
UNITS = {word: unit for units in KNOWLEDGE["units"].values() for unit, words in units.items() for word in words.split()}
QUANTITY_BY_UNIT = {unit: Quantity(quantity) for quantity, units in KNOWLEDGE["units"].items() for unit in units}
ANGLE_UNITS = ("deg", "rad")
# A quantity that is not listed takes any text as its unit.
UNITS_OF: dict[Quantity, tuple[str, ...]] = {
    **{Quantity(name): (*units, "pu") for name, units in KNOWLEDGE["units"].items() if name != "other"},
    **dict.fromkeys((Quantity.VOLTAGE_ANGLE, Quantity.CURRENT_ANGLE, Quantity.ROTOR_ANGLE), ANGLE_UNITS),
    Quantity.SPEED: ("rpm", "rad/s", "Hz", "pu"),
    Quantity.WAVEFORM: ("V", "kV", "A", "kA", "pu"),
}
_BETWEEN = {
    "LL": re.compile(r"(?i)l[- ]?l|p[- ]?p|(line|ph(ase)?)[- ](to[- ])?(line|ph(ase)?)"),
    "LN": re.compile(r"(?i)[lp][- ]?[nge]|(line|ph(ase)?)[- ](to[- ])?(n|neutral|g|gnd|ground|e|earth)"),
}
_QUALIFIED = re.compile(r"(?i)(k?v(?:olts?)?|k?a(?:mps?)?|pu|p\.u\.)[ _,(]*(?:rms)?[ _,(]*(.*?)[ _,)]*(?:rms)?\)?")
_AT_THE_END = re.compile(
    r"\s*[(\[{]\s*([^()\[\]{}]*?)\s*[)\]}]\s*$| in (\S+)$|[_ /.]([^_ /.]{2,}|p\.u\.)$|[_ /]([VAs])$"
)


def between_of(text: str) -> str | None:
    """Reads `L-L`, `phase to ground` and their like as "LL" or "LN"."""
    return next((between for between, spelling in _BETWEEN.items() if spelling.fullmatch(text.strip())), None)


def read_unit(text: str) -> tuple[str, str]:
    """The unit in its usual spelling if it is known, and "LL" or "LN" if it says between what a voltage is measured."""
    text = text.strip()
    text = text[1:-1].strip() if re.fullmatch(r"[(\[{].*[)\]}]", text) else text
    if text in ("mW", "MHz"):
        return text, ""
    if unit := UNITS.get(text.lower().replace(" ", "").replace("perunit", "pu")):
        return unit, ""
    if (match := _QUALIFIED.fullmatch(text)) and (not match[2] or between_of(match[2])):
        return UNITS[match[1].lower()], between_of(match[2]) or ""
    return "" if text.lower() in ("-", "none") else text, ""


def tidy_unit(text: str) -> str:
    return read_unit(text)[0]


def split_unit(name: str) -> tuple[str, str]:
    """Takes a known unit, as it is spelled, off `P (MW)`, `V [kV L-L]`, `Q in Mvar` or `time_ms`."""
    match = _AT_THE_END.search(name)
    if not match:
        return name, ""
    # After a mere separator, V and A are as likely a voltage and a phase, and `Vrms` or `Vll` a voltage.
    bare = (match[3] or match[4] or "").lower()
    spelled = match[1] or match[2] or (match[3] or match[4] if bare in UNITS and bare not in ("a", "v") else "")
    return (name[: match.start()], spelled) if spelled and tidy_unit(spelled) in QUANTITY_BY_UNIT else (name, "")


def check_unit(unit: str, quantity: Quantity, channel: str) -> None:
    """Refuses a unit that would leave the channel out of every sum without a word."""
    if unit and unit not in (valid := UNITS_OF.get(quantity, (unit,))):
        more = "; add LL for line to line, or LN for phase to ground" * (quantity == Quantity.VOLTAGE)
        words = quantity.replace("_", " ")
        raise InputError(f"{channel}: {unit!r} is no unit of {words}; use {', '.join(valid)}{more}")
