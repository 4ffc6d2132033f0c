"""Parses one cell as an id, a boolean, a number or a time. An ambiguous one is never guessed."""

import ast
import contextlib
import json
import re
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any, Literal

from ..protos.placeholders import PLACEHOLDERS

DateOrder = Literal["day-first", "month-first"]
DecimalMark = Literal["point", "comma"]

_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_UNDECODED = re.compile("[\ud800-\udfff]")
_EPOCH_NUMBER = re.compile(r"[0-9]{1,19}([.,][0-9]+)?")
_COMPACT_DATE = re.compile(r"(19|20)[0-9]{2}(0[1-9]|1[0-2])[0-3][0-9]([0-9]{4}|[0-9]{6})?(\.0+)?")
_YEAR_FIRST = re.compile(r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})(.*)")
_YEAR_LAST = re.compile(r"([0-9]{1,2})[-/.]([0-9]{1,2})[-/.]([0-9]{4}|[0-9]{2}(?![0-9]))(.*)")
_NAMED_MONTH = re.compile(
    r"(?:[a-z]+, )?(?:([0-9]{1,2})[ -]([a-z]{3,9})|([a-z]{3,9}) ([0-9]{1,2})),?[ -]([0-9]{4})(.*)",
    re.I,
)
_CLOCK = re.compile(
    r"[T, ]*([0-9]{1,2})(?:[:.]?([0-9]{2})(?:[:.]?([0-9]{2}(?:[.,][0-9]+)?))?)?\s*([AP]M)?"
    r"\s*(?:UTC|GMT)?(Z|[-+][0-9:]+)?(?: UTC)?",
    re.I,
)
_CLOCK_ALONE = re.compile(r"[0-9]{1,2}[:.][0-9]{2}")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_CURRENCY = r"[A-Z]{3}|[A-Z]{1,2}\$|(?:[Kk]r|Rs|Fr)\.?|zł|Kč|Ft|lei|TL|円"
_AROUND_A_NUMBER = re.compile(
    rf"^(?:{_CURRENCY})(?![A-Za-z])|(?<![A-Za-z])(?:{_CURRENCY})$|[\s$£¥\u20a0-\u20c0'\u2019]"
)
_NO_NUMBER = ("", "-", "\u2014", "n/a")
_OTHER_NEGATIVE = re.compile(r"^(?:\u2212(.+)|\((.+)\)|(.+)-)$")  # As accounts write a return.
_THOUSANDS_OR_DECIMALS = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,])[0-9]{3}")
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{point}]?[0-9])([0-9]*|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{point}][0-9]*)?([eE][-+]?[0-9]+)?"
    )
    for mark, (point, group) in {"point": ".,", "comma": ",."}.items()
}
_SPREADSHEET_DAYS = (32_874, 54_789)  # 1990 to 2050, as Excel counts.


class AmbiguousError(ValueError):
    """The cell can be read in two ways, and so probably can its whole column."""


def is_blank(value: Any) -> bool:
    """Empty, or what a database or a data frame writes for that."""
    if isinstance(value, str):
        return not value or value in PLACEHOLDERS
    return value is None or value != value


def text(column: str, value: Any) -> str:
    """A whole number becomes its digits, even if a data frame has turned it into a float."""
    if isinstance(value, str):
        if not value.isascii() and _UNDECODED.search(value):
            raise ValueError("the text is not UTF-8; save the file in UTF-8")
        return value
    if value is None or value != value:
        return ""
    if type(value) is int or isinstance(value, Decimal):
        return str(value)
    if isinstance(value, float) and value.is_integer() and abs(value) <= 2**53:
        return str(int(value))
    raise ValueError(f"{column} must be text or a whole number, and is {str(value)[:40]}")


def truth(column: str, value: Any) -> bool | None:
    if is_blank(value):
        return None
    word = str(value).lower() if isinstance(value, bool) else text(column, value).lower()
    if word not in _TRUTHS:
        raise ValueError(f"{column} is {word[:40]!r}; write true or false")
    return _TRUTHS[word]


def number(column: str, value: Any, marks: Callable[[str], DecimalMark | None]) -> float | None:
    """`marks` is only asked about a number such as 1,234 or 1.234."""
    if is_blank(value):
        return None
    if type(value) in (float, Decimal):
        return float(value)
    if (written := _AROUND_A_NUMBER.sub("", text(column, value))).lower() in _NO_NUMBER:
        return None
    written = _OTHER_NEGATIVE.sub(r"-\1\2\3", written)
    mark = None
    if _THOUSANDS_OR_DECIMALS.fullmatch(written) and not (mark := marks(written)):
        raise AmbiguousError(f"{column} {written} is ambiguous; pass --decimal-mark point or comma")
    for candidate in [mark] if mark else _NUMBERS:
        if _NUMBERS[candidate].fullmatch(written):
            point, grouping = ".," if candidate == "point" else ",."
            return float(written.replace(grouping, "").replace(point, "."))
    raise ValueError(f"{column} {written[:40]!r} is no number")


def seconds(column: str, value: Any, order: Callable[[], DateOrder | None]) -> float | None:
    """Since the epoch. A date without a zone is in UTC, so that every machine reads it alike."""
    if is_blank(value) or value == "NaT":
        return None
    if isinstance(value, date):
        return _since_epoch(datetime.fromisoformat(value.isoformat()))
    written = (f"{value:.6f}" if type(value) is float else text(column, value)).strip()
    if not written:
        return None
    if _COMPACT_DATE.fullmatch(written):
        raise AmbiguousError(
            f"{column} {written} may be a date or an epoch number; write it as YYYY-MM-DD"
        )
    if _EPOCH_NUMBER.fullmatch(written):
        count = float(written.replace(",", "."))
        while count >= 1e11:  # As seconds, the year 5138: these are milliseconds or finer.
            count /= 1000
        return count
    try:
        return _since_epoch(datetime.fromisoformat(_iso(column, written, order)))
    except AmbiguousError:
        raise
    except ValueError:
        raise ValueError(
            f"{column} {written[:40]!r} must be epoch seconds or milliseconds, or a real date such "
            "as 2024-01-31 18:05:00"
        ) from None


def looks_like_spreadsheet_days(count: float) -> bool:
    return _SPREADSHEET_DAYS[0] < count < _SPREADSHEET_DAYS[1]


def evident_mark(value: Any) -> DecimalMark | None:
    """The only decimal mark with which this is a number."""
    written = _AROUND_A_NUMBER.sub("", value) if isinstance(value, str) else ""
    is_point, is_comma = (bool(form.fullmatch(written)) for form in _NUMBERS.values())
    return None if is_point == is_comma else "point" if is_point else "comma"


def joined(day: Any, time: Any) -> Any:
    """One moment from a `date` and a `time` column, either of which may hold it all."""
    if day and _CLOCK_ALONE.match(str(time)):
        return f"{day} {time}"
    return day if time in (None, "") else time


def structure(value: Any) -> Any:
    """The list or object that this text is, as JSON or Python prints it; else the value itself."""
    if isinstance(value, str) and value[:1] + value[-1:] in ("[]", "{}"):
        for parse in (json.loads, ast.literal_eval):
            with contextlib.suppress(
                ValueError, TypeError, SyntaxError, RecursionError, MemoryError
            ):
                if isinstance(parsed := parse(value), list | dict):
                    return parsed
    return value


def tags(value: Any, separator: str, column: str = "tags") -> list[str]:
    """From a list, from one as Python or JSON prints it, or from separated text."""
    if isinstance(value := structure(value), list):
        return [tag for entry in value if (tag := text(column, entry))]
    return [tag.strip() for tag in text(column, value).split(separator) if tag.strip()]


def evident_order(value: Any) -> DateOrder | None:
    """The only order in which this can be read, if it is a date with the year last."""
    if (
        isinstance(value, str)
        and (match := _YEAR_LAST.fullmatch(value.strip()))
        and len(match[3]) == 4
    ):
        first, second = int(match[1]), int(match[2])
        return (
            "day-first" if first > 12 >= second else "month-first" if second > 12 >= first else None
        )
    return None


def _iso(column: str, written: str, order: Callable[[], DateOrder | None]) -> str:
    if match := _YEAR_FIRST.fullmatch(written):
        year, month, day, rest = match.groups()
    elif match := _YEAR_LAST.fullmatch(written):
        if not (known := order()):
            raise AmbiguousError(
                f"{column} {written[:40]!r} is ambiguous; "
                "pass --date-order day-first or month-first"
            )
        day, month = match.group(1, 2) if known == "day-first" else match.group(2, 1)
        year = match[3] if len(match[3]) == 4 else datetime.strptime(match[3], "%y").year
        rest = match[4]
    elif match := _NAMED_MONTH.fullmatch(written):
        day, month = match[1] or match[4], 1 + _MONTHS.index((match[2] or match[3])[:3].lower())
        year, rest = match.group(5, 6)
    else:
        return written
    if clock := _CLOCK.fullmatch(rest):
        hour = int(clock[1]) % 12 + 12 * (clock[4].upper() == "PM") if clock[4] else int(clock[1])
        rest = f"T{hour:02}:{clock[2] or '00'}:{clock[3] or '00'}{clock[5] or ''}"
    elif rest:
        raise ValueError
    return f"{year}-{int(month):02}-{int(day):02}{rest}"


def _since_epoch(moment: datetime) -> float:
    if moment.year == 1:  # Go's zero time, which Gorse writes for a time that it lacks.
        return 0
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
