import pytest

from pointgit.git.history import resolve_commit
from pointgit.model.errors import PointError
from support import Repo


def resolve(repo, text):
    with repo.open() as git:
        return resolve_commit(git, text)


@pytest.mark.parametrize("format", ["sha1", "sha256"])
def test_names_resolve_as_in_git(tmp_path, format):
    origin = Repo.init(tmp_path / "origin", f"--object-format={format}")
    first = origin.commit("First")
    origin.git("checkout", "-qb", "feature/x")
    origin.commit("Side")
    origin.git("checkout", "-q", "main")
    origin.commit("Main")
    origin.git("merge", "-q", "feature/x")
    repo = origin.clone(tmp_path / "clone")
    repo.git("tag", "-am", "One", "v1", "HEAD~")
    repo.git("tag", "-am", "Nested", "v2", "v1")
    repo.git("branch", "config", first)
    names = "HEAD @ @~ HEAD^2 HEAD^2~1 HEAD^^ HEAD~0 v1^0 v2 main heads/main refs/heads/main config origin"
    for text in [*names.split(), "origin/feature/x", first, first[:7], first[:7].upper()]:
        assert resolve(repo, text) == repo.git("rev-parse", f"{text}^{{commit}}"), text


def test_what_names_no_commit_is_refused(repo):
    tree = repo.git("rev-parse", "HEAD^{tree}")
    odd = ["", "nope", "HEAD~", "HEAD^2", "~1", "HEAD~x", "../config", "index", "refs/heads", "main/x", "a\0"]
    for text in [*odd, tree, tree[:8], "0" * 40, "a" * 500, "HEAD~" + "9" * 5000]:
        with pytest.raises(PointError, match="names no commit") as raised:
            resolve(repo, text)
        assert raised.value.kind == "revision"


def test_a_name_for_two_commits_is_ambiguous(repo):
    repo.git("tag", "main")
    assert resolve(repo, "main") == resolve(repo, "HEAD")
    repo.commit()
    with pytest.raises(PointError, match="ambiguous"):
        resolve(repo, "main")


def test_a_prefix_of_two_commits_is_ambiguous(repo):
    commit = "commit refs/heads/many\ncommitter D <d@example.com> 1 +0000\ndata 0\n"
    repo.git("fast-import", "--quiet", input=commit * 1000)
    prefixes = [id[:4] for id in repo.git("rev-list", "many").split()]
    with pytest.raises(PointError, match="ambiguous"):
        resolve(repo, max(prefixes, key=prefixes.count))


def test_a_shallow_boundary_is_named(repo, tmp_path):
    repo.commit()
    with pytest.raises(PointError, match="shallow"):
        resolve(repo.clone(tmp_path / "clone", "--depth=1"), "HEAD~")
