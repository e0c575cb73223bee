"""From what was passed to `load` to its reader."""

import os
import re
from pathlib import Path
from typing import Any

from chronograph.gateway.files.delimited import Delimited
from chronograph.gateway.files.frames import Frame, Parquet
from chronograph.gateway.files.lines import JsonLines
from chronograph.gateway.files.options import Options
from chronograph.gateway.files.source import Source, open_file
from chronograph.model.errors import InvalidValue

_FOREIGN = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "a spreadsheet or a zip archive; save or unpack it as CSV",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": "compressed with something other than gzip; unpack it",
    rb"\s*\[\s*\{": "one JSON array; write it as JSON lines, with one object a line",
}


def open_source(data: Any, options: Options) -> Source:
    if not isinstance(data, str | os.PathLike):
        return Frame(data)
    path = Path(data).expanduser()
    format = options.format or _format(path, options.encoding)
    if format == "parquet":
        return Parquet(path)
    return JsonLines(path, options) if format == "jsonl" else Delimited(path, options)


def _format(path: Path, encoding: str) -> str:
    with open_file(path) as (stream, _):
        head = stream.read(4096)
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    for pattern, what in _FOREIGN.items():
        if re.match(pattern, head):
            raise InvalidValue(f"{path} is {what}")
    named = {".jsonl", ".ndjson", ".json"} & set(path.suffixes[-2:])
    return "jsonl" if named or re.match(r'\ufeff?\s*\{\s*"', head.decode(encoding, "ignore")) else "text"
