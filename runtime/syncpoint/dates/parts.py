"""The parts of a date that every spelling shares."""

MONTHS = (
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
)  # fmt: skip
WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
OFFSET = r"[+-](?:[01]\d|2[0-3])(?::?[0-5]\d(?::?[0-5]\d)?)?"


class TooPrecise(ValueError):
    """A fraction of a second has digits that a datetime cannot hold."""


def shown(value: object) -> str:
    text = str(value)
    return f'"{text[:60]}..."' if len(text) > 60 else f'"{text}"'


def full_year(two_digits: int) -> int:
    return two_digits + (1900 if two_digits >= 69 else 2000)


def check_fraction(digits: str, text: str) -> None:
    if digits[6:].strip("0"):
        raise TooPrecise(
            f"{shown(text)} is finer than a microsecond, which a time cannot hold. Keep it as text."
        )
