"""Sign a commit with the program and key that Git would use."""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory

from pointgit.git import programs, system
from pointgit.git.config import expand_home
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError

_PROGRAMS = {"openpgp": "gpg", "x509": "gpgsm", "ssh": "ssh-keygen"}
_HINT = "correct user.signingKey and the gpg.* settings, or turn commit.gpgSign off"


def signed(git: GitRepository, commit: bytes, committer: str) -> bytes:
    """Add a signature to a commit. `committer` is `Name <address>`, the default key."""
    format = git.config.get("gpg.format") or "openpgp"
    if format not in _PROGRAMS:
        raise PointError("config", f"bad value for gpg.format: {format!r}", "use openpgp, x509 or ssh")
    keys = {f"gpg.{format}.program", *(["gpg.program"] if format == "openpgp" else [])}
    named = [setting.value for setting in git.config.settings if setting.key in keys]
    program = expand_home(named[-1], git.env) if named else _PROGRAMS[format]
    key = git.config.get("user.signingKey")
    if format == "ssh":
        signature = _ssh(git, program, key or _default_ssh_key(git), commit)
    else:
        signature = _gpg(git, program, key or committer, commit)
    name = b"gpgsig-sha256 " if git.objects.format.name == "sha256" else b"gpgsig "
    headers, _, message = commit.partition(b"\n\n")
    return headers + b"\n" + name + b"\n ".join(signature.splitlines()) + b"\n\n" + message


def _gpg(git: GitRepository, program: str, key: str, payload: bytes) -> bytes:
    done = programs.run(git, [program, "--status-fd=2", "-bsau", key], payload)
    if done.status or "[GNUPG:] SIG_CREATED " not in done.stderr:
        raise _failure(program, done)
    return done.stdout


def _ssh(git: GitRepository, program: str, key: str, payload: bytes) -> bytes:
    with TemporaryDirectory() as scratch:
        unsigned, public, signature = (Path(scratch, name) for name in ("commit", "key", "commit.sig"))
        unsigned.write_bytes(payload)
        if key.startswith(("key::", "ssh-")):
            public.write_text(key.removeprefix("key::"), "utf-8")
            options = ["-f", str(public), "-U"]
        else:
            options = ["-f", expand_home(key, git.env)]
        done = programs.run(git, [program, "-Y", "sign", "-n", "git", *options, str(unsigned)])
        if done.status or not signature.exists():
            raise _failure(program, done)
        return signature.read_bytes()


def _default_ssh_key(git: GitRepository) -> str:
    command = git.config.get("gpg.ssh.defaultKeyCommand")
    if not command:
        raise PointError("commit", "commit.gpgSign asks for an SSH signature, but no key is set", _HINT)
    done = programs.run(git, system.through_shell(command, (), git.env))
    key = done.stdout.decode(errors="replace").partition("\n")[0]
    if done.status or not key.startswith(("key::", "ssh-")):
        raise _failure("gpg.ssh.defaultKeyCommand", done)
    return key


def _failure(program: str, done: programs.Finished) -> PointError:
    said = [line for line in done.stderr.splitlines() if not line.startswith("[GNUPG:]")]
    return PointError("commit", "\n".join([f"cannot sign the commit: {program} failed", *said]), _HINT)
