"""What to do when the file system refuses."""

from __future__ import annotations

import errno
from collections.abc import Mapping


def explain(error: OSError, env: Mapping[str, str]) -> tuple[str, str]:
    """A message and a hint."""
    message = ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return message, "free some space, then run the command again"
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return (
            message,
            "Point keeps everything in the Git directory: make that writable, then run the command again",
        )
    return message, "point doctor"
