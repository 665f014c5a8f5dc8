"""Define a Point, and the rules that every read of one applies."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from pointgit.model.errors import PointError
from pointgit.model.events import Event

Manifest = dict[str, Any]

VERSION = 1
MANIFEST_FILE = "manifest.json"
SEGMENT_FILE = "session.jsonl"
MAX_MANIFEST_BYTES = 1_000_000
DEFAULT_BRANCH = "master"
NO_AUTHOR = "Point", "point@point.invalid"
"""The name and address on a Point that was saved with no Git identity."""


class Point(NamedTuple):
    """Describe an immutable commit with the new events of a Session. The events are read on demand."""

    id: str
    parents: tuple[str, ...]
    generation: int
    event_count: int
    author: str
    message: str
    manifest_json: bytes
    segment_id: str
    read_blob: Callable[[str], bytes]

    def __repr__(self) -> str:
        return f"<Point {short(self.id)} {self.title!r}>"

    @property
    def title(self) -> str:
        return self.message.partition("\n")[0]

    @property
    def summary(self) -> str:
        return self.message.partition("\n")[2].strip("\n")

    @property
    def manifest(self) -> Manifest:
        """Parse the manifest, anew on each use."""
        manifest: Manifest = json.loads(self.manifest_json)
        return manifest

    @property
    def session(self) -> str | None:
        """Return the id of the Session that it came from, or None if that was anonymous."""
        id = self.manifest["source"].get("session")
        return id if isinstance(id, str) else None

    @property
    def is_draft(self) -> bool:
        """Tell whether it was saved without being asked for. It may have been accepted since."""
        source = self.manifest["source"]
        return bool(source.get("automatic") or source.get("imported"))

    @property
    def segment(self) -> bytes:
        """Read the stored bytes of `session.jsonl`."""
        segment = self.read_blob(self.segment_id)
        lines = segment.count(b"\n") + (segment[-1:] not in b"\n")
        # Readers of a JSONL stream count lines to tell a Point's header from an event.
        if lines != self.event_count:
            raise damaged(self.id, f"it holds {lines} events, but its manifest says {self.event_count}")
        return segment

    @property
    def lines(self) -> list[bytes]:
        return self.segment.split(b"\n")[: self.event_count]

    @property
    def events(self) -> list[Event]:
        try:
            events = [json.loads(line) for line in self.lines]
        except (ValueError, RecursionError) as error:
            raise damaged(self.id, f"an event is not valid JSON: {error}") from None
        if not all(isinstance(event, dict) for event in events):
            raise damaged(self.id, "an event is not an object")
        return events


def parse_manifest(id: str, content: bytes, commit_parents: Sequence[str]) -> Manifest:
    """Check what a walk and a reader rely on. The full schema is for Points that come from outside."""
    if len(content) > MAX_MANIFEST_BYTES:
        raise damaged(id, f"its manifest is over {MAX_MANIFEST_BYTES // 10**6} MB")
    try:
        manifest = json.loads(content.decode())
    except (ValueError, RecursionError) as error:
        raise damaged(id, f"its manifest is not valid JSON: {error}") from None
    if not isinstance(manifest, dict) or type(manifest.get("version")) is not int or manifest["version"] < 1:
        raise damaged(id, "its manifest has no version")
    if manifest["version"] > VERSION:
        raise PointError(
            "unsupported",
            f"Point {short(id)} has format version {manifest['version']}, and this Point reads {VERSION}",
            "upgrade pointgit",
        )
    if manifest.get("parents") != list(commit_parents):
        raise damaged(id, "the parents in its manifest differ from its commit's parents")
    for key, kind in (("generation", int), ("events", int), ("source", dict), ("git", dict)):
        if type(manifest.get(key)) is not kind:
            raise damaged(id, f"its manifest has no valid {key}")
    return manifest


def damaged(id: str, cause: str) -> PointError:
    return PointError("damaged", f"Point {id} is damaged: {cause}", "point doctor")


def short(id: str) -> str:
    return id[:12]
