import pytest

from pointgit.git.refs import is_valid_name
from pointgit.git.transport import remotes
from pointgit.model.errors import PointError


def resolve(repo, given, operation="push"):
    with repo.open() as git:
        return remotes.resolve(git, given, operation)


def test_the_default_follows_gits_order(ours):
    with pytest.raises(PointError, match="no remote"):
        resolve(ours, None)
    ours.git("remote", "add", "a", "/a")
    assert resolve(ours, None).name == "a"
    for name in "bc":
        ours.git("remote", "add", name, f"/{name}")
    with pytest.raises(PointError, match="among a, b, c"):
        resolve(ours, None)
    for key, value, push, fetch in [
        ("remote.origin.url", "/origin", "origin", "origin"),
        ("branch.main.remote", ".", "origin", "origin"),
        ("branch.main.remote", "a", "a", "a"),
        ("remote.pushDefault", "b", "b", "a"),
        ("branch.main.pushRemote", "c", "c", "a"),
    ]:
        ours.git("config", key, value)
        assert (resolve(ours, None).name, resolve(ours, None, "fetch").name) == (push, fetch)
    with pytest.raises(PointError, match="no remote named 'orign'"):
        resolve(ours, "orign")


def test_urls_are_rewritten_as_git_rewrites_them(ours):
    for key, value in [
        ("url.https://short.test/.insteadOf", "s:"),
        ("url.https://long.test/.insteadOf", "s:team/"),
        ("url.ssh://push.test/.pushInsteadOf", "s:"),
        ("remote.a.url", "s:team/x"),
        ("remote.b.url", "s:x"),
        ("remote.b.pushurl", "s:y"),
        ("remote.b.pushurl", "s:z"),
    ]:
        ours.git("config", "--add", key, value)
    for name in "ab":
        assert resolve(ours, name, "fetch").urls == (ours.git("remote", "get-url", name),)
        assert [*resolve(ours, name).urls] == ours.git("remote", "get-url", "--push", "--all", name).split()


def test_a_url_gets_a_stable_name_without_its_credential(ours, theirs):
    found = [resolve(ours, f"https://{user}host.test/team/app.git") for user in ("", "me:hush@", "hush@")]
    assert len({remote.name for remote in found}) == 1
    assert "hush" not in repr([(remote, remote.name, remote.display) for remote in found])
    assert resolve(ours, "https://host.test/other/app.git").name != found[0].name
    assert resolve(ours, "../theirs.git").name == resolve(ours, theirs.path.as_uri()).name
    ours.git("remote", "add", "home", "https://host.test/team/app.git")
    assert resolve(ours, "https://me:hush@host.test/team/app.git/").name == "home"
    ours.git("remote", "add", "team/app", "/app")
    for name in (found[0].name, resolve(ours, "team/app").name, resolve(ours, "/").name):
        assert "/" not in name
        assert is_valid_name(f"refs/{name}")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@host.test:8/a@b?token=x", "https://host.test:8/a@b"),
        ("https://host.test:8/a@b", "https://host.test:8/a@b"),
        ("https://me:pa/ss@host.test/a", "https://host.test/a"),
        ("ssh://git:pass@host.test/a", "ssh://git@host.test/a"),
        ("git@host.test:a/b", "git@host.test:a/b"),
        ("helper::https://me:pass@host.test/a", "helper::https://host.test/a"),
    ],
)
def test_a_url_is_shown_without_credentials(url, shown):
    assert remotes.redact(url) == shown


@pytest.mark.parametrize(
    ("url", "address"),
    [
        ("git@Forge:a/b.git", ("ssh", "Forge", None, "a/b.git", "git")),
        ("[::1]:a", ("ssh", "::1", None, "a", None)),
        ("git+ssh://me@Forge:22/~/a%20b", ("ssh", "Forge", 22, "/~/a b", "me")),
        ("file:///a%20b", ("file", "", None, "/a b", None)),
        ("./a:b", ("file", "", None, "./a:b", None)),
    ],
)
def test_urls_are_taken_apart(url, address):
    assert remotes.parse(url)[:5] == address


@pytest.mark.parametrize("url", ["codecommit::x", "s3://bucket/x"])
def test_a_remote_helper_is_refused(url, ours):
    with pytest.raises(PointError, match="git-remote-") as caught:
        ours.fetch(url)
    assert caught.value.kind == "unsupported"
