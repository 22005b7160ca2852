"""Bytes as text, whole or a line at a time."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial

from persona_audit.data.errors import InputError
from persona_audit.data.limits import MAX_LINES, MAX_ROW_CHARACTERS, check_count

# Windows-1252 decodes nearly any bytes, so text that it would garble is refused. Western text has none of these.
_GARBLED = re.compile(
    rb"[\x80-\xff]{5}|[\x81\x8d\x8f\x90\x9d]|\0.\0"  # Another script, or damaged UTF-16.
    rb"|\xc3[\xa0-\xbf]|\xe2\x80"  # UTF-8, in a file that mixes encodings.
    rb"|[a-z][\x8a\x8c\x8e\x9f\xd2-\xd5]"  # Mac Roman's apostrophe and accents.
)


class Text:
    """A file saved as UTF-8, UTF-16 or Windows-1252, read with plain line ends.

    One emoji makes Python hold a whole string at four bytes a character, so large files are read by the line.
    """

    def __init__(self, name: str, content: bytes) -> None:
        self.line_ends = max(content.count(b"\n"), content.count(b"\r"))
        check_count(name, self.line_ends, MAX_LINES, "lines")
        self.name, self._content, self._encoding = name, content, _encoding(name, content)

    def whole(self) -> str:
        text = self._content.decode(self._encoding).lstrip("\ufeff").removesuffix("\x1a")
        return text.replace("\r\n", "\n").replace("\r", "\n")

    def lines(self) -> Iterator[str]:
        """A line past the limit comes in pieces, of which the first is just too long."""
        stream = io.TextIOWrapper(io.BytesIO(self._content), self._encoding)
        lines = iter(partial(stream.readline, MAX_ROW_CHARACTERS + 1), "")
        yield next(lines, "").lstrip("\ufeff").removesuffix("\x1a")
        for line in lines:
            yield line.removesuffix("\x1a")


def _encoding(name: str, content: bytes) -> str:
    from bs4 import UnicodeDammit

    read = UnicodeDammit(content or b" ", user_encodings=[json.detect_encoding(content), "cp1252"])
    if ("cp1252", "strict") in read.tried_encodings and (garbled := _GARBLED.search(content)):
        row = content.count(b"\n", 0, garbled.start()) + 1
        raise InputError(f"{name}, row {row}: unknown text encoding; save the file as UTF-8")
    return str(read.original_encoding)
