"""The view of one kind: a typed column for each field of its states.

No value is lost or rounded. A declared type is only a wish, since code changes, vertices `become` other behaviours and
Python's integers have no bound. So the states are surveyed, and each column gets the narrowest type that holds both
what is declared and all that is there; JSON holds anything.
"""

from collections.abc import Iterable, Mapping, Sequence
from enum import IntFlag, auto
from typing import Final, NamedTuple

import msgspec

from chronograph.history.database import Cursor, identifier, literal
from chronograph.history.schema import FORMATS, Declared
from chronograph.wire.patches import pointer

FOUND_COLUMNS_MAX: Final = 256
"""Of the fields that are not declared, the most common so many get columns. If there are more, so does the state."""


class Seen(IntFlag):
    """The sorts of value in a field. Null is none of them."""

    BOOLEAN = auto()
    TEXT = auto()
    FLOAT = auto()
    INT_53 = auto()
    INT_64 = auto()
    INT_128 = auto()
    OTHER = auto()


_SCALARS = {  # Narrowest first: each type, the sort that declaring it stands for, and all the sorts that it holds.
    "BOOLEAN": (Seen.BOOLEAN, Seen.BOOLEAN),
    "VARCHAR": (Seen.TEXT, Seen.TEXT),
    "BIGINT": (Seen.INT_53, Seen.INT_53 | Seen.INT_64),
    "HUGEINT": (Seen.INT_128, Seen.INT_53 | Seen.INT_64 | Seen.INT_128),
    "DOUBLE": (Seen.FLOAT, Seen.INT_53 | Seen.FLOAT),
}

_SORT = f"""
    case
        when value = 'null' then 0
        when value in ('true', 'false') then {Seen.BOOLEAN:d}
        when starts_with(value, '"') then {Seen.TEXT:d}
        when starts_with(value, '{{') or starts_with(value, '[') then {Seen.OTHER:d}
        when contains(value, '.') or contains(value, 'e') or contains(value, 'E') then {Seen.FLOAT:d}
        when try_cast(value as bigint) between -{2**53} and {2**53} then {Seen.INT_53:d}
        when try_cast(value as bigint) is not null then {Seen.INT_64:d}
        when try_cast(value as hugeint) is not null then {Seen.INT_128:d}
        else {Seen.OTHER:d}
    end
"""


class Column(NamedTuple):
    field: str | None
    """None stands for the whole state."""
    type: str
    default: str | None = None


def distinct_names(wanted: Sequence[str], taken: Iterable[str]) -> list[str]:
    """Names that SQL tells apart. The first to want a name gets it, and later ones get name_2, name_3 and so on."""
    used = {name.lower() for name in taken}
    legal = [name.replace("\0", "_") or "_" for name in wanted]
    granted: dict[int, str] = {}
    for index, name in enumerate(legal):
        if name == wanted[index] and name.lower() not in used:
            granted[index] = name
            used.add(name.lower())
    for index, stem in enumerate(legal):
        if index not in granted:
            name, number = stem, 1
            while name.lower() in used:
                number += 1
                name = f"{stem}_{number}"
            granted[index] = name
            used.add(name.lower())
    return [granted[index] for index in range(len(wanted))]


def survey(cursor: Cursor, states: str, declared: Mapping[str, Declared]) -> list[Column]:
    """The columns for the table `states`: the declared fields in their order, then the others as states list them."""
    names = ", ".join(map(literal, declared)) or "null"
    fields = cursor.execute(f"""
        select field, bit_or({_SORT}), min(place)
        from (
            select unnest(fields) as field, unnest(json_extract(state, '$.*'))::varchar as value,
                generate_subscripts(fields, 1) as place
            from (select state, json_keys(state) as fields from {states})
        )
        group by field
        order by coalesce(field in ({names}), false) desc, count(*) desc, min(place), field
        limit {len(declared) + FOUND_COLUMNS_MAX + 1}
    """).fetchall()
    seen = {field: Seen(sorts) for field, sorts, _ in fields}
    found = [(place, field) for field, _, place in fields if field not in declared]
    fitting = _fitting(cursor, states, declared)
    columns = []
    for field, (wish, default) in declared.items():
        sorts = seen.get(field, Seen(0)) | (_SCALARS[wish][0] if wish in _SCALARS else Seen.OTHER)
        columns.append(Column(field, wish if field in fitting else _narrowest(sorts), default))
    columns += [Column(field, _narrowest(seen[field])) for _, field in sorted(found[:FOUND_COLUMNS_MAX])]
    return [*columns, Column(None, "JSON")] if len(found) > FOUND_COLUMNS_MAX else columns


def _narrowest(sorts: Seen) -> str:
    return next((name for name, (_, holds) in _SCALARS.items() if sorts and sorts in holds), "JSON")


def _fitting(cursor: Cursor, states: str, declared: Mapping[str, Declared]) -> set[str]:
    """The fields declared as neither scalars nor JSON, all of whose values come through the conversion."""
    wishes = {field: wish for field, (wish, _) in declared.items() if wish not in _SCALARS and wish != "JSON"}
    if not wishes:
        return set()
    tests = (_survives(f"cells[{index}]", wish) for index, wish in enumerate(wishes.values(), 1))
    checks = ", ".join(f"coalesce(bool_and({test}), true)" for test in tests)
    (row,) = cursor.execute(f"select {checks} from (select {_cells(wishes)} as cells from {states})").fetchall()
    return {field for field, fits in zip(wishes, row, strict=True) if fits}


def _survives(cell: str, type: str) -> str:
    converted = _convert(cell, type)
    if type in FORMATS.values():
        same = f"{converted} is not null"
    else:
        texts = [f"to_json({converted})::varchar", f"{cell}::varchar"]
        if "DOUBLE" in type:  # A float field may hold 1, which comes back as 1.0.
            texts = [rf"regexp_replace({text}, '\.0([],}}])', '\1', 'g')" for text in texts]
        same = " is not distinct from ".join(texts)
    return f"coalesce({cell}::varchar, 'null') = 'null' or {same}"


def _cells(fields: Iterable[str]) -> str:
    """The fields' values as a list of JSON, from one parse of the state. A missing field is NULL."""
    return f"json_extract(state, [{', '.join(literal(pointer(field)) for field in fields)}])"


def _convert(cell: str, type: str) -> str:
    if type == "JSON":
        return f"nullif({cell}::varchar, 'null')::json"
    if type in _SCALARS or type in FORMATS.values():
        return f"try_cast({cell} ->> '$' as {type})"
    return f"from_json({cell}, {literal(msgspec.json.encode(type).decode())})"


def view(kind: str, states: str, columns: Sequence[Column]) -> str:
    """The SQL of a kind's view, over `states(id, key, behavior, state)`."""
    names = distinct_names(["state" if column.field is None else column.field for column in columns], ("id", "key"))
    selected = ["id", "key"]
    for index, (column, name) in enumerate(zip(columns, names, strict=True), 1):
        cell = "state" if column.field is None else f"cells[{index}]"
        if column.default is not None:  # A state that is older than the field reads as its default, as in Python.
            cell = f"coalesce({cell}, case behavior when {literal(kind)} then {literal(column.default)}::json end)"
        selected.append(f"{_convert(cell, column.type)} as {identifier(name)}")
    fields = [column.field for column in columns if column.field is not None]
    return (
        f"select {', '.join(selected)} from (select *, {_cells(fields) if fields else 'null'} as cells from {states})"
    )
