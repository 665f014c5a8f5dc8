"""Turn a file's bytes into a blob's: encoding, line ends and `$Id$`, as the attributes ask."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable

from pointgit.git.config import Config, parse_boolean
from pointgit.git.worktree.rules import Value
from pointgit.model.errors import PointError

_CONTROLS = bytes({*range(32), 127} - set(b"\b\t\n\f\r\x1b"))


class Conversion:
    def __init__(self, attributes: dict[bytes, Value], config: Config) -> None:
        self._config = config
        self._ident = attributes.get(b"ident") is True
        self._encoding = _word(attributes.get(b"working-tree-encoding"))
        driver = _word(attributes.get(b"filter"))
        active = any(config.get(f"filter.{driver}.{name}") for name in ("clean", "process"))
        self.filter = driver if active or config.boolean(f"filter.{driver}.required") else None
        """The driver whose program comes before all of this. Running it is left to the caller."""

        autocrlf = (config.get("core.autocrlf") or "").lower()
        automatic = autocrlf == "input" or parse_boolean(autocrlf, "core.autocrlf")
        eol = attributes.get(b"eol") if attributes.get(b"eol") in (b"lf", b"crlf") else None
        stated = (attributes.get(name) for name in (b"text", b"crlf"))
        self._text = next(
            (value for value in stated if value in (True, False, b"auto", b"input")),
            True if eol else b"auto" if automatic else False,
        )
        if eol or self._text == b"input":
            self._checks_out_crlf = eol == b"crlf"
        elif automatic:
            self._checks_out_crlf = autocrlf != "input"
        else:
            default = (config.get("core.eol") or "native").lower()
            self._checks_out_crlf = default == "crlf" or (default == "native" and os.linesep == "\r\n")

    @property
    def changes_nothing(self) -> bool:
        return not (self.filter or self._text or self._ident or self._encoding)

    def leaves_alone(self, blocks: Iterable[bytes]) -> bool:
        """Tell, in little memory, whether `apply` is sure neither to change nor to refuse some content."""
        if self.filter or self._ident or self._encoding or not self._text:
            return self.changes_nothing
        has_returns = False
        for block in blocks:
            if self._text == b"auto" and b"\0" in block:
                return True
            has_returns = has_returns or b"\r" in block
        return not has_returns and not (self._checks_out_crlf and self._is_strict)

    @property
    def _is_strict(self) -> bool:
        setting = self._config.get("core.safecrlf") or "warn"
        return setting.lower() != "warn" and parse_boolean(setting, "core.safecrlf")

    def apply(self, content: bytes, staged: Callable[[], bytes], *, storing: str | None = None) -> bytes:
        """Convert content. `staged` gives its present blob. With a name in `storing`, refuse as Git does."""
        if self._encoding and content:
            content = self._recode(content, self._encoding, storing)
        guessed = self._text == b"auto"
        if self._text and not (guessed and _is_binary(content)):
            # Where Git has to guess, a file that was committed with CRLF keeps it.
            kept = b"\r\n" not in content or (guessed and _is_crlf_text(staged()))
            before, content = content, content if kept else content.replace(b"\r\n", b"\n")
            if storing:
                self._check_round_trip(storing, before, converted=not kept)
        return re.sub(rb"\$Id:[^$\n]*\$", b"$Id$", content) if self._ident else content

    def _recode(self, content: bytes, encoding: str, storing: str | None) -> bytes:
        codec = encoding.upper().replace("UTF-16LE-BOM", "UTF-16")
        family = codec.replace("-", "")
        marked = content.startswith((b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff"))
        try:
            if family.startswith(("UTF16", "UTF32")) and marked == family.endswith(("LE", "BE")):
                raise UnicodeError("it must not have a byte-order mark" if marked else "no byte-order mark")
            return content if family == "UTF8" else content.decode(codec).encode()
        except (LookupError, UnicodeError) as error:
            if not storing:
                return content
            raise PointError(
                "commit",
                f"cannot read {storing!r} as {encoding}: {error}",
                "correct the file, or its working-tree-encoding attribute",
            ) from None

    def _check_round_trip(self, name: str, content: bytes, converted: bool) -> None:
        if not self._is_strict:
            return
        crlf = content.count(b"\r\n")
        if self._checks_out_crlf:
            changes = content.count(b"\n") > crlf and (converted or not crlf)
        else:
            changes = converted
        if changes:
            raise PointError(
                "commit",
                f"a checkout would change the line ends of {name!r}, and core.safecrlf forbids that",
                f"save it with {'CRLF' if self._checks_out_crlf else 'LF'} line ends",
            )


def _word(value: Value) -> str | None:
    return os.fsdecode(value) if isinstance(value, bytes) else None


def _is_crlf_text(content: bytes) -> bool:
    return b"\r\n" in content and not _is_binary(content)


def _is_binary(content: bytes) -> bool:
    returns = content.count(b"\r")
    if b"\0" in content or returns != content.count(b"\r\n"):
        return True
    others = len(content.translate(None, _CONTROLS))
    printable = others - returns - content.count(b"\n")
    return printable >> 7 < len(content) - others - content.endswith(b"\x1a")
