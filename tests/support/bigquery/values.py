"""Each type's values: as insertAll takes them, as SQLite keeps them, and as replies give them.

Only the documented form of a value is taken, and nothing is rounded.
"""

import base64
import math
import re
from datetime import date, datetime, time, timedelta, timezone
from typing import Any, Callable, NamedTuple

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
# A table's description has the older names.
LEGACY_NAMES = {"INT64": "INTEGER", "FLOAT64": "FLOAT", "BOOL": "BOOLEAN"}

_DATE = r"\d{4}-\d\d-\d\d"
_TIME = r"\d\d:\d\d:\d\d(\.\d{1,6})?"
_DECIMAL = re.compile(r"(-?\d+)(?:\.(\d+))?")
_SCALE = 38
_OFFSET = 10**77


class Codec(NamedTuple):
    store: Callable[[Any], Any]  # raises ValueError or TypeError
    show: Callable[[Any], str]


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise TypeError(f"not a {kind.__name__}")
    return value


def _string(value: Any) -> Any:
    _exactly(str, value).encode()
    return value


def _integer(value: Any) -> int:
    number = int(value) if type(value) is str else _exactly(int, value)
    # The service reads a JSON number as a double.
    limit = 2**63 if type(value) is str else 2**53
    if not -limit <= number < limit:
        raise ValueError("out of range")
    return int(number)


def _float(value: Any) -> str:
    """As text, since SQLite keeps neither NaN nor the sign of zero."""
    if type(value) is bool:
        raise TypeError("not a number")
    return repr(float(value))


def _show_float(kept: str) -> str:
    number = float(kept)
    if not math.isfinite(number):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[kept]
    digits, _, exponent = kept.partition("e")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}" if exponent else kept


def _decimal(scale: int, limit: int) -> Callable[[Any], str]:
    """As text of one width, which SQLite compares as the numbers compare."""

    def store(value: Any) -> str:
        match = _DECIMAL.fullmatch(str(_exactly(int, value)) if type(value) is not str else value)
        if not match or len(fraction := (match[2] or "").rstrip("0")) > scale:
            raise ValueError("not a number of that scale")
        if abs(scaled := int(match[1] + fraction.ljust(_SCALE, "0"))) >= limit:
            raise ValueError("out of range")
        return f"{scaled + _OFFSET:078d}"

    return store


def _show_decimal(kept: str) -> str:
    scaled = int(kept) - _OFFSET
    whole, fraction = divmod(abs(scaled), 10**_SCALE)
    return f"{'-' * (scaled < 0)}{whole}.{fraction:038d}".rstrip("0").rstrip(".")


def _moment(form: str, parse: Callable[[str], Any]) -> Callable[[Any], Any]:
    pattern = re.compile(form)

    def store(value: Any) -> Any:
        if not pattern.fullmatch(value):
            raise ValueError("not in the canonical form")
        return parse(value)

    return store


def _microseconds(text: str) -> int:
    moment = datetime.fromisoformat(text)
    moment = moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)
    return (moment - EPOCH) // timedelta(microseconds=1)


CODECS = {
    "STRING": Codec(_string, str),
    "BYTES": Codec(
        lambda value: base64.b64decode(_exactly(str, value), validate=True),
        lambda kept: base64.b64encode(kept).decode(),
    ),
    "BOOLEAN": Codec(
        lambda value: int(_exactly(bool, value)), lambda kept: "true" if kept else "false"
    ),
    "INTEGER": Codec(_integer, str),
    "FLOAT": Codec(_float, _show_float),
    "NUMERIC": Codec(_decimal(9, 10 ** (29 + _SCALE)), _show_decimal),
    "BIGNUMERIC": Codec(_decimal(_SCALE, 2**255), _show_decimal),
    "DATE": Codec(_moment(_DATE, lambda text: date.fromisoformat(text).isoformat()), str),
    "TIME": Codec(_moment(_TIME, lambda text: time.fromisoformat(text).isoformat()), str),
    "DATETIME": Codec(
        _moment(f"{_DATE}[ T]{_TIME}", lambda text: datetime.fromisoformat(text).isoformat()), str
    ),
    "TIMESTAMP": Codec(_moment(rf"{_DATE}[ T]{_TIME}(Z|[+-]\d\d:\d\d)?", _microseconds), str),
}


def show_row(types: list[str], row: tuple[Any, ...], exact_times: bool = True) -> list[str | None]:
    """Unless it is asked otherwise, the service gives a timestamp as a double of seconds."""
    return [
        (
            None
            if kept is None
            else (
                CODECS[name].show(kept)
                if exact_times or name != "TIMESTAMP"
                else _show_float(repr(kept / 1e6))
            )
        )
        for name, kept in zip(types, row)
    ]
