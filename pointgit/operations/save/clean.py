"""Remove the secrets from a save's events and message, before any of them reaches an object or a capture."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pointgit.model import events
from pointgit.model.errors import PointError
from pointgit.model.secrets.redactor import Redactor
from pointgit.model.segment import Line, batches, joined
from pointgit.operations.project import Project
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


def clean(project: Project, record: Record | None, lines: Iterable[Line], message: Message) -> Cleaned:
    """Remove the secrets from all the new events of one save, capture or catch-up, and from its message.

    `lines` can be read any number of times. `record` is the Session's, and the caller holds its lock.
    It is None in a dry run, which writes nothing.
    """
    redactor = project.redactor
    return Cleaned(_redacted(redactor, lines), clean_message(redactor, message), redactor)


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


def _redacted(redactor: Redactor, lines: Iterable[Line]) -> Iterator[Line]:
    for batch in batches(lines, _SCAN_BYTES):
        cleaned, finds = redactor.lines(joined(batch))
        if not finds:
            yield from batch
            continue
        for line, data in zip(batch, cleaned.split(b"\n"), strict=False):
            if len(data) > events.MAX_EVENT_BYTES:
                raise events.too_large("an event, once its secrets are marked")
            if data != line.data:
                line = Line(data, line.keys, line.redactions + len(redactor.lines(line.data)[1]))
            yield line
