"""An exception in words, as a dead letter holds it."""

import os
import traceback
from pathlib import Path

_ERROR_CHARACTERS = 1000
_TRACEBACK_CHARACTERS = 16_000
_OUR_CODE = f"{Path(__file__).parent.parent}{os.sep}"


def clip(text: str, limit: int = _ERROR_CHARACTERS) -> str:
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode()


def describe(error: BaseException) -> tuple[str, str]:
    """Its last line, and its traceback through the user's code, if it passed through any."""
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OUR_CODE)]
    words = clip("".join(report.format_exception_only()).strip())
    return words, clip("".join(report.format()), _TRACEBACK_CHARACTERS) if report.stack else ""
