"""The packets in which Git's protocol travels, and what a remote means when they stop."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Protocol

from pointgit.git.transport.exchange import RETRY_OR_CHECK, BadObjects, quote
from pointgit.model.errors import PointError, Progress

FLUSH = b"0000"
DELIMITER = b"0001"
_KEPT_WORDS = 2**16


class Channel(Protocol):
    """One conversation with upload-pack or receive-pack. At first, `read` gives its advertisement."""

    stateless: bool
    """Each request must repeat what the earlier ones said."""

    def send(self, request: Iterable[bytes]) -> None: ...

    def read(self, size: int) -> bytes:
        """Fewer bytes only at the end of the answer."""

    def last_words(self) -> str:
        """What the carrier has to say about an answer that ended early."""

    def close(self) -> None: ...


def packet(line: str) -> bytes:
    data = os.fsencode(line)
    return b"%04x%s" % (len(data) + 4, data)


def packets(lines: Iterable[str]) -> bytes:
    return b"".join(packet(line + "\n") for line in lines)


class Conversation:
    """Reads packets from a channel."""

    def __init__(self, channel: Channel, where: str, progress: Progress | None) -> None:
        self.channel = channel
        self.words = b""
        """What the remote said beside the data: its hooks' output, and its errors."""
        self._where = where
        self._progress = progress
        self._has_begun = False

    def packet(self, read: Callable[[int], bytes] | None = None) -> bytes | None:
        """None for the end of a section."""
        read = read or self.channel.read
        head = read(4)
        if len(head) < 4:
            raise self._hung_up()
        self._has_begun = True
        if head.strip(b"0123456789abcdefABCDEF"):
            raise self.confused(os.fsdecode(head))
        if (size := int(head, 16) - 4) < 0:
            return None
        if len(data := read(size)) < size:
            raise self._hung_up()
        if data.startswith(b"ERR "):
            raise self._refused(data[4:])
        return data

    def line(self) -> str:
        return os.fsdecode(self.packet() or b"").removesuffix("\n")

    def lines(self, read: Callable[[int], bytes] | None = None) -> Iterator[str]:
        while (data := self.packet(read)) is not None:
            yield os.fsdecode(data).removesuffix("\n")

    def band(self) -> Iterator[bytes]:
        """The data of a multiplexed answer."""
        unfinished = b""
        while (data := self.packet()) is not None:
            if data[:1] == b"\1":
                yield data[1:]
            elif data[:1] == b"\2":
                self.words = (self.words + data[1:])[-_KEPT_WORDS:]
                *finished, unfinished = re.split(rb"[\r\n]", unfinished[-_KEPT_WORDS:] + data[1:])
                for line in filter(None, map(quote, finished)):
                    if self._progress:
                        self._progress(f"remote: {line}")
            else:  # the third band says that the objects could not be packed
                words = quote(self.words + data[1:])
                raise BadObjects("transport", f"{self._where} says: {words}", RETRY_OR_CHECK)

    def report(self, banded: bool) -> list[str]:
        return list(self.lines(BytesIO(b"".join(self.band())).read if banded else None))

    def confused(self, got: str) -> PointError:
        return PointError(
            "transport",
            f"{self._where} does not speak Git's protocol: it sent {got[:80]!r}",
            "check the URL; over SSH, check that the login prints nothing",
        )

    def _refused(self, words: bytes) -> PointError:
        message = f"{self._where} says: {quote(words)}"
        if words.startswith(b"upload-pack: not our ref"):  # it has lost a tip that it advertises
            return BadObjects("transport", message, RETRY_OR_CHECK)
        return PointError("transport", message, "check the URL and your access")

    def _hung_up(self) -> PointError:
        words = "\n".join(filter(None, [quote(self.words), self.channel.last_words()]))
        message = f"the connection to {self._where} ended early"
        if words:
            message = f"{message if self._has_begun else f'cannot open {self._where}'}:\n{words}"
        if re.search(r"Permission denied \(|Host key verification failed", words):
            return PointError("auth", message, "check that ssh can log in to that host with no prompt")
        if re.search(r"fatal: .* is corrupt", words):  # upload-pack dies of a commit that it cannot read
            return BadObjects("transport", message, RETRY_OR_CHECK)
        return PointError("transport", message, "check the URL and your access, then try again")
