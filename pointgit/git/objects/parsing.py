"""Parse commits, trees and Git's numbers from their bytes. Malformed ones raise ValueError.

dulwich's classes take several times as long for each (benchmarks/plain_dulwich.py), which a walk over
thousands of them cannot afford.
"""

import re
from typing import NamedTuple

DIRECTORY, FILE, EXECUTABLE, SYMLINK, GITLINK = 0o040000, 0o100644, 0o100755, 0o120000, 0o160000


def canonical_mode(mode: int) -> int:
    """Reduce a file's mode to what Git keeps: its type, and whether its owner may run it."""
    kind = mode & 0o170000
    return kind if kind != 0o100000 else EXECUTABLE if mode & 0o100 else FILE


class Signature(NamedTuple):
    person: str
    """`Name <address>`."""
    time: int
    offset: int
    """Seconds east of UTC."""

    @property
    def date(self) -> str:
        """Format the date as Git stores it: `1798880826 +0100`."""
        hours, minutes = divmod(abs(self.offset) // 60, 60)
        return f"{self.time} {'-' if self.offset < 0 else '+'}{hours:02}{minutes:02}"

    @property
    def line(self) -> str:
        return f"{self.person} {self.date}"


class CommitRecord(NamedTuple):
    id: str
    tree: str
    parents: tuple[str, ...]
    author: Signature
    message: str


class TreeEntry(NamedTuple):
    name: bytes
    mode: int
    id: str


def parse_links(content: bytes, id_length: int) -> tuple[str, list[str], bytes]:
    """Return a commit's tree and parents, and all that follows `author `."""
    head, _, rest = content.partition(b"\nauthor ")
    words = head.decode("latin-1").split()
    # Ids become file names, so nothing but their digits may pass.
    digits = "".join(words[1::2])
    if words[::2] != ["tree", *["parent"] * (len(words) // 2 - 1)] or digits.strip("0123456789abcdef"):
        raise ValueError("it does not start with a tree and parents")
    if len(digits) != id_length * (len(words) // 2) or not rest or len(words) % 2:
        raise ValueError("it lacks an id or an author")
    return words[1], words[3::2], rest


def parse_commit(id: str, content: bytes) -> CommitRecord:
    tree, parents, rest = parse_links(content, len(id))
    headers, _, message = rest.decode("utf-8", "surrogateescape").partition("\n\n")
    return CommitRecord(id, tree, tuple(parents), parse_signature(headers.partition("\n")[0]), message)


def parse_tree(content: bytes, id_bytes: int) -> list[TreeEntry]:
    found = re.findall(rb"(?s)([0-7]+) ([^\0]+)\0(.{%d})" % id_bytes, content)
    if sum(len(mode) + len(name) for mode, name, _ in found) + len(found) * (id_bytes + 2) != len(content):
        raise ValueError("an entry is cut short or garbled")
    return [TreeEntry(name, int(mode, 8), id.hex()) for mode, name, id in found]


def parse_signature(line: str) -> Signature:
    """Parse an author or committer line. Like Git, take a missing or garbled date for the start of 1970."""
    person, bracket, date = line.rpartition(">")
    time, _, zone = date.strip().partition(" ")
    if not (time.isdecimal() and zone[1:].isdecimal()):
        return Signature(person + bracket, 0, 0)
    hours, minutes = divmod(int(zone[1:]), 100)
    return Signature(person + bracket, int(time), (hours * 60 + minutes) * (-60 if zone[0] == "-" else 60))


def read_varint(data: bytes, at: int) -> tuple[int, int]:
    """Return Git's variable-length number, in which each further byte also adds one, and its end."""
    value = data[at] & 0x7F
    while data[at] & 0x80:
        at += 1
        value = (value + 1) << 7 | data[at] & 0x7F
    return value, at + 1


def pack_varint(value: int) -> bytes:
    encoded = [value & 0x7F]
    while value := value >> 7:
        value -= 1
        encoded.append(0x80 | value & 0x7F)
    return bytes(reversed(encoded))
