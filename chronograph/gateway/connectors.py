"""Connector files: the JSON that Kafka Connect takes, with `{{name}}` or `{{name|default}}` where a value goes."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from chronograph.model.errors import InvalidValue, NotFound

_BLANK = re.compile(r"\{\{(\w+)(?:\|([^{}]*))?\}\}")


class Connector(msgspec.Struct):
    name: str
    config: dict[str, str]


class _File(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    config: dict[str, str | bool | int | float]


def read_connectors(
    paths: Sequence[Path], values: Mapping[str, str], overrides: Mapping[str, str] | None = None
) -> list[Connector]:
    """Values go into the parsed strings, once, so none can add a setting or pose as another blank."""
    blanks: set[str] = set()
    connectors = [_fill(path, values, overrides or {}, blanks) for path in paths]
    if unused := values.keys() - blanks:
        raise InvalidValue(f"there is no blank {min(unused)!r}; the blanks are: {', '.join(sorted(blanks)) or 'none'}")
    names = [connector.name for connector in connectors]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InvalidValue(f"two files name their connector {repeated[0]!r}; rename one")
    return connectors


def _fill(path: Path, values: Mapping[str, str], overrides: Mapping[str, str], blanks: set[str]) -> Connector:
    missing: set[str] = set()

    def value(blank: re.Match[str]) -> str:
        name, default = blank.groups()
        blanks.add(name)
        if name not in values and default is None:
            missing.add(name)
        return values.get(name, default or "")

    file = _read(path)
    config = {
        key: _BLANK.sub(value, setting) if isinstance(setting, str) else msgspec.json.encode(setting).decode()
        for key, setting in file.config.items()
        if key not in overrides
    } | dict(overrides)
    name = overrides.get("name") or _BLANK.sub(value, file.name)
    if missing:
        raise InvalidValue(f"{path} needs values: {' '.join(f'--set {name}=...' for name in sorted(missing))}")
    if not config.get("connector.class"):
        raise InvalidValue(f"{path} lacks the setting connector.class")
    return Connector(name, config | {"name": name})


def _read(path: Path) -> _File:
    try:
        return msgspec.json.decode(path.read_bytes(), type=_File)
    except OSError as error:
        raise NotFound(f"cannot read {path}: {error.strerror}") from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        reason = "it is not UTF-8" if isinstance(error, UnicodeDecodeError) else error
        raise InvalidValue(f'{path} is no connector, which is {{"name": ..., "config": {{...}}}}: {reason}') from None
