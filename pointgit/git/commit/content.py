"""Build the content of a commit as `git commit -m` does: tidy its message, encode it and sign it."""

from __future__ import annotations

import os
from pathlib import Path

from pointgit.git import hooks, system
from pointgit.git.config import Config, expand_home
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

_MODES = ("default", "whitespace", "scissors", "strip", "verbatim")
_SCISSORS = b" ------------------------ >8 ------------------------"
_AS_LATIN_1 = {0xDC00 + byte: byte for byte in range(0x80, 0x100)}
_SIGNERS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
_SIGNING_HINT = "correct user.signingKey and the gpg.* settings, or turn commit.gpgSign off"


def message_for_hooks(message: str, config: Config) -> bytes:
    text = os.fsencode(message)
    return text.removesuffix(b"\n") + b"\n" if _mode(config) == "verbatim" else _tidy(text.split(b"\n"))


def final_message(text: bytes, config: Config) -> bytes:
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


def signed(git: GitRepository, commit: bytes, committer: str) -> bytes:
    """Add a signature to a commit. `committer` is `Name <address>`, the default key."""
    format = git.config.get("gpg.format") or "openpgp"
    if format not in _SIGNERS:
        raise PointError("config", f"bad value for gpg.format: {format!r}", "use openpgp, x509 or ssh")
    keys = {f"gpg.{format}.program", *(["gpg.program"] if format == "openpgp" else [])}
    named = [setting.value for setting in git.config.settings if setting.key in keys]
    program = expand_home(named[-1], git.env) if named else _SIGNERS[format]
    key = git.config.get("user.signingKey")
    if format == "ssh":
        signature = _ssh(git, program, key or _default_ssh_key(git), commit)
    else:
        signature = _gpg(git, program, key or committer, commit)
    name = b"gpgsig-sha256 " if git.objects.format.name == "sha256" else b"gpgsig "
    headers, _, message = commit.partition(b"\n\n")
    return headers + b"\n" + name + b"\n ".join(signature.splitlines()) + b"\n\n" + message


def _gpg(git: GitRepository, program: str, key: str, payload: bytes) -> bytes:
    done = hooks.run_program(git, [program, "--status-fd=2", "-bsau", key], payload)
    if done.status or "[GNUPG:] SIG_CREATED " not in done.stderr:
        raise _failure(program, done)
    return done.stdout


def _ssh(git: GitRepository, program: str, key: str, payload: bytes) -> bytes:
    from tempfile import TemporaryDirectory

    with TemporaryDirectory() as scratch:
        unsigned, public, signature = (Path(scratch, name) for name in ("commit", "key", "commit.sig"))
        unsigned.write_bytes(payload)
        if key.startswith(("key::", "ssh-")):
            public.write_text(key.removeprefix("key::"), "utf-8")
            options = ["-f", str(public), "-U"]
        else:
            options = ["-f", expand_home(key, git.env)]
        done = hooks.run_program(git, [program, "-Y", "sign", "-n", "git", *options, str(unsigned)])
        if done.status or not signature.exists():
            raise _failure(program, done)
        return signature.read_bytes()


def _default_ssh_key(git: GitRepository) -> str:
    command = git.config.get("gpg.ssh.defaultKeyCommand")
    if not command:
        raise PointError(
            "commit", "commit.gpgSign asks for an SSH signature, but no key is set", _SIGNING_HINT
        )
    done = hooks.run_program(git, system.through_shell(command, (), git.env))
    key = done.stdout.decode(errors="replace").partition("\n")[0]
    if done.status or not key.startswith(("key::", "ssh-")):
        raise _failure("gpg.ssh.defaultKeyCommand", done)
    return key


def _failure(program: str, done: hooks.Finished) -> PointError:
    said = [line for line in done.stderr.splitlines() if not line.startswith("[GNUPG:]")]
    return PointError(
        "commit", "\n".join([f"cannot sign the commit: {program} failed", *said]), _SIGNING_HINT
    )
