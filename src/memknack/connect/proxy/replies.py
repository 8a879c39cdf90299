"""Reads a copy of the upstream's answer as it passes."""

import json
import zlib
from collections.abc import Mapping

from memknack.connect._failures import log_failure
from memknack.connect.proxy.apis import Api, Item
from memknack.episodes.transcripts.fields import as_dict

MOST_BYTES = 64 << 20


class ReplyCopy:
    """Never raises: an answer that cannot be read is still the client's."""

    def __init__(self, api: Api, headers: Mapping[str, str]) -> None:
        self._stream = api.stream() if "text/event-stream" in headers.get("content-type", "") else None
        self._unzip = zlib.decompressobj(zlib.MAX_WBITS | 32) if headers.get("content-encoding") == "gzip" else None
        self._length = headers.get("content-length")
        self._received = self._size = 0
        self._pieces: list[bytes] = []  # of the whole body, or of a stream's unfinished line
        self._data: list[bytes] = []  # the lines of its unfinished event
        self._after_return = self._given_up = False

    @property
    def complete(self) -> bool:
        """Whether a client that gets what was fed has the whole reply, and may act on it."""
        return bool(self._stream and self._stream.ended) or str(self._received) == self._length

    def feed(self, chunk: bytes) -> None:
        self._received += len(chunk)
        if self._given_up:
            return
        try:
            if self._unzip:
                chunk = self._unzip.decompress(chunk, MOST_BYTES + 1 - self._size)
            self._size += len(chunk)
            if self._size > MOST_BYTES:
                raise ValueError(f"it is over {MOST_BYTES:,} bytes")
            self._add_lines(chunk) if self._stream else self._pieces.append(chunk)
        except (ValueError, RecursionError, zlib.error) as error:
            self._give_up(error)

    def response(self, arrived: bool) -> tuple[Item, bool]:
        """What has come, and whether that is a whole reply. `arrived` says that the body came to its end."""
        if self._stream:
            return self._stream.response(), self._stream.ended
        if arrived and not self._given_up:
            try:
                response = as_dict(json.loads(b"".join(self._pieces)))
                return response, not response.get("error")
            except (ValueError, RecursionError) as error:
                self._give_up(error)
        return {}, False

    def _add_lines(self, chunk: bytes) -> None:
        if not chunk:
            return
        # A line may end in CR, LF or both, and the two may come apart.
        lines = chunk.removeprefix(b"\n" * self._after_return).splitlines(keepends=True)
        self._after_return = chunk.endswith(b"\r")
        for piece in lines:
            self._pieces.append(piece)
            if piece.endswith((b"\n", b"\r")):
                line, self._pieces = b"".join(self._pieces).rstrip(b"\r\n"), []
                if line.startswith(b"data:"):
                    self._data.append(line[5:].strip())
                elif not line and self._stream:
                    data, self._data = b"\n".join(self._data), []
                    if data and not self._stream.ended:
                        self._stream.add(data.decode(errors="replace"))

    def _give_up(self, error: Exception) -> None:
        log_failure("a reply was passed on but could not be read", error)
        self._given_up, self._pieces = True, []
