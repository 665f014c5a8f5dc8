"""Git's pack protocol: version 2 or 0 to fetch, and 0 to push.

dulwich's client negotiates in one blind round over HTTP, reads the process's environment,
rewrites `shallow` and the object format, and cannot push with SHA-256.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import closing
from itertools import chain
from typing import NamedTuple

from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport import exchange, packing, packs
from pointgit.git.transport.exchange import Choose, Options, Plan, Refusal, quote
from pointgit.git.transport.history import History, Negotiation, to_send
from pointgit.git.transport.packets import DELIMITER, FLUSH, Channel, Conversation, packet, packets
from pointgit.model.errors import PointError

_AGENT = "agent=pointgit"
# How Git's versions, JGit and the forges say that a ref had moved or was locked.
_CONTENTION = (
    "failed to (update|lock|delete)|cannot lock|lock fail|incorrect old value|stale info"
    "|reference (already exists|does not exist)|but expected"
)
_LASTING = "exists; cannot create|Permission denied|Read-only file system|No space left"


class _Advertisement(NamedTuple):
    version: int
    capabilities: dict[str, str]
    refs: dict[str, str]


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
        self._pack_options = ["thin-pack", "ofs-delta"] + ([] if options.progress else ["no-progress"])

    def fetch(self, prefix: str, choose: Choose, haves: Iterable[str]) -> dict[str, str]:
        version = 2 if self._git.config.integer("protocol.version", 2) == 2 else 0
        with closing(self._dial("git-upload-pack", version)) as channel:
            talk = Conversation(channel, self._where, self._progress)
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
            talk = Conversation(channel, self._where, self._progress)
            _, offered, refs = self._advertisement(talk)
            updates, result = exchange.planned(plan, refs)
            if not updates:
                return result
            self._require(offered, "report-status")
            commands = [update.line for update in updates]
            asked = _agreed(offered, "report-status", "side-band-64k", "quiet")
            commands[0] += "\0" + " ".join(asked)
            request: Iterable[bytes] = [b"".join(map(packet, commands)) + FLUSH]
            if any(update.new for update in updates):
                ids = to_send(self._git, updates, refs, haves_prefix)
                request = chain(request, packing.build(self._git.objects, ids, self._progress))
            channel.send(request)
            report = talk.report(banded="side-band-64k" in asked)
            return result | {ref: _verdict(report, ref, quote(talk.words)) for ref, _, _ in updates}

    def _advertisement(self, talk: Conversation) -> _Advertisement:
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

    def _require(self, offered: dict[str, str], *names: str) -> None:
        for name in names:
            if name not in offered:
                raise PointError("unsupported", f"{self._where} lacks {name}", "upgrade that server")

    def _refs(self, talk: Conversation, lines: Iterable[str]) -> dict[str, str]:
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
        self, talk: Conversation, offered: dict[str, str], wants: list[str], negotiation: Negotiation
    ) -> None:
        """Leaves the conversation at the start of the pack."""
        asked = self._pack_options + _each("want", wants)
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
        self, talk: Conversation, offered: dict[str, str], wants: list[str], negotiation: Negotiation
    ) -> None:
        """Leaves the conversation at the start of the pack."""
        needed = ("multi_ack_detailed", "side-band-64k")
        self._require(offered, *needed)
        asked = _agreed(offered, *needed, *self._pack_options)
        opening = packets(_each("want", [" ".join([wants[0], *asked]), *wants[1:]])) + FLUSH
        preamble = opening
        for offer in negotiation.rounds():
            talk.channel.send([preamble + packets(_each("have", offer)) + FLUSH])
            ready = False
            while (words := talk.line().split()) != ["NAK"]:
                if len(words) != 3:
                    raise talk.confused(" ".join(words))
                ready |= words[2] == "ready"
                if words[2] == "common":
                    negotiation.acknowledge(words[1])
            preamble = opening + packets(_each("have", negotiation.common)) if talk.channel.stateless else b""
            if ready:
                break
        talk.channel.send([preamble + packet("done\n")])
        while len(talk.line().split()) == 3:
            pass  # the last answer is NAK, or ACK with an id alone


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
    if "agent" in offered:
        agreed.append(_AGENT)
    return agreed


def _command(name: str, offered: dict[str, str], arguments: list[str]) -> bytes:
    return packets([f"command={name}", *_agreed(offered)]) + DELIMITER + packets(arguments) + FLUSH


def _each(word: str, ids: Iterable[str]) -> list[str]:
    return [f"{word} {id}" for id in ids]
