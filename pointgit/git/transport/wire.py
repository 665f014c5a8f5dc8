"""Git's pack protocol: version 2 or 0 to fetch, and 0 to push.

dulwich's client negotiates in one blind round over HTTP, reads the process's environment,
rewrites `shallow` and the object format, and cannot push with SHA-256.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from io import BytesIO
from itertools import chain
from typing import NamedTuple, Protocol

from pointgit.git.ref_reading import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport import exchange, packs
from pointgit.git.transport.exchange import Choose, Options, Plan, Refusal, quote
from pointgit.git.transport.history import History, Negotiation
from pointgit.model.errors import PointError

FLUSH = b"0000"
_DELIMITER = b"0001"
_AGENT = "agent=pointgit"
_KEPT_WORDS = 2**16
# How Git's versions, JGit and the forges say that a ref had moved or was locked.
_CONTENTION = (
    "failed to (update|lock|delete)|cannot lock|lock fail|incorrect old value|stale info"
    "|reference (already exists|does not exist)|but expected"
)
_LASTING = "exists; cannot create|Permission denied|Read-only file system|No space left"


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


class _Advertisement(NamedTuple):
    version: int
    capabilities: dict[str, str]
    refs: dict[str, str]


def packet(line: str) -> bytes:
    data = os.fsencode(line)
    return b"%04x%s" % (len(data) + 4, data)


class Server:
    """A remote that speaks the pack protocol over the channels that `dial` opens, by service and version."""

    def __init__(
        self,
        git: GitRepository,
        where: str,
        dial: Callable[[str, int], Channel],
        inbox: packs.Inbox,
        options: Options,
    ) -> None:
        self._git = git
        self._where = where
        self._dial = dial
        self._inbox = inbox
        self._progress = options.progress

    def fetch(self, prefix: str, choose: Choose, haves: Iterable[str]) -> dict[str, str]:
        version = 2 if self._git.config.integer("protocol.version", 2) == 2 else 0
        with closing(self._dial("git-upload-pack", version)) as channel:
            talk = _Conversation(channel, self._where, self._progress)
            version, offered, refs = self._advertisement(talk)
            if version == 2:
                channel.send([_command("ls-refs", offered, [f"ref-prefix {prefix}"])])
                refs = self._refs(talk, talk.lines())
            refs = {name: id for name, id in refs.items() if name.startswith(prefix)}
            if wants := list(dict.fromkeys(choose(dict(refs)))):
                negotiate = self._negotiate_v2 if version == 2 else self._negotiate_v0
                negotiate(talk, offered, wants, Negotiation(History(self._git), haves))
                self._inbox.receive(talk.band())
            return refs

    def push(self, plan: Plan, haves_prefix: str) -> dict[str, Refusal | None]:
        with closing(self._dial("git-receive-pack", 0)) as channel:
            talk = _Conversation(channel, self._where, self._progress)
            _, offered, refs = self._advertisement(talk)
            updates, result = exchange.planned(plan, refs)
            if not updates:
                return result
            if "report-status" not in offered:
                raise PointError("unsupported", f"{self._where} lacks report-status", "upgrade that server")
            absent = "0" * self._git.objects.format.hex_length
            commands = [f"{old or absent} {new or absent} {ref}" for ref, old, new in updates]
            asked = _agreed(offered, "report-status", "side-band-64k", "quiet")
            commands[0] += "\0" + " ".join(asked)
            request: Iterable[bytes] = [b"".join(map(packet, commands)) + FLUSH]
            if wants := [update.new for update in updates if update.new]:
                haves = (id for name, id in refs.items() if name.startswith(haves_prefix))
                ids = History(self._git).missing(wants, haves)
                request = chain(request, packs.build(self._git.objects, ids, self._progress))
            channel.send(request)
            report = talk.report(banded="side-band-64k" in asked)
            return result | {ref: _verdict(report, ref, quote(talk.words)) for ref, _, _ in updates}

    def _advertisement(self, talk: _Conversation) -> _Advertisement:
        lines = list(talk.lines())
        if lines and lines[0].startswith("# service="):
            lines = list(talk.lines())
        if lines[:1] == ["version 2"]:
            version, words, lines = 2, lines[1:], []
        else:
            lines = [line for line in lines if line != "version 1"]
            version, words = 0, lines[0].partition("\0")[2].split() if lines else []
        offered = {name: value for name, _, value in (word.partition("=") for word in words)}
        if offered:  # an empty repository under an old Git says nothing at all
            exchange.check_format(self._git, quote(offered.get("object-format", "sha1")), self._where)
        return _Advertisement(version, offered, self._refs(talk, lines))

    def _refs(self, talk: _Conversation, lines: Iterable[str]) -> dict[str, str]:
        """Without `.have`, peeled tags, and names that could lead out of `refs/`."""
        is_id = re.compile(f"[0-9a-f]{{{self._git.objects.format.hex_length}}}").fullmatch
        refs = {}
        for line in lines:
            id, _, name = line.partition("\0")[0].partition(" ")
            if id != "shallow" and not is_id(id):
                raise talk.confused(line)
            if name.startswith("refs/") and is_valid_name(name):
                refs[name] = id
        return refs

    def _negotiate_v2(
        self, talk: _Conversation, offered: dict[str, str], wants: list[str], negotiation: Negotiation
    ) -> None:
        """Leaves the conversation at the start of the pack."""
        asked = ["thin-pack", "ofs-delta", *["no-progress"] * (not self._progress), *_each("want", wants)]
        for offer in negotiation.rounds():
            talk.channel.send([_command("fetch", offered, asked + _each("have", negotiation.common + offer))])
            answer = list(talk.lines())
            if "ready" in answer:
                break
            for line in answer:
                negotiation.acknowledge(line.removeprefix("ACK "))
        else:
            talk.channel.send(
                [_command("fetch", offered, [*asked, *_each("have", negotiation.common), "done"])]
            )
        while talk.packet() != b"packfile\n":
            pass  # a shallow remote lists its boundary, which does not become ours

    def _negotiate_v0(
        self, talk: _Conversation, offered: dict[str, str], wants: list[str], negotiation: Negotiation
    ) -> None:
        """Leaves the conversation at the start of the pack."""
        needed = ("multi_ack_detailed", "side-band-64k")
        if lacking := [name for name in needed if name not in offered]:
            raise PointError("unsupported", f"{self._where} lacks {lacking[0]}", "upgrade that server")
        asked = _agreed(offered, *needed, "thin-pack", "ofs-delta", *["no-progress"] * (not self._progress))
        opening = _packets(_each("want", [" ".join([wants[0], *asked]), *wants[1:]])) + FLUSH
        preamble = opening
        for offer in negotiation.rounds():
            talk.channel.send([preamble + _packets(_each("have", offer)) + FLUSH])
            ready = False
            while (words := talk.line().split()) != ["NAK"]:
                if len(words) != 3:
                    raise talk.confused(" ".join(words))
                ready |= words[2] == "ready"
                if words[2] == "common":
                    negotiation.acknowledge(words[1])
            preamble = (
                opening + _packets(_each("have", negotiation.common)) if talk.channel.stateless else b""
            )
            if ready:
                break
        talk.channel.send([preamble + packet("done\n")])
        while len(talk.line().split()) == 3:
            pass  # the last answer is NAK, or ACK with an id alone


class _Conversation:
    """Reads packets from a channel."""

    def __init__(self, channel: Channel, where: str, progress: exchange.Progress | None) -> None:
        self.channel = channel
        self.words = b""
        """What the remote said beside the data: its hooks' output, and its errors."""
        self._where = where
        self._progress = progress

    def packet(self, read: Callable[[int], bytes] | None = None) -> bytes | None:
        """None for the end of a section."""
        read = read or self.channel.read
        head = read(4)
        if len(head) < 4:
            raise self._hung_up()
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
            else:
                raise self._refused(self.words + data[1:])

    def report(self, banded: bool) -> list[str]:
        return list(self.lines(BytesIO(b"".join(self.band())).read if banded else None))

    def confused(self, got: str) -> PointError:
        return PointError(
            "transport",
            f"{self._where} does not speak Git's protocol: it sent {got[:80]!r}",
            "check the URL; over SSH, check that the login prints nothing",
        )

    def _refused(self, words: bytes) -> PointError:
        return PointError("transport", f"{self._where} says: {quote(words)}", "check the URL and your access")

    def _hung_up(self) -> PointError:
        words = "\n".join(filter(None, [quote(self.words), self.channel.last_words()]))
        message = f"the connection to {self._where} ended early" + (f":\n{words}" if words else "")
        if re.search(r"Permission denied \(|Host key verification failed", words):
            return PointError("auth", message, "check that ssh can log in to that host with no prompt")
        return PointError("transport", message, "check the URL and your access, then try again")


def _verdict(report: list[str], ref: str, words: str) -> Refusal | None:
    if report[:1] != ["unpack ok"]:
        reason = f"the remote could not store the objects: {' '.join(report[:1]).removeprefix('unpack ')}"
    elif f"ok {ref}" in report:
        return None
    else:
        reasons = (line.removeprefix(f"ng {ref} ") for line in report if line.startswith(f"ng {ref} "))
        reason = next(reasons, "the remote did not report on it")
    lasting = any(re.search(_LASTING, line) for line in words.splitlines() if ref in line)
    retry = bool(re.search(_CONTENTION, reason, re.I)) and not lasting
    return Refusal(f"{quote(reason)}\n{words}".rstrip(), retry)


def _agreed(offered: dict[str, str], *wished: str) -> list[str]:
    agreed = [name for name in wished if name in offered]
    if "object-format" in offered:
        agreed.append(f"object-format={offered['object-format']}")
    return agreed + [_AGENT] * ("agent" in offered)


def _command(name: str, offered: dict[str, str], arguments: list[str]) -> bytes:
    return _packets([f"command={name}", *_agreed(offered)]) + _DELIMITER + _packets(arguments) + FLUSH


def _packets(lines: Iterable[str]) -> bytes:
    return b"".join(packet(line + "\n") for line in lines)


def _each(word: str, ids: Iterable[str]) -> list[str]:
    return [f"{word} {id}" for id in ids]
