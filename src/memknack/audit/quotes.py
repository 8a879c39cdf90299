"""Finds where a text quotes any of many others, and puts a mark there.

Both sides are compared as skeletons: without case, white space or escapes. So a quote is found in JSON at any depth
of escaping, in a Python literal, and in a prompt's frame.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Literal

from memknack.episodes.texts import FORGOTTEN

# Where a quote counts: in any surroundings, between word boundaries, or as a whole line or value.
Where = Literal["anywhere", "word", "alone"]

# The sizes from which a text is no chance match: anywhere, and as a whole word.
DISTINCTIVE, WORD = 8, 4

# The start of a text is a quote from this length: before a sign of a cut, at the very end, or whatever follows.
_BEFORE_CUT, _AT_END, _REGARDLESS = 8, 24, 64
_CUTS = ("[cutfrom", "..", "\u2026")
_FEW = 30  # up to this many beginnings, each is searched for; beyond, each place in the text is looked up

_ESCAPES = re.compile(
    r"\\++(?:u(?P<high>d[89ab][0-9a-f]{2})\\++u(?P<low>d[c-f][0-9a-f]{2})"
    r"|u(?P<code>(?:000[12])?[0-9a-f]{4})|x(?P<byte>[0-9a-f]{2})|[nrtbf])?|&lt;|\x08"
)
# In C:\Users\bob, the b is no escape. So a text with a backslash is read both ways.
_BACKSLASHES = re.compile(r"\\++|&lt;|\x08")
_INK = re.compile(r"\S+")
_LETTER = r"[^\W_\u2e80-\U0010ffff]"  # Chinese and Japanese put no spaces between words
_BOUNDS: dict[Where, tuple[re.Pattern[str], re.Pattern[str]]] = {
    "word": (re.compile(rf"(?<!{_LETTER})|(?<=\\[nrt])"), re.compile(rf"(?!{_LETTER})")),
    "alone": (
        re.compile(r"""(?<![^\n"'`=(])|(?<=[:\],-] )|(?<=\\n)|(?<=  )|(?<=\t)"""),
        re.compile(r"""[ \t\r]*+(?:[\n"'`)\\]|[:,] |\Z)"""),
    ),
}


def size_of(text: str) -> int:
    """In UTF-8 bytes, so that three Chinese characters are distinctive."""
    return len(" ".join(text.split()).encode())


def _lower(text: str) -> str:
    return text.replace("\u0130", "i").lower().replace("\u03c2", "\u03c3")  # one character for one, in any context


def _meaning(escape: re.Match[str]) -> str:
    if escape[0] == "&lt;":
        return "<"
    if escape.lastgroup == "low":
        return _lower(chr(0x10000 + (int(escape["high"], 16) - 0xD800 << 10) + int(escape["low"], 16) - 0xDC00))
    return _lower(chr(int(escape[escape.lastgroup], 16))).strip().strip("\\\x08") if escape.lastgroup else ""


def _readings(text: str) -> tuple[re.Pattern[str], ...]:
    return (_ESCAPES, _BACKSLASHES) if "\\" in text else (_BACKSLASHES,)


def _skeleton(lowered: str, reading: re.Pattern[str]) -> str:
    return "".join(reading.sub(_meaning, lowered).split())


def _places(lowered: str, reading: re.Pattern[str]) -> tuple[list[int], list[int]]:
    """Where in the text each character of its skeleton starts and ends."""
    starts: list[int] = []
    ends: list[int] = []
    done = 0
    for escape in (*reading.finditer(lowered), None):
        for ink in _INK.finditer(lowered, done, escape.start() if escape else len(lowered)):
            starts += range(ink.start(), ink.end())
            ends += range(ink.start() + 1, ink.end() + 1)
        if escape:
            done = escape.end()
            if _meaning(escape):
                starts.append(escape.start())
                ends.append(done)
    return starts, ends


def _shared(one: str, other: str) -> int:
    """The length of their common beginning."""
    size = min(len(one), len(other))
    # As numbers of 32 bits a character, their highest differing bit is in their first differing character.
    ours, theirs = one[:size].encode("utf-32-be", "surrogatepass"), other[:size].encode("utf-32-be", "surrogatepass")
    return size - ((int.from_bytes(ours) ^ int.from_bytes(theirs)).bit_length() + 31) // 32


class Quotes:
    def __init__(self, texts: Iterable[str], where: Where = "anywhere") -> None:
        lowered = set(map(_lower, texts))
        self._sought = sorted({_skeleton(text, reading) for text in lowered for reading in _readings(text)} - {""})
        self._width = min([_BEFORE_CUT, *map(len, self._sought)])
        self._beginnings = {text[: self._width] for text in self._sought}
        self._bounds = _BOUNDS.get(where)

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if not self._sought:
            return
        lowered = _lower(text)
        for reading in _readings(text):
            skeleton, done = _skeleton(lowered, reading), 0
            places = None
            for at in self._candidates(skeleton):
                if at < done:
                    continue
                for length in self._lengths(skeleton, at):
                    places = places or _places(lowered, reading)
                    start, end = places[0][at], places[1][at + length - 1]
                    if not self._bounds or (self._bounds[0].match(text, start) and self._bounds[1].match(text, end)):
                        yield start, end
                        done = at + max(length - _REGARDLESS, 1)  # another quote may overlap its end
                        break

    def erase(self, text: str) -> str:
        """The text with a mark in place of each quote."""
        if not self._sought:
            return text
        parts: list[str] = []
        done = 0
        for start, end in sorted(self.spans(text)):
            if start > done or not parts:
                parts += (text[done:start], FORGOTTEN)
            done = max(done, end)
        return "".join(parts) + text[done:]

    def _candidates(self, skeleton: str) -> list[int]:
        if len(self._beginnings) > _FEW:
            width, beginnings = self._width, self._beginnings
            return [at for at in range(len(skeleton)) if skeleton[at : at + width] in beginnings]
        found = []
        for beginning in self._beginnings:
            at = -1
            while (at := skeleton.find(beginning, at + 1)) >= 0:
                found.append(at)
        return sorted(found)

    def _lengths(self, skeleton: str, at: int) -> Iterator[int]:
        """The lengths of the quotes that start here, longest first."""
        size = _REGARDLESS
        while (common := self._longest_common(skeleton[at : at + size])) == size:
            size *= 4
        if (
            common >= _REGARDLESS
            or (common >= _AT_END and at + common == len(skeleton))
            or (common >= _BEFORE_CUT and skeleton.startswith(_CUTS, at + common))
        ):
            yield common
        window = skeleton[at : at + common]
        while window and (place := bisect_right(self._sought, window)):
            if window.startswith(before := self._sought[place - 1]):
                yield len(before)
                window = before[:-1]
            else:
                window = window[: _shared(window, before)]

    def _longest_common(self, window: str) -> int:
        place = bisect_right(self._sought, window)
        return max([_shared(window, text) for text in self._sought[max(place - 1, 0) : place + 1]])
