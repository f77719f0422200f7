"""The reference implementation of the value rules: renders one SQL value as JSON text."""

import base64
import hmac
import json
import re
import struct
import uuid

from harness.runs import parse_json

# Delimits a float whose formatting is unspecified. JSON text never contains a raw control character.
FLOAT_DELIMITER = "\x01"
NUMERIC_KINDS = ("exact", "float", "double", "bit")
BOOLEAN_BY_TEXT = {"1": "true", "yes": "true", "true": "true", "0": "false", "no": "false", "false": "false"}
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def quote_json(text):
    return _ENCODER.encode(text)


def embed_json(text):
    try:
        parse_json(text)
    except ValueError:
        return quote_json(text)
    return re.sub(r'("(?:[^"\\]|\\.)*")|[ \t\r\n]+', lambda match: match[1] or "", text)


def render_number(text):
    match = re.fullmatch(r"([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?([eE][+-]?\d+)?", text.strip(" "), re.ASCII)
    if not match:
        return "null"
    sign, integer_part, fraction, exponent = match.groups("")
    return sign.strip("+") + (integer_part.lstrip("0") or "0") + (fraction and f".{fraction}") + exponent


def format_shortest_float32(value):
    for digit_count in range(1, 10):
        text = f"{value:.{digit_count}g}"
        try:
            if struct.pack("f", float(text)) == struct.pack("f", value):
                return text
        except OverflowError:
            continue
    raise AssertionError(f"{value} is not a 32-bit float")


def render_uuid(raw, kind):
    if kind == "binary" and len(raw) == 16:
        return quote_json(str(uuid.UUID(bytes=raw)))
    if re.fullmatch(rb"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", raw, re.IGNORECASE):
        return quote_json(raw.decode().lower())
    return "null"


def decode_text(raw):
    """Decodes the server's UTF-8, in which a character above U+FFFF may be a pair of surrogates."""
    utf16 = raw.decode(errors="surrogatepass").encode("utf-16", errors="surrogatepass")
    return utf16.decode("utf-16", errors="replace")


def render_hmac(raw, kind, hmac_key):
    if raw is None:
        return "null"
    message = raw if kind == "binary" else decode_text(raw).encode()
    return quote_json(hmac.new(hmac_key.encode(), message, "sha256").hexdigest())


def render_constant(value):
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def render_value(raw, kind, conversion=None):
    """Returns JSON text. `raw` is the text protocol's value or None; `conversion` is the field's `as`."""
    if raw is None:
        return "null"
    if conversion == "hex":
        return quote_json(raw.hex())
    if conversion == "uuid":
        return render_uuid(raw, kind)

    if kind == "bit":
        text = str(int.from_bytes(raw, "big"))
    else:
        text = raw.decode(errors="replace") if kind == "binary" else decode_text(raw)
    if conversion == "string":
        return quote_json(text)
    if conversion == "boolean":
        if kind in NUMERIC_KINDS:
            return "true" if float(text) else "false"
        return BOOLEAN_BY_TEXT.get(text.strip(" ").lower(), "null")

    if kind in ("float", "double"):
        return FLOAT_DELIMITER + (format_shortest_float32(float(text)) if kind == "float"
                                  else text) + FLOAT_DELIMITER
    if kind in NUMERIC_KINDS or conversion == "number":
        return render_number(text)
    if kind in ("json", "geometry") or conversion == "json":
        return embed_json(text)
    if kind in ("date", "datetime", "timestamp"):
        if not text.strip("0-:. "):
            return "null"
        return quote_json(text.replace(" ", "T") + ("Z" if kind == "timestamp" else ""))
    if kind == "set":
        return "[%s]" % ",".join(quote_json(member) for member in text.split(",") if member)
    if kind == "binary":
        return quote_json(base64.b64encode(raw).decode())
    return quote_json(text)


class ExpectedDocument:
    """Compares equal to a line with the same bytes, except that FLOAT and DOUBLE values compare numerically.
    """

    def __init__(self, delimited_text):
        self._segments = delimited_text.split(FLOAT_DELIMITER)

    def __str__(self):
        return "".join(self._segments)

    __repr__ = __str__

    def __eq__(self, other):
        line, position = str(other), 0
        for index, segment in enumerate(self._segments):
            if index % 2:
                match = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?").match(line, position)
                if not match or float(match[0]) != float(segment):
                    return False
                position = match.end()
            elif line.startswith(segment, position):
                position += len(segment)
            else:
                return False
        return position == len(line)
