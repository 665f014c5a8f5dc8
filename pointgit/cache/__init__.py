"""Keep what can be worked out again from the repository. Deleting any of it changes no answer."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

from pointgit.git.files import Files


@contextmanager
def last_answers(path: Path, files: Files) -> Iterator[tuple[Mapping[str, str], dict[str, str]]]:
    """Give the few answers that the last run kept in a file, and a place for this run's, to replace them.

    A file that is damaged, or cannot be written, only costs time.
    """
    old, new = dict[str, str](), dict[str, str]()
    with suppress(OSError):
        checksum, _, content = path.read_bytes().partition(b" ")
        old = json.loads(content) if content and checksum == b"%d" % crc32(content) else {}
    yield old, new
    if new != old:
        content = json.dumps(new).encode()
        with suppress(OSError):
            files.replace(path, b"%d %s" % (crc32(content), content))
