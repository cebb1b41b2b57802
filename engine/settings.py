"""Settings are declared once, here; the form, the REST schema and the command's flags all come from them.

A settings class is flat. Its fields are bool, int, float, str, a Literal, a tuple of these, any of them or None,
or one of the stored inputs below.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from engine.errors import InputError

StoredKind = Literal["recording", "dataset", "grid", "detector", "generator", "localizer"]


@dataclass(frozen=True)
class Stored:
    """Marks an input that is a path on the command line and the id of a stored object on the web."""

    kind: StoredKind
    many: bool = False


# The files of one recording, or the one folder of a stored recording.
RecordingFiles = Annotated[tuple[Path, ...], Stored("recording")]
# Each is a .npy or .npz file, a sample set's folder, or a manifest.
Datasets = Annotated[tuple[Path, ...], Stored("dataset", many=True)]
# A built-in grid's name, or the files of one grid. Empty means no grid.
GridFiles = Annotated[tuple[str, ...], Stored("grid")]
# A trained model's folder.
DetectorFolder = Annotated[Path | None, Stored("detector")]
GeneratorFolder = Annotated[Path | None, Stored("generator")]
LocalizerFolder = Annotated[Path | None, Stored("localizer")]


def setting(default: Any, help: str, *, unit: str = "", advanced: bool = False, flag: str = "", **bounds: Any) -> Any:
    """Declare a field. A default of `...` makes it required.

    `flag` replaces the command-line flag made from the field's name; one without dashes makes it positional.
    """
    return Field(
        default, description=help, json_schema_extra={"unit": unit, "advanced": advanced, "flag": flag}, **bounds
    )


def hint(field: FieldInfo, name: Literal["unit", "advanced", "flag"]) -> Any:
    extra = field.json_schema_extra
    return extra.get(name) if isinstance(extra, dict) else None


def stored_input(field: FieldInfo) -> Stored | None:
    return next((item for item in field.metadata if isinstance(item, Stored)), None)


class Settings(BaseModel):
    # A command lists every job's settings and validates one, so validators are built when first used.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, protected_namespaces=(), defer_build=True
    )

    # A class with presets also declares a Literal field named `preset`. Values that are given win over the preset's.
    presets: ClassVar[Mapping[str, Mapping[str, Any]]] = {}

    @classmethod
    def preset_values(cls, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Those of the preset that `given` names, or else of the default one."""
        return cls.presets.get(str(given.get("preset", cls.model_fields["preset"].default)), {}) if cls.presets else {}

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, given: Any) -> Any:
        return {**cls.preset_values(given), **given} if isinstance(given, dict) else given

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate what a user gave, failing with one readable line."""
        try:
            return cls.model_validate(dict(given))
        except ValidationError as error:
            problems = [
                ": ".join(filter(None, [".".join(map(str, item["loc"])), item["msg"].removeprefix("Value error, ")]))
                for item in error.errors()
            ]
            raise InputError("; ".join(problems)) from None
