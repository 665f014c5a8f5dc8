import os
import shutil
import tempfile

import pytest

from pointgit.git.commit import commit
from pointgit.git.repository import GitRepository
from pointgit.model.errors import PointError
from support import Repo, run


def tool(name):
    return shutil.which(name, path=os.defpath) or pytest.skip(f"{name} is not installed")


def signed_commit(repo, settings, env=None):
    for key, value in {"commit.gpgSign": "yes", **settings}.items():
        repo.git("config", key, value)
    repo.write("new", "new")
    with GitRepository(repo.path, {**os.environ, **(env or {})}) as git:
        return commit(git, "Signed\n\nBody", paths=["new"]).id


@pytest.mark.parametrize("format", ["sha1", "sha256"])
def test_git_verifies_an_ssh_signature(tmp_path, home, format):
    repo = Repo.init(tmp_path, f"--object-format={format}")
    run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", "key"], home)
    (home / "signers").write_text("dev@example.com " + (home / "key.pub").read_text())
    settings = {"gpg.format": "ssh", "gpg.ssh.program": tool("ssh-keygen"), "user.signingKey": "~/key"}
    id = signed_commit(repo, {**settings, "gpg.ssh.allowedSignersFile": home / "signers"})
    assert repo.git("log", "--format=%G? %B", id) == "G Signed\n\nBody"
    repo.fsck()


def test_git_verifies_an_openpgp_signature_by_the_committers_key(repo):
    # The agent's socket needs a short path.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as keys:
        env = {"GNUPGHOME": keys}
        try:
            new_key = ["--batch", "--passphrase=", "--quick-generate-key", "Dev <dev@example.com>", "ed25519"]
            run([tool("gpg"), *new_key], keys, env)
            id = signed_commit(repo, {"gpg.program": tool("gpg")}, env)
            assert repo.git("log", "-1", "--format=%G?", id, env=env) == "G"
        finally:
            run([tool("gpgconf"), "--kill", "all"], keys, env)


@pytest.mark.parametrize(
    ("format", "settings", "script"),
    [
        ("x509", {"user.signingKey": "0xAB"}, 'echo "$@"; cat; echo "\n[GNUPG:] SIG_CREATED D" >&2'),
        (
            "ssh",
            {"gpg.ssh.defaultKeyCommand": "echo ssh-ed25519 AAAA"},
            'for last; do :; done; { echo $1 $2 $3 $4 $5 $(cat "$6"); cat "$last"; } >"$last.sig"',
        ),
    ],
)
def test_a_signer_is_called_as_git_calls_it(repo, home, format, settings, script):
    signer = Repo(home).write("signer", f"#!/bin/sh\n{script}")
    signer.chmod(0o755)
    dates = {"GIT_AUTHOR_DATE": "@1 +0000", "GIT_COMMITTER_DATE": "@1 +0000"}
    id = signed_commit(repo, {"gpg.format": format, f"gpg.{format}.program": signer, **settings}, dates)
    repo.git("commit", "--amend", "--no-edit", env=dates)
    assert repo.git("rev-parse", "HEAD") == id


@pytest.mark.parametrize("format", ["openpgp", "ssh"])
def test_no_commit_is_made_unsigned(repo, format):
    with pytest.raises(PointError, match="sign"):
        signed_commit(repo, {"gpg.format": format})
    assert repo.git("status", "--porcelain") == "?? new"
