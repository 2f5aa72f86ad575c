"""One column of a fixed-width record: from its text to a value, and back. Nothing is cut or rounded."""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from syncpoint.formats.fixed.columns import Column
from syncpoint.formats.fixed.settings import FixedOptions
from syncpoint.formats.kit import Charset, DatePattern, Fields, read_boolean, read_decimal, shown

_POSITIVE, _NEGATIVE = "{ABCDEFGHI", "}JKLMNOPQR"
_PUNCHED = {mark: ("", str(n)) for n, mark in enumerate(_POSITIVE)} | {
    mark: ("-", str(n)) for marks in (_NEGATIVE, "pqrstuvwxy") for n, mark in enumerate(marks)
}
_SIGNS = {
    **dict.fromkeys(["minus", "leading"], ("x[0] in '+-' and x[1:].isdigit()", "x")),
    "trailing": ("x[-1] in '+-' and x[:-1].isdigit()", "x[-1] + x[:-1]"),
    "overpunch": ("x[-1] in PUNCHED and x[:-1].isdigit()", "x[:-1].join(PUNCHED[x[-1]])"),
}
"""Python that says whether the text `x` is digits with such a sign, and that puts the sign first."""
NAMES = {"D": Decimal, "PUNCHED": _PUNCHED, "FEW": {str, date, bool}}
"""What a cell's Python may use."""
_WRITTEN = re.compile(r"[0-9.,']+")
_LINE_BREAK = re.compile("[\r\n\x1a]")


class Cell:
    """Each character of its text is one position. With widths in bytes, the text is the bytes as Latin-1."""

    def __init__(self, column: Column, start: int, options: FixedOptions) -> None:
        self.name = column.name or ""
        self.start, self.end = start, start + column.size
        self.optional = column.optional
        self.may_be_trimmed = (not column.aligns_right and column.padding == " ") or column.sign == "trailing"
        """Whether it can end in spaces that are only padding."""
        self.is_text = column.kind == "text"
        self._column, self._kind, self._width = column, column.kind, column.size
        self._pad, self._right = column.padding, column.aligns_right
        self._options = options
        self._fields = Fields(options)
        self._charset = Charset(options.encoding) if options.widths_in == "bytes" else None
        self.read: Callable[[str], Any]
        self._show: Callable[[Any], str]
        if self.is_text:
            self.read, self._show = self._read_text, self._show_text
        elif column.is_number:
            self.read, self._show = self._read_number, self._show_number
        elif self._kind == "boolean":
            self._words = [word.strip() for word in (column.pattern or "Y/N").split("/")]
            self.read, self._show = self._read_boolean, lambda value: self._words[not value]
        else:
            self._pattern = DatePattern(column.date_pattern)
            self.read, self._show = lru_cache(4096)(self._read_date), self._show_date

    def __str__(self) -> str:
        span = f"positions {self.start + 1} to {self.end}" if self._width > 1 else f"position {self.end}"
        return f'field "{self.name}" ({span})'

    def expression(self, text: str, careful: str) -> str:
        """Python source that reads the cell from its `text`. It calls `careful` for unusual values."""
        column = self._column
        if column.is_stored:
            return f"{careful}({text})"
        if self.is_text and self._pad == " " and not self._charset:
            return f"{text}.{'lstrip' if self._right else 'rstrip'}(' ')"
        if column.decimals and self._right and self._options.decimal_mark != "comma":
            if column.sign == "trailing":
                return f"{careful}({text})"
            digits = "x.lstrip(' ').replace('.', '', 1).isdigit() and x.isascii()"
            return f"(D(x) if (x := {text})[{-column.decimals - 1}] == '.' and {digits} else {careful}(x))"
        if column.is_number and not column.decimals:
            number = "int({})" if self._kind == "integer" else f"D({{}} + 'E-{column.implied_decimals or 0}')"
            signed = f"{careful}(x)"
            if column.sign in _SIGNS:
                # Zero has no sign, so it is left to `read`.
                is_signed, digits = _SIGNS[column.sign]
                signed = f"({is_signed} and x.isascii() and {number.format(digits)} or {signed})"
            is_bare = "False" if column.sign == "trailing" else "x.isascii()"
            return f"({number.format('x')} if (x := {text}).isdigit() and {is_bare} else {signed})"
        if self._kind == "boolean":
            yes, no = self._words
            return f"(True if (x := {text}) == {yes!r} else False if x == {no!r} else {careful}(x))"
        return f"{careful}({text})"

    def writing(self, careful: str) -> str:
        """Python that writes it from the row `r`, where `careful` names `write`. It may come out too wide."""
        column, places = self._column, self._column.decimals or self._column.implied_decimals
        value = f"(x := r.get({self.name!r}))" if self.optional else f"(x := r[{self.name!r}])"
        is_simple = column.is_number and column.sign in ("minus", "none", "trailing") and not column.is_stored
        sign = " + '+'" if column.sign == "trailing" else ""
        if self.is_text and (not self._charset or self._charset.keeps_ascii):
            usual = f"type({value}) is str and x.isprintable()"
            usual += " and x.isascii()" if self._charset else ""
            usual, text = f"({usual}) or (type(x) is int and 0 <= x < 1e30)", "f'{x}'"
        elif is_simple and not places:
            usual, text = f"type({value}) is int and 0 <= x < 1e30", f"str(x){sign}"
        elif is_simple and places:
            usual = f"type({value}) is D and (s := str(x))[{-places - 1}:{-places}] == '.'"
            usual += " and (d := s.replace('.', '')).isdigit()"
            text = "s.replace('.', ',')" if self._options.decimal_mark == "comma" else "s"
            text = (text if column.decimals else "(d.lstrip('0') or '0')") + sign
        elif self._kind in ("date", "boolean"):
            return f"({careful}_kept(x) if type({value}) in FEW else {careful}(x))"
        else:
            return f"{careful}({value})"
        padded = f"({text}).{'rjust' if self._right else 'ljust'}({self._width}, {self._pad!r})"
        return f"({padded} if {usual} else {careful}(x))"

    def write(self, value: Any) -> str:
        value = self._fields.cell(self._kind, value)
        if value is None:
            if not (self.optional or self.is_text):
                raise ValueError("it has no value. Set `optional: true` on the field to leave it blank.")
            return " " * self._width
        text = self._show(value)
        if len(text) > self._width:
            unit = "bytes" if self._charset else "characters"
            raise ValueError(
                f"{shown(value)} takes {len(text)} {unit}, but the field has {self._width}. "
                "Shorten it in a rule, or widen the field."
            )
        return text.rjust(self._width, self._pad) if self._right else text.ljust(self._width, self._pad)

    def _blank(self) -> Any:
        if not self.optional:
            raise ValueError("it is blank. Set `optional: true` on the field to read that as null.")

    def _read_text(self, text: str) -> str:
        text = text.lstrip(self._pad) if self._right else text.rstrip(self._pad)
        if self._pad != " " and not text.strip(" "):
            # All zeros is the text 0, which has lost its digit with the padding.
            return "0" if self._pad == "0" and not text else ""
        return self._charset.decode(text.encode("latin-1")) if self._charset else text

    def _show_text(self, text: str) -> str:
        if _LINE_BREAK.search(text):
            raise ValueError(
                f"{text[:60]!r} holds a line break or an end-of-file mark. Replace it in a rule."
            )
        if self._charset:
            return self._charset.encode(text).removeprefix(self._charset.mark).decode("latin-1")
        return text

    def _read_boolean(self, text: str) -> Any:
        word = text.strip(" ")
        if word in self._words:
            return word == self._words[0]
        if not word:
            return self._blank()
        if self._column.pattern:
            raise ValueError(f"{shown(word)} is not one of {self._column.pattern}.")
        return read_boolean(word)

    def _read_date(self, text: str) -> Any:
        text = text.strip(" ")
        if not text or (self.optional and not text.strip("0-./: ")):
            return self._blank()
        moment = self._pattern.read(text)
        return moment.date() if self._kind == "date" else moment

    def _show_date(self, value: Any) -> str:
        return self._pattern.write(value if isinstance(value, datetime) else datetime.combine(value, time()))

    def _read_number(self, text: str) -> Any:
        column, sign, digits = self._column, "", text
        if not (text.isdigit() and text.isascii()) or column.sign == "trailing":
            if not text.strip(" "):
                return self._blank()
            sign, digits = self._unsigned(text)
            if not (digits.isdigit() and digits.isascii()):
                return self._read_written(sign, digits, text)
        if self._kind == "integer":
            return int(sign + digits)
        if column.decimals and digits.strip("0"):
            raise ValueError(f"{shown(text)} has no decimal point. If it is implied, use `implied_decimals`.")
        return Decimal(f"{sign if digits.strip('0') else ''}{digits}E-{column.implied_decimals or 0}")

    def _unsigned(self, text: str) -> tuple[str, str]:
        style, padding = self._column.sign, " " if self._pad == "0" else " " + self._pad
        text = text.lstrip(padding) if self._right else text.strip(padding)
        if style == "overpunch" and text[-1:] in _PUNCHED:
            sign, digit = _PUNCHED[text[-1]]
            return sign, text[:-1] + digit
        if style == "trailing" and text.endswith(("+", "-", " ")):
            return text[-1].strip("+ "), text[:-1]
        if style == "trailing" and self._right:
            raise ValueError(f"{shown(text)} does not end in +, - or a space. Check its width and `sign`.")
        if style in ("minus", "leading") and text.startswith(("+", "-")):
            return text[0].strip("+"), text[1:].lstrip(padding)
        return "", text

    def _read_written(self, sign: str, digits: str, text: str) -> Decimal:
        if not _WRITTEN.fullmatch(digits):
            raise ValueError(
                f"{shown(text)} is not a number here. Check the field's place, `align` and `sign`."
            )
        if self._kind == "integer" or self._column.implied_decimals is not None:
            raise ValueError(f"{shown(text)} is not only digits. If the point is written, use `decimals`.")
        return read_decimal(sign + digits, self._options.decimal_mark, False)

    def _show_number(self, value: int | Decimal) -> str:
        column, number = self._column, Decimal(value)
        if not number.is_finite() or abs(number.adjusted()) > 1000:
            raise ValueError(f"{shown(number)} does not fit a field of {self._width}.")
        if number < 0 and column.sign == "none":
            raise ValueError(f"{shown(value)} is negative, but the field has `sign: none`.")
        units, _, fraction = format(number.copy_abs(), "f").partition(".")
        places = column.decimals or column.implied_decimals
        if places is not None:
            if fraction[places:].strip("0"):
                raise ValueError(
                    f"{shown(value)} has more than {places} decimals. Use round(value, {places})."
                )
            fraction = fraction[:places].ljust(places, "0")
        if column.implied_decimals is not None:
            digits = (units + fraction).lstrip("0") or "0"
        else:
            mark = "," if self._options.decimal_mark == "comma" else "."
            digits = units + mark + fraction if fraction else units
        sign = "-" if number < 0 else "+"
        if column.sign == "overpunch":
            return digits[:-1] + (_NEGATIVE if number < 0 else _POSITIVE)[int(digits[-1])]
        if column.sign == "trailing":
            return digits + sign
        if number >= 0 and column.sign != "leading":
            return digits
        return sign + (digits.rjust(self._width - 1, "0") if self._pad == "0" else digits)
