"""Addresses (`kind/key`) and the other short texts that name things."""

import re
import reprlib
from numbers import Number

from chronograph.model.errors import InvalidValue
from chronograph.model.limits import ADDRESS_BYTES_MAX

TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


def check_text(text: object, what: str) -> bytes:
    """Return `text` as UTF-8, or refuse it as a name."""
    if not isinstance(text, str):
        way_out = "; pass it through str()" if isinstance(text, Number) else ""
        raise InvalidValue(f"{what} must be text, not {type(text).__name__} {reprlib.repr(text)}{way_out}")
    try:
        encoded = str.encode(text)
    except UnicodeEncodeError:
        raise InvalidValue(f"{what} {reprlib.repr(text)} holds a lone surrogate, which UTF-8 cannot store") from None
    if len(encoded) > ADDRESS_BYTES_MAX:
        raise InvalidValue(
            f"{what} {reprlib.repr(text)} is {len(encoded):,} bytes long; the limit is {ADDRESS_BYTES_MAX:,}"
        )
    return encoded


def check_address(address: str) -> bytes:
    """Return `address` as UTF-8, or refuse it."""
    encoded = check_text(address, "the address")
    if address.find("/") < 1:
        raise InvalidValue(f"the address {reprlib.repr(address)} has no kind; write it as kind/key, like account/alice")
    return encoded


def as_text(text: object, what: str) -> str:
    """A checked name as an exact `str`. A subclass, such as numpy's, could not be logged."""
    return check_text(text, what).decode()


def kind_of(address: str) -> str:
    return address.partition("/")[0]


def key_of(address: str) -> str:
    return address.partition("/")[2]
