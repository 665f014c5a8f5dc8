"""Fetch and push over the network with dulwich's clients, and mend what they get wrong."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from itertools import chain
from typing import IO, Any

from dulwich.client import (
    MAX_IN_VAIN,
    GitClient,
    TCPGitClient,
    TraditionalGitClient,
    extract_object_format_from_capabilities,
)
from dulwich.errors import GitProtocolError, SendPackError
from dulwich.object_format import SHA1
from dulwich.objects import ObjectID
from dulwich.pack import UnpackedObject
from dulwich.protocol import ZERO_SHA, Protocol, pkt_line
from dulwich.refs import Ref

from pointgit.git.refs import is_valid_name
from pointgit.git.repository import GitRepository
from pointgit.git.transport.connection import (
    Choose,
    Connection,
    Options,
    Plan,
    Refusal,
    Update,
    check_format,
    file_errors,
    planned,
    quote,
    stalled,
)
from pointgit.git.transport.incoming import RETRY_OR_CHECK, BadObjects
from pointgit.git.transport.outgoing import ObjectWalk, build_pack, pack_records
from pointgit.git.transport.remotes import Address
from pointgit.model.errors import PointError

_KEPT_WORDS = 2**16
# How Git's versions, JGit and the forges say that a ref had moved or was locked.
_CONTENTION = (
    "failed to (update|lock|delete)|cannot lock|lock fail|incorrect old value|stale info"
    "|reference (already exists|does not exist)|but expected"
)
_LASTING = "exists; cannot create|Permission denied|Read-only file system|No space left"


class Forbidden(PointError):
    """Report that a server listed its refs, and then refused a whole push."""


class Server(Connection):
    """Talk to a remote that speaks Git's protocol. `dial` makes the client for one conversation."""

    def __init__(self, git: GitRepository, options: Options, path: str, dial: Callable[[], Client]) -> None:
        super().__init__(git, options)
        self._path = os.fsencode(path)
        self._dial = dial

    @file_errors()
    def fetch(
        self, prefix: str, choose: Choose, haves: Iterable[str], shared: Iterable[str] = ()
    ) -> dict[str, str]:
        found: dict[str, str] = {}

        def wants(refs: Mapping[Ref, ObjectID], depth: int | None = None) -> list[ObjectID]:
            found.update((name, id) for name, id in client.decoded(refs).items() if name.startswith(prefix))
            return [ObjectID(id.encode()) for id in dict.fromkeys(choose(dict(found)))]

        offers = _Offers(ObjectWalk(self._git).offers(haves, shared, found.values()))
        version = 2 if self._git.config.integer("protocol.version", 2) == 2 else 0
        with self._inbox.receiving() as write, closing(self._dial()) as client, client.explained():
            client.fetch_pack(
                self._path, wants, offers, write, ref_prefix=[os.fsencode(prefix)], protocol_version=version
            )
        return found

    @file_errors()
    def push(self, plan: Plan, *, haves_prefix: str) -> dict[str, Refusal | None]:
        updates: list[Update] = []
        result: dict[str, Refusal | None] = {}

        def commands(advertised: dict[Ref, ObjectID]) -> dict[Ref, ObjectID]:
            nonlocal updates, result
            refs = client.decoded(advertised)
            updates, result = planned(plan, refs)
            if any(update.new for update in updates):
                client.sending = self._to_send(updates, refs, haves_prefix)
            return {Ref(os.fsencode(each.ref)): ObjectID(each.ids[1].encode()) for each in updates}

        statuses: dict[Any, str | None] = {}
        otherwise = "the remote did not report on it"
        with closing(self._dial()) as client, client.explained():
            try:
                statuses = client.send_pack(self._path, commands, client.pack_data).ref_status or {}
            except SendPackError as error:
                cause = quote(error.args[0]).removeprefix("unpack ")
                otherwise = f"the remote could not store the objects: {cause}"
            except Forbidden as error:
                otherwise = error.message
        for ref, _, _ in updates:
            reason = statuses.get(os.fsencode(ref), otherwise)
            result[ref] = None if reason is None else _refusal(ref, reason, quote(client.words))
        return result


class _Offers:
    """Give dulwich the commits to offer. Its own walker starts at Git branches, and rejects SHA-256."""

    def __init__(self, ids: Iterator[str]) -> None:
        # dulwich stops there over HTTP. On a stream, the answers to many more could fill the pipe.
        self._ids = zip(range(MAX_IN_VAIN), ids, strict=False)

    def __next__(self) -> ObjectID | None:
        return next((ObjectID(id.encode()) for _, id in self._ids), None)

    def ack(self, sha: ObjectID, /) -> None:
        """Ignore the answer, since all offers go in one round."""

    def nak(self) -> None:
        """Ignore this answer too."""


class Client(GitClient):
    """Mend what all of dulwich's clients share. A subclass passes its traffic through `checked` and `mended`.

    dulwich pushes with SHA-1 alone, drops the remote's reason for an error, and garbles what its hooks print.
    """

    def __init__(self, git: GitRepository, options: Options, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self.sending: list[str] | None = None
        """The objects of the pack that is to be pushed, if there is one."""
        self.words = b""
        """What the remote said beside the data: its hooks' output, and its errors."""
        self._git = git
        self._options = options
        self._is_sha1 = git.objects.format is SHA1
        self._last_read = self._unfinished_line = b""
        own_format = f"object-format={git.objects.format.name}".encode()
        self._silence = [] if options.progress else [b"no-progress"]
        self._fetch_capabilities.update([own_format, *self._silence])
        self._send_capabilities.update([own_format, b"quiet"])

    def decoded(self, advertised: Mapping[Ref, ObjectID]) -> dict[str, str]:
        """Return the refs as text, without `.have`, peeled tags, and names that could lead out of `refs/`."""
        is_id = re.compile(b"[0-9a-f]{%d}" % self._git.objects.format.hex_length).fullmatch
        refs = {}
        for raw, id in advertised.items():
            if (name := os.fsdecode(raw)).startswith("refs/") and is_valid_name(name):
                if not is_id(id):
                    raise self._protocol_error(id)
                refs[name] = id.decode()
        return refs

    def pack_data(self, *_: Any, **__: Any) -> tuple[int, Iterator[UnpackedObject]]:
        ids = self.sending or []
        return len(ids), pack_records(self._git.objects, ids, self._options.progress)

    def checked(self, data: bytes, size: int) -> bytes:
        """Pass on `size` bytes to dulwich. Keep the remote's words among them, and raise its errors."""
        if len(data) < size:
            raise self._hangup_error()
        self._last_read = data
        if data.startswith(b"\2"):
            self._hear(data[1:])
        elif data.startswith((b"\3", b"ERR upload-pack: not our ref")):  # it cannot pack what it advertises
            raise BadObjects("transport", self._says(self.words + data.removeprefix(b"\3")), RETRY_OR_CHECK)
        elif data.startswith(b"ERR "):
            raise PointError("transport", self._says(data), "check the URL and your access")
        return data

    def mended(self, data: bytes) -> Iterable[bytes]:
        """Return what to send in place of a part of dulwich's request."""
        if self.protocol_version == 2:  # there dulwich asks for neither of these
            thin = pkt_line(b"thin-pack\n")
            return [data.replace(thin, b"".join([thin, *map(pkt_line, [b"ofs-delta", *self._silence])]))]
        if self.sending is None or self._is_sha1:
            return [data]
        if data[4:].startswith(ZERO_SHA + b" "):  # the old id of a new ref
            return [pkt_line(b"0" * self._git.objects.format.hex_length + data[4 + len(ZERO_SHA) :])]
        if data == pkt_line(None):
            return chain([data], build_pack(self._git.objects, self.sending, self._options.progress))
        return [data]

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Turn the ways in which dulwich fails on a malformed answer into one error."""
        try:
            yield
        except (GitProtocolError, AssertionError, IndexError, ValueError) as error:
            raise self._protocol_error(self._last_read) from error

    def last_words(self) -> str:
        """Return what ssh has printed, which may explain an answer that ended early."""
        return ""

    def _should_send_pack(self, *_: Any) -> bool:  # type: ignore[override]
        """Leave a SHA-256 pack to `mended`, since dulwich would end it with a SHA-1."""
        return self.sending is not None and self._is_sha1

    def _negotiate_upload_pack_capabilities(self, server_capabilities: set[bytes]) -> Any:
        self._require(server_capabilities, None if self.protocol_version == 2 else b"side-band-64k")
        return super()._negotiate_upload_pack_capabilities(server_capabilities)

    def _negotiate_receive_pack_capabilities(self, server_capabilities: set[bytes]) -> Any:
        self._require(server_capabilities, b"report-status")
        return super()._negotiate_receive_pack_capabilities(server_capabilities)

    def _require(self, offered: set[bytes], needed: bytes | None) -> None:
        """Refuse a server that has another object format, or lacks a capability."""
        if not offered:
            return  # an empty repository under an old Git says nothing at all
        where = self._options.where
        check_format(self._git, extract_object_format_from_capabilities(offered) or "sha1", where)
        if needed and needed not in offered:
            raise PointError("unsupported", f"{where} lacks {needed.decode()}", "upgrade that server")

    def _hear(self, words: bytes) -> None:
        """Keep the remote's words, and show each finished line as progress."""
        self.words = (self.words + words)[-_KEPT_WORDS:]
        if progress := self._options.progress:
            *lines, self._unfinished_line = re.split(rb"[\r\n]", self._unfinished_line[-_KEPT_WORDS:] + words)
            for line in filter(None, map(quote, lines)):
                progress(f"remote: {line}")

    def _says(self, words: bytes) -> str:
        return f"{self._options.where} says: {quote(words.removeprefix(b'ERR '))}"

    def _protocol_error(self, got: bytes) -> PointError:
        return PointError(
            "transport",
            f"{self._options.where} does not speak Git's protocol: it sent {os.fsdecode(got[:80])!r}",
            "check the URL; over SSH, check that the login prints nothing",
        )

    def _hangup_error(self) -> PointError:
        where, words = self._options.where, "\n".join(filter(None, [quote(self.words), self.last_words()]))
        message = f"the connection to {where} ended early"
        if words:
            message = f"{message if self._last_read else f'cannot open {where}'}:\n{words}"
        if re.search(r"Permission denied \(|Host key verification failed", words):
            return PointError("auth", message, "check that ssh can log in to that host with no prompt")
        if re.search(r"fatal: .* is corrupt", words):  # upload-pack dies of a commit that it cannot read
            return BadObjects("transport", message, RETRY_OR_CHECK)
        return PointError("transport", message, "check the URL and your access, then try again")


class StreamClient(Client, TraditionalGitClient):
    """Talk over one lasting stream, as git:// and SSH do."""

    _stream: Protocol | None = None

    def close(self) -> None:
        """Close the stream, which dulwich leaves open if it cannot read the first answer."""
        if self._stream:
            self._stream.close()

    def _connect(
        self, cmd: bytes, path: str | bytes, protocol_version: int | None = None
    ) -> tuple[Protocol, Callable[[], bool], IO[bytes] | None]:
        try:
            self._stream = stream = super()._connect(cmd, path, protocol_version)[0]
        except (OSError, UnicodeError, GitProtocolError) as error:
            message = f"cannot reach {self._options.where}: {error}"
            raise PointError("transport", message, "check the URL and the network") from None

        def read(size: int) -> bytes:
            data = b""
            with self._stream_errors():
                data = stream.read(size)
            return self.checked(data, size)

        def write(data: bytes) -> None:
            for part in self.mended(data):
                with self._stream_errors():
                    stream.write(part)

        return Protocol(read, write), lambda: False, None

    @contextmanager
    def _stream_errors(self) -> Iterator[None]:
        try:
            with suppress(ConnectionError):  # the remote's reason may still be there to be read
                yield
        except TimeoutError:
            raise stalled(self._options.where, self._options.timeout) from None
        except OSError as error:
            raise PointError("transport", f"lost {self._options.where}: {error}", "try again") from None


class DaemonClient(StreamClient, TCPGitClient):
    """Talk to `git daemon`."""

    def __init__(self, git: GitRepository, options: Options, address: Address) -> None:
        super().__init__(git, options, address.host, address.port, timeout=options.timeout)


def _refusal(ref: str, reason: str, words: str) -> Refusal:
    """Word a server's refusal of a ref, and judge whether another try may succeed."""
    lasting = any(re.search(_LASTING, line) for line in words.splitlines() if ref in line)
    retry = bool(re.search(_CONTENTION, reason, re.I)) and not lasting
    return Refusal(f"{quote(reason)}\n{words}".rstrip(), retry)
