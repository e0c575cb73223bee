"""Finds `topics/` and `schemas/`: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parent.parent
_ROOT = _PACKAGE if (_PACKAGE / "schemas").is_dir() else _PACKAGE.parent


def read_resource(path: str) -> str:
    return (_ROOT / path).read_text(encoding="utf-8")
