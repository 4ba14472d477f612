"""Settings as frozen dataclasses, whose fields the commands and the TOML file both read."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeVar

from .errors import InputError, suggest

S = TypeVar("S")
Presets = Mapping[str, Mapping[str, Any]]


def setting(default: Any, help: str, *, low: float | None = None, high: float | None = None) -> Any:
    """Declare a dataclass field with its help text and, for a number, its inclusive range."""
    return dataclasses.field(default=default, metadata={"help": help, "low": low, "high": high})


def setting_fields(kind: type) -> dict[str, dataclasses.Field[Any]]:
    """A dataclass's settings by name, with those of any dataclasses that it is made of."""
    found: dict[str, dataclasses.Field[Any]] = {}
    for field in dataclasses.fields(kind):
        found |= setting_fields(part) if (part := _part(field)) else {field.name: field}
    return found


def _part(field: dataclasses.Field[Any]) -> type | None:
    kind = field.default_factory
    return kind if isinstance(kind, type) and dataclasses.is_dataclass(kind) else None


def resolve(kind: type[S], presets: Presets, preset: str, given: Mapping[str, Any]) -> S:
    """Build settings from the defaults, then a preset, then `given`, in which None means unset."""
    if preset not in presets:
        raise InputError(f"There is no preset {preset!r}. {suggest(preset, presets)}")
    fields = setting_fields(kind)
    values = dict(presets[preset])
    for key, value in given.items():
        name = key.replace("-", "_").lower()
        if name not in fields:
            raise InputError(f"There is no setting {key!r}. {suggest(name, fields)}")
        if value is not None:
            values[name] = value
    return _build(kind, values)


def _build(kind: type[S], values: Mapping[str, Any]) -> S:
    from pydantic import TypeAdapter, ValidationError

    fields = {field.name: field for field in dataclasses.fields(kind)}  # type: ignore[arg-type]
    own = {name: values[name] for name in fields if name in values}
    own |= {name: _build(part, values) for name, field in fields.items() if (part := _part(field))}
    try:
        settings = TypeAdapter(kind).validate_python(own)
    except ValidationError as error:
        fault = error.errors()[0]
        if not fault["loc"]:  # raised by the dataclass's own __post_init__
            raise InputError(fault["msg"].removeprefix("Value error, ")) from None
        raise InputError(
            f"Setting {fault['loc'][0]} is {fault['input']!r}. {fault['msg']}."
        ) from None
    for name, field in fields.items():
        _check_range(name, getattr(settings, name), field.metadata)
    return settings


def _check_range(name: str, value: Any, limits: Mapping[str, Any]) -> None:
    low, high = limits.get("low"), limits.get("high")
    if value is None:
        return
    # Written with `not`, so that NaN fails too.
    if low is not None and not value >= low:
        raise InputError(f"Setting {name} is {value}; it must be at least {low}.")
    if high is not None and not value <= high:
        raise InputError(f"Setting {name} is {value}; it must be at most {high}.")
