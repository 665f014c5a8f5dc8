"""Teach Point to read Quill, a made-up agent. `pip install ./examples/adapter` is all that it takes.

Quill keeps each Session in ~/.quill/ID.jsonl, and gives its commands the id in QUILL_SESSION:

    {"quill": 1, "id": "s1", "cwd": "/home/dev/shop", "at": "2027-01-02T10:00:00Z"}
    {"n": 1, "at": "2027-01-02T10:00:01Z", "chat": {"role": "user", "content": "Bound the retries."}}
"""

from pointgit.adapters import records
from pointgit.adapters.dialects import Reader, Stamp, digest
from pointgit.adapters.interface import Started, Transcript
from pointgit.adapters.runtime import Runtime


class QuillReader(Reader):
    def entries(self, record):
        if "chat" in record:  # An OpenAI message.
            stamp = Stamp(digest(self.transcript.session, record["n"]), record["at"])
            yield from self.openai(stamp, record["chat"])
        elif "quill" not in record:
            self.skip(next(iter(record)))


class Quill(Runtime):
    agent = "quill"
    title = "Quill"
    programs = ("quill",)
    folder = ".quill"
    session_variable = "QUILL_SESSION"
    transcripts = ("*.jsonl",)
    reader = QuillReader
    shell_tools = ("shell",)
    edit_tools = {"amend": {"path": "page", "old": "was", "new": "now"}}

    def recognise(self, path, record):
        return Transcript(self.agent, record["id"], path) if "quill" in record else None

    def started(self, path):
        header = next(records.first(path), {})
        return Started(header["at"], Transcript(self.agent, header["id"], path), header["cwd"])


RUNTIME = Quill()
