"""Real git makes each rewrite. Links are then sought in a clone that never had the original commits."""

import itertools
import random
from collections import defaultdict
from functools import partial

import pytest

from pointgit.git.history import is_ancestor
from pointgit.model.links.rewrites import Candidate, find_links, keys
from pointgit.store.changes import describe, examine

SERVER = {"GIT_AUTHOR_NAME": "Server", "GIT_AUTHOR_DATE": "1800000000 +0000"}
BASE = "".join(f"original line {n}\n" for n in range(60))


def block(name, size=4):
    return "".join(f"    {name}_step_{n}()\n" for n in range(size))


class Project:
    def __init__(self, repo, times):
        self.repo, self.times, self.git = repo, times, repo.git
        self.index = defaultdict(list)
        self.lookups = 0

    def commit(self, title, files, point=True, **env):
        """Commit with a Point named after the title. A (line, text) pair is an insertion above that line."""
        for path, text in files.items():
            if isinstance(text, tuple):
                anchor = f"original line {text[0]}\n"
                files[path] = (self.repo.path / path).read_text().replace(anchor, text[1] + anchor)
        id = self.repo.commit(title, files, env={"GIT_AUTHOR_DATE": f"{next(self.times)} +0000", **env})
        if point:
            with self.repo.open() as git:
                change = describe(git, git.objects.commit(id))
            for key in keys(id, change):
                self.index[key].append(Candidate(title, id, change))
        return id

    def lookup(self, wanted):
        self.lookups += 1
        return [candidate for key in wanted for candidate in self.index.get(key, [])]

    def links(self, revision="HEAD", repo=None):
        with (repo or self.repo).open() as git:
            commit = examine(git, git.objects.commit(self.git("rev-parse", revision)))
            return dict(find_links(commit, self.lookup, partial(is_ancestor, git)))

    def move_main(self):
        self.git("checkout", "-q", "main")
        self.commit("Upstream", {"app.py": (55, block("upstream"))})
        self.git("checkout", "-q", "topic")

    def squash(self, message="Add the feature (#7)"):
        self.git("checkout", "-q", "main")
        self.git("merge", "-q", "--squash", "topic")
        self.repo.commit(message, env=SERVER)
        teammate = self.repo.clone(self.repo.path.with_name("teammate"), "--single-branch")
        assert self.links(repo=teammate) == self.links()
        return self.links()


@pytest.fixture(params=[0, 60], ids=["one second", "minutes apart"])
def project(repo, request):
    project = Project(repo, itertools.count(1700000000, request.param))
    project.commit("Base", {"app.py": BASE, "lib.py": BASE})
    repo.git("checkout", "-qb", "topic")
    return project


@pytest.mark.parametrize("text", [block("a"), "\n"])
def test_a_link_survives_amending(project, text):
    project.commit("A", {"app.py": (5, text)})
    assert project.links() == {"A": "exact"}
    project.git("commit", "-q", "--amend", "-m", "Reworded")
    assert project.links() == {"A": "rewritten"}
    project.repo.write("app.py", block("more") + (project.repo.path / "app.py").read_text())
    project.git("commit", "-qa", "--amend", "-m", "A")
    assert project.links() == {"A": "rewritten"}


def test_links_survive_rebase_and_cherry_pick(project):
    first = project.commit("A", {"app.py": (5, block("a"))})
    project.commit("B", {"app.py": (15, "\n")})
    project.commit("Swap", {"lib.py": BASE.replace("line 1\noriginal line 2\n", "line 2\noriginal line 1\n")})
    project.commit("Empty", {})
    project.move_main()
    project.git("rebase", "-q", "main")
    for back, title in enumerate(["Empty", "Swap", "B", "A"]):
        assert project.links(f"HEAD~{back}") == {title: "rewritten"}
    project.git("checkout", "-q", "main")
    project.git("mv", "app.py", "renamed.py")
    project.commit("Rename", {})
    project.git("cherry-pick", first)
    assert project.links() == {"A": "rewritten"}


@pytest.mark.parametrize("size", [1, 4])
def test_links_survive_autosquash(project, size):
    project.commit("A", {"app.py": (5, block("a", size))})
    project.commit("B", {"lib.py": (5, block("b"))})
    project.commit(
        "fixup! A", {"app.py": (project.repo.path / "app.py").read_text().replace("a_step_0", "fix")}
    )
    project.move_main()
    project.git("rebase", "-qi", "--autosquash", "main", env={"GIT_SEQUENCE_EDITOR": "true"})
    assert project.links("HEAD~").keys() == {"A", "fixup! A"}
    assert project.links() == {"B": "rewritten"}


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("unsaved", ["", "A", "B", "AC"])
def test_links_survive_a_squash_on_a_server(project, moved, unsaved):
    project.commit("Abandoned", {"app.py": (5, block("A", 2) + block("abandoned", 2))})
    project.git("reset", "-q", "--hard", "main")
    for line, title in enumerate("ABC", 1):
        project.commit(title, {"app.py": (5 * line, block(title))}, point=title not in unsaved)
    if moved:
        project.move_main()
    assert project.squash() == {title: "squashed" for title in "ABC" if title not in unsaved}


def test_a_squash_links_trivial_and_replaced_commits_of_its_branch(project):
    project.commit("A", {"new.py": "x = 1\n"})
    project.commit("B", {"new.py": "x = 2\n"})
    project.commit("C", {"lib.py": (5, "\n")})
    project.move_main()
    assert project.squash() == dict.fromkeys("ABC", "squashed")


@pytest.mark.parametrize(
    ("message", "links"), [("Bump (#3)", {"Bump": "squashed"}), ("Bump", {}), ("Other", {})]
)
def test_a_lone_trivial_change_is_linked_only_where_the_message_quotes_it(project, message, links):
    project.commit("Bump", {"app.py": (5, "version = '1.2.3'\n")})
    assert project.squash(message) == links


def test_unrelated_commits_get_no_link(project):
    project.commit("A", {"app.py": (5, "import logging\n" + block("a"))})
    project.commit("B", {"lib.py": (5, "\n")})
    project.commit("Next", {"lib.py": (15, "\n")}, point=False)
    assert project.links() == {}
    project.git("checkout", "-q", "main")
    project.commit("Sibling", {"app.py": (5, "import logging\n" + block("sibling"))}, point=False)
    assert project.links() == {}
    project.commit("Same trivial change", {"lib.py": (5, "\n")}, point=False)
    assert project.links() == {}


def test_reverts_and_merges_get_no_link(project):
    project.commit("A", {"app.py": (5, block("a"))})
    project.move_main()
    project.git("rebase", "-q", "main")
    for _ in range(2):
        project.git("revert", "--no-edit", "HEAD")
        assert project.links() == {}
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "topic")
    assert project.links() == {}


def test_only_points_that_resemble_the_commit_are_read(project):
    for n in range(12):
        project.commit(f"C{n}", {"app.py": (n, block(f"c{n}"))})
    assert project.links() == {"C11": "exact"}
    assert project.lookups <= 6


@pytest.mark.parametrize("seed", range(2))
def test_random_histories_have_no_wrong_link(project, seed):
    rng = random.Random(seed)
    for round in range(6):
        project.git("checkout", "-qB", "topic", "main")
        titles, telling = [f"T{round}_{n}" for n in range(rng.randint(1, 4))], set()
        for title in titles:
            text = rng.choice(["\n", "import os\n", block(title, 1), block(title), block(title, 12)])
            saved = rng.random() < 0.8
            project.commit(title, {rng.choice(["app.py", "lib.py"]): (rng.randrange(50), text)}, saved)
            telling |= {title} if saved and text.count("\n") > 1 else set()
        project.git("checkout", "-q", "main")
        project.commit(f"U{round}", {"app.py": (55, block(f"u{round}", 2))}, point=False)
        assert project.links() == {}
        if (way := rng.choice(["squash", "squash", "pick", "abandon"])) == "squash":
            project.git("merge", "-q", "--squash", "topic")
            project.repo.commit("Squash", env=SERVER)
            assert telling <= project.links().keys() <= set(titles)
        elif way == "pick":
            project.git("cherry-pick", "main..topic")
            for back, title in enumerate(reversed(titles)):
                assert telling & {title} <= project.links(f"HEAD~{back}").keys() <= {title}


STRANGER = {"GIT_AUTHOR_NAME": "Bo", "GIT_AUTHOR_EMAIL": "bo@example.org"}


def repeat(project, message, point=False):
    """Someone else makes the same edit as the tip of `topic`, on `main`."""
    project.git("checkout", "-q", "main")
    project.git("checkout", "topic", ".")
    project.commit(message, {}, point, **STRANGER)
    return project.links()


@pytest.mark.parametrize(
    ("size", "message"), [(2, "Mine"), (2, "A"), (2, "Mine (#8)"), (4, "Mine"), (12, "Mine")]
)
def test_the_same_edit_by_someone_else_gets_no_link(project, size, message):
    project.commit("A", {"app.py": (5, block("a", size))})
    assert repeat(project, message) == {}


def test_the_same_edit_by_someone_with_a_point_links_only_to_theirs(project):
    project.commit("A", {"app.py": (5, block("a"))})
    assert repeat(project, "Mine (#8)", point=True) == {"Mine (#8)": "exact"}
    project.repo.commit("Unrelated", {"other.py": "\n"})
    project.git("reset", "-q", "--soft", "HEAD~2")
    project.repo.commit("Landed (#9)", env=STRANGER)
    assert project.links().keys() == {"Mine (#8)"}


@pytest.mark.parametrize(
    "message", ["Mine (#8)", "Merged PR 8: Mine", "Mine\n\n* A", "Mine\n\nCo-authored-by: {author}"]
)
def test_a_squash_by_someone_else_is_known_by_its_message(project, message):
    project.commit("A", {"app.py": (5, block("a"))})
    author = project.git("log", "-1", "--format=%an <%ae>")
    assert repeat(project, message.format(author=author)) == {"A": "squashed"}


@pytest.mark.parametrize(
    "second_author", [{}, {"GIT_AUTHOR_NAME": "Cy", "GIT_AUTHOR_EMAIL": "cy@example.org"}]
)
def test_a_squash_by_someone_else_is_known_by_holding_several_commits(project, second_author):
    project.commit("A", {"app.py": (5, block("a", 2))})
    if not second_author:
        project.commit("Between", {"other.py": "\n"}, point=False)
    project.commit("B", {"lib.py": (5, block("b", 2))}, **second_author)
    assert repeat(project, "Mine") == dict.fromkeys("AB", "squashed")
