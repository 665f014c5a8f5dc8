"""Turn a refusal by the file system or a runtime's sandbox into an error with a remedy."""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping

from pointgit.adapters import detect
from pointgit.model.errors import PointError

_FORBIDDEN = (errno.EROFS, errno.EACCES, errno.EPERM)


def explain(error: PointError | OSError, env: Mapping[str, str]) -> PointError:
    """Return the error as it should be reported in this environment."""
    return detect.explain(_from_system(error) if isinstance(error, OSError) else error, env)


def _from_system(error: OSError) -> PointError:
    name = os.fsdecode(error.filename) if isinstance(error.filename, (str, bytes)) else None
    message = ": ".join(str(part) for part in (name, error.strerror or error) if part)
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return PointError("io", message, "free some space, then run the command again")
    if error.errno in _FORBIDDEN:
        return PointError("io", message, "make the Git directory writable, then run the command again")
    if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.EISDIR):
        return PointError("io", message, "check the path; if it lies in the Git directory: point doctor")
    return PointError("io", message, "point doctor")
