"""What to do when the file system or a runtime's sandbox refuses.

Point only names the narrowest remedy. Applying it is the user's decision.
"""

from __future__ import annotations

import errno
import os
from collections.abc import Mapping

from pointgit.model.errors import PointError

_FORBIDDEN = (errno.EROFS, errno.EACCES, errno.EPERM)

_CODEX_RULE = (
    "ask the user to approve running this one command outside the sandbox\n"
    'to allow it from now on, the user can put prefix_rule(pattern=["point"], decision="allow") in '
    "~/.codex/rules/point.rules; it covers a plain `point ...` with no pipe or redirect"
)
_GEMINI = (
    "Gemini CLI turns off credential helpers and core.sshCommand in its shell: "
    "ask the user to run this command in a terminal of their own"
)


def explain(error: PointError | OSError, env: Mapping[str, str]) -> PointError:
    """The error as it should be reported in this environment."""
    in_codex = bool(env.get("CODEX_THREAD_ID") or env.get("CODEX_VERSION"))
    if isinstance(error, OSError):
        error = _from_system(error)
    # The sandbox lets a command read, so a file that cannot be read is not its doing.
    writing = error.kind == "io" and not error.message.startswith("cannot read")
    if in_codex and writing and any(os.strerror(code) in error.message for code in _FORBIDDEN):
        return PointError(
            "io", f"{error.message}\nCodex's sandbox makes the Git directory read-only", _CODEX_RULE
        )
    if error.kind == "transport" and env.get("CODEX_SANDBOX_NETWORK_DISABLED"):
        return PointError("transport", f"{error.message}\nCodex's sandbox has no network", _CODEX_RULE)
    if error.kind == "auth" and env.get("GEMINI_CLI"):
        return PointError("auth", error.message, _GEMINI)
    return error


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
