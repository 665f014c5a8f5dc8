"""Remove the secrets from a save's events and message, before any of them reaches an object or a capture."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pointgit.model import events
from pointgit.model.errors import PointError
from pointgit.model.secrets.records import Asking
from pointgit.model.secrets.redactor import Redactor
from pointgit.model.segment import Line, batches, joined
from pointgit.operations.project import Project
from pointgit.sessions import secrets
from pointgit.sessions.state import Record

_SCAN_BYTES = 2**20
_MAX_MESSAGE = 100_000
_MAX_COMMIT_TITLE = 1000


class Message(NamedTuple):
    text: str | None
    redactions: int = 0


class Cleaned(NamedTuple):
    lines: Iterable[Line]
    """One for each line that was given, in order. They can be read once."""
    message: Message
    redactor: Redactor
    """For the rest of the Point: a title made from its events or its commit, and its manifest."""


class _Scan(NamedTuple):
    changed: dict[int, Line]
    """By their place in the batch."""
    known: int
    """How many secrets were known at its end."""

    def applied_to(self, batch: list[Line]) -> list[Line]:
        return [self.changed.get(number, line) for number, line in enumerate(batch)]


def clean(project: Project, record: Record | None, lines: Iterable[Line], message: Message) -> Cleaned:
    """Remove the secrets from all the new events of one save, capture or catch-up, and from its message.

    `lines` can be read any number of times. `record` is the Session's, and the caller holds its lock.
    It is None in a dry run, which writes nothing.
    """
    redactor = project.redactor
    asking = secrets.read_asking(record) if record else {}
    asked = dict(asking)
    # A secret may be recognised only after it was used, so all is scanned before any line is given out.
    scans = [_scan(redactor, batch, asking) for batch in batches(lines, _SCAN_BYTES)]
    message = clean_message(redactor, message)
    if record:
        secrets.remember(project.git, redactor.known)
        if asking != asked:
            secrets.write_asking(project.git, record, asking)
    return Cleaned(_marked(redactor, lines, scans), message, redactor)


def clean_message(redactor: Redactor, message: Message) -> Message:
    """Remove a message's secrets, and lay it out as a title and a summary."""
    if message.text and len(message.text) > _MAX_MESSAGE:
        raise PointError("input", f"the message is over {_MAX_MESSAGE:,} characters", "shorten it")
    text = (message.text or "").encode("utf-8", "backslashreplace").decode()
    text, finds = redactor.text(text.replace("\0", "").replace("\r\n", "\n").strip())
    title, _, summary = text.partition("\n")
    # Git takes everything up to the first blank line as the title.
    text = "\n\n".join(filter(None, (title, summary.strip("\n"))))
    return Message(text or None, message.redactions + len(finds))


def commit_title(project: Project, redactor: Redactor, commit: str) -> Message:
    """Return a code commit's subject as a Point's message."""
    # Cut only after redacting, since no rule would know half a secret.
    title, finds = redactor.text(project.git.objects.commit(commit).message.partition("\n")[0])
    return clean_message(redactor, Message(title[:_MAX_COMMIT_TITLE], len(finds)))


def _scan(redactor: Redactor, batch: list[Line], asking: Asking | None) -> _Scan:
    cleaned, finds = redactor.lines(joined(batch), asking)
    changed = {}
    for number, (line, data) in enumerate(zip(batch, cleaned.split(b"\n") if finds else (), strict=False)):
        if len(data) > events.MAX_EVENT_BYTES:
            raise events.too_large("an event, once its secrets are marked")
        if data != line.data:
            marks = max(1, data.count(b"[REDACTED:") - line.data.count(b"[REDACTED:"))
            changed[number] = Line(data, line.keys, line.redactions + marks)
    return _Scan(changed, len(redactor.known))


def _marked(redactor: Redactor, lines: Iterable[Line], scans: list[_Scan]) -> Iterator[Line]:
    """Yield the lines as their scans left them, less the secrets that only a later scan recognised."""
    for batch, scan in zip(batches(lines, _SCAN_BYTES), scans, strict=True):
        batch = scan.applied_to(batch)
        if scan.known < len(redactor.known) and any(redactor.known.find(joined(batch))):
            batch = _scan(redactor, batch, None).applied_to(batch)
        yield from batch
