"""Tidy and encode a commit message as `git commit -m` does."""

from __future__ import annotations

import os

from pointgit.git.config import Config
from pointgit.model.errors import PointError

_MODES = ("default", "whitespace", "scissors", "strip", "verbatim")
_SCISSORS = b" ------------------------ >8 ------------------------"
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}


def for_hooks(message: str, config: Config) -> bytes:
    text = os.fsencode(message)
    return text.removesuffix(b"\n") + b"\n" if _mode(config) == "verbatim" else _tidy(text.split(b"\n"))


def final(text: bytes, config: Config) -> bytes:
    """Return the message that the commit holds, given what the hooks left."""
    comment = os.fsencode(config.get("core.commentString") or config.get("core.commentChar") or "#")
    lines = text.split(b"\n")
    if comment + _SCISSORS in lines and config.boolean("commit.verbose"):
        lines[lines.index(comment + _SCISSORS) :] = [b""]
    if _mode(config) == "strip":
        lines = [line for line in lines if not line.startswith(comment)]
    if all(not line.strip() or line.startswith(b"Signed-off-by: ") for line in lines):
        raise PointError("commit", "the commit message is empty", "give one with -m")
    if b"\0" in text:
        raise PointError("commit", "the commit message holds a NUL byte", "remove it")
    return b"\n".join(lines) if _mode(config) == "verbatim" else _tidy(lines)


def encoded(headers: list[str], message: bytes, config: Config) -> bytes:
    """Encode a whole commit. Where it should be UTF-8, Git takes a stray byte for Latin-1."""
    encoding = config.get("i18n.commitEncoding") or "utf8"
    is_utf8 = encoding.lower() in ("utf8", "utf-8")
    content = os.fsencode("\n".join(headers + [f"encoding {encoding}"] * (not is_utf8))) + b"\n\n" + message
    return content.decode(errors="surrogateescape").translate(_AS_LATIN_1).encode() if is_utf8 else content


def _mode(config: Config) -> str:
    mode = config.get("commit.cleanup") or "default"
    if mode not in _MODES:
        raise PointError("config", f"bad value for commit.cleanup: {mode!r}", "correct that setting")
    return mode


def _tidy(lines: list[bytes]) -> bytes:
    """Remove spaces at the ends of lines, and all blank lines but single ones between others."""
    kept: list[bytes] = []
    for line in (line.rstrip(b" \t\r") for line in lines):
        if line or (kept and kept[-1]):
            kept.append(line)
    return b"\n".join(kept).rstrip(b"\n") + b"\n" * bool(kept)
