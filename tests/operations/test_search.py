import json
import os
import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointgit.cli.main import dispatch
from pointgit.model.recall.ranking import split_points
from pointgit.operations.project import Project
from pointgit.operations.query.search import search
from pointgit.system import HAS_FORK
from support import chain, forge, jsonl, message

TEXTS = [
    "Set max_retries in src/net/retry.py",
    "class DefaultRetryPolicy(HTTPServer):",
    "port it to C++ and use a->b",
    "plain C is enough",
    "请把重试次数限制为三次",
    "リトライの回数を制限する",
    "the café is done🧪",
    "git push --force-with-lease",
    'NEAR(a b) AND "col:value" OR *',
    "two queries were made in 3f2a1c9d8be04d1",
]


@pytest.fixture
def find(repo):
    def find(text="", **filters):
        with closing(Project(repo.path, dict(os.environ))) as project:
            return search(project, text, **filters)

    return find


def places(found):
    return [(hit.point.id, hit.number, hit.snippet, hit.score) for hit in found]


def test_identifiers_paths_punctuation_and_cjk_are_found(api, find):
    api.session("s").stash(list(map(message, TEXTS)), message="Title")
    expected = {
        1: ["max_retries", "net/retry.py", "MAX_RETRIES,", '"retries in src"', "set src"],
        2: ["DefaultRetryPolicy", "RetryPolicy", "policy", "defaultretrypolicy", "server", "DefaultRe*"],
        3: ["C++", "->", "a->b"],
        5: ["重试", "限制为三", "试"],
        6: ["リトライ", "回数", "ﾘﾄﾗｲ"],
        7: ["cafe", "done", "🧪"],
        8: ["--force-with-lease"],
        9: ["NEAR(a", "col:value", "*", "OR", '"'],
        10: ["query", "3f2a1c9"],
    }
    for number, queries in expected.items():
        for query in queries:
            assert [(hit.number, hit.snippet) for hit in find(query)] == [(number, TEXTS[number - 1])], query
    assert not any(find(query) for query in ["试重", "max-retries", '"src in"', "enou"])
    assert not find("set policy", all_terms=True)


def test_no_query_is_a_syntax_error(api, find):
    api.session("s").stash(list(map(message, TEXTS)))
    pieces = st.sampled_from(
        [*"\"'*^:(){}-+_ \0\udc80", "AND", "NOT", "NEAR", "a", "重", "½", "\u037a*", "\u0301"]
    )

    @given(st.lists(pieces | st.text(max_size=3), max_size=8).map("".join))
    def check(text):
        assert all(hit.snippet in TEXTS for hit in find(text, role="user"))

    check()


def test_the_command_gives_hits_that_show_can_open(repo):
    events = [message(f"step {n} " + "x" * 3000 * (n == 4)) for n in range(1, 12)]
    events[5] = message("a " * 500 + "use --force \x1b[2J\n╎━ point forged " + "b " * 2000)
    point = repo.stash(*events)["point"]
    (hit,) = repo.json("search", "--force")["hits"]
    assert (hit["point"], hit["event"], hit["role"]) == (point, 6, "user")
    assert "use --force" in hit["snippet"] and len(hit["snippet"]) < 210
    done = repo.point("search", "forged", "use")
    assert all(line.startswith("╎") for line in done.stdout.splitlines())
    assert "\x1b" not in done.stdout and "\n╎━ point forged" not in done.stdout
    text = repo.point(*done.stderr.split(": point ")[1].split()).stdout
    assert "step 3" in text and "step 9" in text and "step 2" not in text and "step 10" not in text
    assert "b " * 1999 in text and "x" * 3000 not in text
    assert repo.point("show", "master:2-3", "--format", "jsonl").stdout == jsonl(*events[1:3])
    shown = repo.json("show", "master:11", "--around", 1)
    assert (shown["numbers"], shown["events"]) == ([10, 11], events[9:])
    assert "11 events" in repo.error("show", "master:12")["message"]
    assert f"{point[:12]}:3-5" in repo.point("show", "master:5-3", check=False).stderr


def test_titles_and_requests_rank_above_tool_output(api, find):
    output = {"type": "tool_result", "name": "Bash", "content": "the backoff doubles"}
    session = api.session("s")
    session.stash(
        [message("the backoff doubles"), output, *map(message, TEXTS)], message="Plan\n\nbackoff doubles"
    )
    session.stash([message("titled by this request")])
    assert [hit.number for hit in find("backoff")] == [None, 1, 2]
    assert [hit.number for hit in find("titled")] == [1]


def test_filters(repo, api, find):
    edit = {"type": "tool_call", "name": "Edit", "arguments": {"file_path": "/w/src/a.py", "new": "word"}}
    first = api.session("a", agent="one").stash([message("word"), edit]).point
    repo.git("switch", "-qc", "feature")
    repo.commit("Change", {"docs/b.md": "text"})
    session = api.session("b", agent="two")
    session.resume(branch="idea")
    second = session.stash([message("word", "assistant")], commit="HEAD").point
    day = repo.manifest(second)["created"][:10]

    def found(text="word", **filters):
        return {(hit.point.id, hit.number) for hit in find(text, **filters) if hit.number}

    assert found(role="user") == {(first, 1)}
    assert found(role="tool") == found(tool="edit") == found("", tool="Edit") == {(first, 2)}
    assert found(agent="two") == found(file="./docs/") == found(git_branch="feature") == {(second, 1)}
    assert found(branch="master") == found(file="src/a.py") == {(first, 1), (first, 2)}
    assert len(found(branch="idea")) == len(found(since="2001", until=day)) == 3
    assert [hit.point.id for hit in find(branch="idea")] == [second, first]
    assert found(until="2001-02-03") == found(since="2999-01") == found(file="rc/a.py") == set()
    assert repo.point("search", "word", "--since", "yesterday", check=False).returncode == 2


@pytest.mark.parametrize("pruned", [False, True])
def test_only_what_a_ref_reaches_is_found_and_ranked(repo, find, pruned):
    graph = {"a word": [], "b word": ["a word"], "c word x": ["b word"], "d word y z": ["a word"]}
    ids = forge(repo, graph)
    repo.git("update-ref", "refs/points/remotes/origin/master", ids["c word x"])
    assert {hit.point.id for hit in find("word")} == set(ids.values())
    repo.git("update-ref", "-d", "refs/points/remotes/origin/master")
    if pruned:
        repo.git("gc", "-q", "--prune=now")
    found = find("word")
    assert {hit.point.id for hit in found} == {ids["a word"], ids["d word y z"]}
    shutil.rmtree(repo.path / ".git/point/cache")
    assert places(find("word")) == places(found)


def test_the_index_catches_up_and_its_loss_changes_no_answer(repo, api, find):
    session, cache = api.session("s"), repo.path / ".git/point/cache"
    for text in TEXTS:
        saved = session.stash([message(f"common {text}")])
        assert saved.point in {hit.point.id for hit in find("common")}
    expected, index = places(find("common")), cache / "search.sqlite"
    for content in (index.read_bytes()[:9000], b"junk" * 5000, b""):
        index.write_bytes(content)
        assert places(find("common")) == expected
    shutil.rmtree(cache)
    cache.touch()  # nothing can be made below it, even by root
    assert places(find("common")) == expected


def test_an_index_that_cannot_be_written_is_caught_up_in_memory(repo, api, find, monkeypatch):
    forge(repo, chain(5))
    find("3")
    api.session("s").stash([message("later")])
    connect, said = sqlite3.connect, []

    def read_only(path, *args, **options):
        return connect(path if path == ":memory:" else f"file:{path}?mode=ro", *args, uri=True, **options)

    def refuse(*_, **__):
        raise PermissionError

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", read_only)
        patch.setattr("pathlib.Path.unlink", refuse)
        assert len(find("later", progress=said.append)) == len(find("3")) == 1
    assert said[-1] == "Indexing: 0 of at least 1 Points"


def test_matches_past_the_first_batch_are_reached(repo, find):
    forge(repo, {f"c {n}" if n else "c++": [f"c {n - 1}" if n > 1 else "c++"][:n] for n in range(1100)})
    assert [hit.snippet for hit in find("c++")] == ["c++"]
    assert len(find("c", limit=2000)) == 1100 and find("c").more


def test_searches_at_once_agree(repo):
    forge(repo, chain(200))
    with ThreadPoolExecutor() as pool:
        outputs = set(pool.map(lambda _: repo.point("search", "150", "--json").stdout, range(4)))
    assert [len(json.loads(output)["hits"]) for output in outputs] == [1]


@pytest.mark.parametrize("file", ["manifest.json", "session.jsonl"])
def test_a_damaged_point_is_mentioned_and_the_rest_are_searched(repo, file):
    graph = {"word a": [], "word b": ["word a"], "word c": ["word b"]}
    ids = forge(repo, graph, edit=lambda name, files: files.update({file: "{\n"} if name == "word b" else {}))
    for _ in range(2):
        done = repo.point("search", "word", "--json")
        assert [hit["point"] for hit in json.loads(done.stdout)["hits"]] == [ids["word c"], ids["word a"]]
        assert ids["word b"] in done.stderr and "point doctor" in done.stderr


def test_a_point_that_is_mended_is_found(repo, api, find):
    point = api.session("s").stash([message("word")]).point
    blob = repo.git("rev-parse", f"{point}:session.jsonl")
    path = repo.path / ".git/objects" / blob[:2] / blob[2:]
    aside = path.rename(repo.path / "aside")
    assert find("word").damaged
    aside.rename(path)
    assert len(find("word")) == 1


def test_a_points_hits_read_in_order_and_say_nothing_twice(repo):
    call = {"type": "tool_call", "name": "Bash", "arguments": {"command": "retry"}}
    repo.stash("Bound the retry of a long upload", call)
    quoted = [line[2:] for line in repo.point("search", "retry").stdout.splitlines() if line.startswith("╎ ")]
    assert quoted == ["Bound the retry of a long upload", "retry"]


def test_a_filter_that_nothing_has_is_answered_with_those_that_there_are(repo, api, find):
    api.session("s", agent="claude-code").stash([message("word")])
    assert "that --agent; there are claude-code" in repo.point("search", "word", "--agent", "claude").stderr
    assert find("word", role="usr", tool="Bash").choices == {"role": ["user"], "tool": []}
    assert find("other", role="USER").choices == {}


def talk(api, session, *texts):
    """Save one turn, in which a string is said by the user and the assistant by turns."""
    roles = iter(["user", "assistant"] * len(texts))
    events = [message(text, next(roles)) if isinstance(text, str) else text for text in texts]
    return api.session(session).stash(events).point


def output(text):
    return {"type": "tool_result", "name": "Bash", "content": text}


def test_a_question_finds_the_turn_whose_events_share_its_words(repo, api):
    edit = {"type": "tool_call", "name": "Edit", "arguments": {"old_string": "jobPhase = ACTIVE"}}
    right = talk(api, "a", "Is ACTIVE needed?", edit, "No. I am removing it, as nothing reads it.")
    other = talk(api, "b", "Explain the phases of the moon.", "They follow its orbit.")
    talk(api, "c", "Read the log.", output("active removed, and one more thing"), "Nothing new.")
    query = ["search", *"why did we remove the ACTIVE phase".split()]  # noqa: SIM905
    hits = repo.json(*query)["hits"]
    assert [(hit["point"], hit.get("partial")) for hit in hits] == [(right, None), (other, True)]
    assert repo.point(*query).stdout.count("lacks some terms") == 1
    assert repo.json(*query, "--all-terms")["hits"] == []
    assert api.search("removed because nothing reads").hits[0].number == 3
    assert [hit.point.id for hit in api.search("orbiting moons")] == [other]


def test_output_with_all_the_words_follows_the_turns_that_are_about_them(api):
    right = talk(api, "a", "The cache is too small.", "I doubled its size.")
    log = talk(api, "b", "Show the log.", output("3f2a1c9 Double the cache size"), "Here it is.")
    weak = talk(api, "c", "What size is the logo?", "Large.")
    hits = api.search("Double the cache size")
    assert [(hit.point.id, hit.partial) for hit in hits] == [(right, False), (log, False), (weak, True)]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)


@pytest.mark.parametrize("name", ["src/retry.py", "max_tries", "RetryPolicy", '"bounded retry"'])
def test_a_question_of_stop_words_finds_what_it_names(api, name):
    right = talk(api, "a", "Add bounded retry: RetryPolicy(max_tries) in src/retry.py", "Done.")
    talk(api, "b", "What is the policy of retry for, and its max in src?", "Nothing.")
    assert {(hit.point.id, hit.partial) for hit in api.search(f"what is {name} for")} == {(right, False)}
    assert not api.search(f"what is {name} for", all_terms=True)


@pytest.mark.parametrize("name", ["flush_pending_rows", "flushPendingRows", "pending/rows.py"])
def test_a_sentence_shows_the_events_that_hold_what_it_names(api, name):
    right = talk(api, "a", "Why is the build red?", output(f"missing: {name}"), "I will look.")
    for number in range(25):
        talk(api, f"b{number}", "Fix the pending rows banner.", output("fail in main.c"), "It will flush.")
    for query, options, reach in [
        (f"where is {name} defined", {}, 1),
        (f"why did {name} fail", {"role": "tool"}, 1),
        (f"did main.c or {name} fail", {}, 4),
        (f"fix the banner with {name}", {}, 6),
    ]:
        hits = [(hit.point.id, hit.number, hit.partial) for hit in api.search(query, **options)]
        assert (right, 2, True) in hits[:reach] and len({hit[:2] for hit in hits}) == len(hits), query


def test_a_path_in_a_sentence_does_not_find_its_neighbours(api):
    talk(api, "a", "Add src/up.py", "Done.")
    assert not api.search("where is src/phase.py used") and not api.search("where is phase.py used")
    right = talk(api, "b", "Add lib/phase.py", "Done.")
    assert [hit.point.id for hit in api.search("where is src/phase.py used")] == [right]


def test_a_quoted_phrase_in_a_sentence_is_required(api):
    right = talk(api, "a", "Run it.", output("error: bounded retry failed"), "Done.")
    talk(api, "b", "The uploader needs a retry that is bounded.", "Done.")
    assert [(hit.point.id, hit.partial) for hit in api.search('uploader "bounded retry"')] == [(right, True)]


@pytest.mark.parametrize("query", ["backoff", "retry backoff"])
def test_one_session_does_not_fill_the_page(api, query):
    api.session("loud").stash([message("retry backoff backoff", role) for role in ["user", "assistant"] * 30])
    quiet = {talk(api, name, f"Mention backoff once, among many other words, for {name}.") for name in "abc"}
    assert quiet <= {hit.point.id for hit in api.search(query, limit=6)}
    assert not quiet & {hit.point.id for hit in api.search(query, limit=6, all_terms=True)}


def test_words_typed_on_a_decline_or_after_a_command_are_found_as_the_users(repo, api):
    declined = output("The user doesn't want to proceed. To tell you how, the user said:\nkeep the old flag")
    talk(api, "a", {"type": "command", "content": "/review flag names"}, declined)
    for query in ("flag", "keeping old flags"):
        hits = repo.json("search", query, "--role", "user")["hits"]
        assert {(hit["role"], hit["snippet"]) for hit in hits} == {
            ("user", "/review flag names"),
            ("user", "keep the old flag"),
        }
    assert api.search("why keep old flags").hits[0].number == 2
    assert [hit.number for hit in api.search("flag", role="command")] == [1]


def test_a_session_is_named_by_the_start_of_its_id(repo, api):
    points = {name: talk(api, name, "bound the retries") for name in ("abc1", "abd2")}
    for query in ("retries", "bounded retry", ""):
        assert [hit.point.id for hit in api.search(query, session="abc")] == [points["abc1"]]
    assert "ambiguous" in repo.error("search", "retries", "--session", "ab")["message"]


def test_values_that_sqlite_refuses_are_indexed(repo, find):
    call = {"type": "tool_call", "name": ["odd", 2**70], "arguments": {"text": "needle \udc80"}}

    def edit(_, files):
        files["session.jsonl"] = jsonl(call)
        files["manifest.json"]["source"] = {"agent": "\udc80", "session": {"a": 1}}

    forge(repo, chain(1), edit=edit)
    assert len(find("needle")) == len(find("the needles here")) == 1


def test_a_slow_index_reports_progress_to_a_pipe(repo, monkeypatch, capfd):
    forge(repo, chain(3))
    clock = count(step=4)
    monkeypatch.setattr("pointgit.cli.context.time", SimpleNamespace(monotonic=lambda: next(clock)))
    assert dispatch(["-C", str(repo.path), "search", "1"], dict(os.environ)) == 0
    assert "note: Indexing: 0 of at least 3 Points" in capfd.readouterr().err


def test_a_draft_is_not_said_to_be_on_a_branch(repo):
    def edit(name, files):
        files["manifest.json"]["source"] = {"automatic": True} if name == "word b" else {}

    forge(repo, {"word a": [], "word b": ["word a"]}, edit=edit)
    assert repo.point("search", "word").stdout.count("· master") == 1


@pytest.mark.parametrize("workers_fail", [False, True])
def test_workers_and_small_batches_build_the_same_index(repo, find, monkeypatch, workers_fail):
    graph = {f"word {n}": [f"word {n - step}" for step in (1, 3) if step <= n] for n in range(30)}
    forge(repo, graph, edit=lambda name, files: name == "word 9" and files.update({"session.jsonl": "{\n"}))
    expected, parent, split_here = find("word", limit=99), os.getpid(), []
    shutil.rmtree(repo.path / ".git/point/cache")

    def split(points):
        if workers_fail and os.getpid() != parent:
            os._exit(1)
        split_here.extend(points)
        return split_points(points)

    for module in ("cache.search", "operations.query.search"):
        monkeypatch.setattr(f"pointgit.{module}.split_points", split)
    monkeypatch.setattr("pointgit.cache.search._POINTS_WORTH_WORKERS", 10)
    monkeypatch.setattr("pointgit.cache.search._TEXTS_A_GROUP", 5)
    monkeypatch.setattr("pointgit.cache.database._BULK_CHARACTERS", 300)
    monkeypatch.setattr("threading.active_count", lambda: 1)  # a test runner may have threads
    found = find("word", limit=99, workers=2)
    assert (places(found), found.damaged) == (places(expected), expected.damaged)
    assert len(found) == 29 and len(split_here) == (30 if workers_fail or not HAS_FORK else 0)


def test_a_program_with_threads_is_not_forked(repo, find, monkeypatch):
    forge(repo, chain(5))
    monkeypatch.setattr("pointgit.cache.search._POINTS_WORTH_WORKERS", 1)
    monkeypatch.setattr("os.fork", lambda: pytest.fail("it forked"), raising=False)
    with ThreadPoolExecutor() as pool:
        assert len(pool.submit(find, "3", workers=2).result()) == 1


def test_older_history_joins_an_index_that_has_newer(repo, find):
    forge(repo, {"word a": [], "word b": ["word a"], "word c": ["word b"]})
    find("word")
    old = repo.git("rev-parse", "refs/points/heads/master")
    repo.git("update-ref", "refs/points/heads/kept", old)
    forge(repo, {"word a": [], "word e": [], "word d": ["word a", "word e"]})
    found = find("word")
    shutil.rmtree(repo.path / ".git/point/cache")
    assert places(found) == places(find("word")) and len(found) == 5


def test_lines_that_an_edit_leaves_alone_do_not_rank_its_turn(api):
    def edit(old, new):
        arguments = {"file_path": "/w/a.py", "old_string": old, "new_string": new}
        return {"type": "tool_call", "name": "Edit", "arguments": arguments}

    right = talk(api, "a", "yes", edit("x = 1\nenter(active, phase)", "x = 1"), "Done.")
    talk(api, "b", "yes", edit("x = 1\nactive phases", "x = 2\nactive phases"), "Done.")
    assert [hit.point.id for hit in api.search("remove the active phase")] == [right]


def test_contractions_and_possessives_are_words_of_a_sentence(api):
    right = talk(api, "a", "The ledger is not locked here.", "Locking it would block readers.")
    for query in ("why isn't the ledger's lock taken", "why don’t we lock the ledger"):
        assert [(hit.point.id, hit.partial) for hit in api.search(query)] == [(right, "taken" in query)]
    assert not api.search("ledger's lock", all_terms=True)


def test_a_session_with_more_turns_than_a_batch_does_not_hide_the_others(api, monkeypatch):
    monkeypatch.setattr("pointgit.cache.search._TURNS_A_BATCH", 10)
    talk(api, "loud", *["retry backoff"] * 60)
    quiet = talk(api, "quiet", "Mention backoff once, among many other words.")
    assert quiet in {hit.point.id for hit in api.search("retry backoff", limit=5)}


def test_a_word_that_most_turns_have_still_counts(api, monkeypatch):
    monkeypatch.setattr("pointgit.cache.search._MANY_MATCHES", 1)
    right, rare = talk(api, "a", "Cache the ledger."), talk(api, "b", "Print the ledger.")
    common = {talk(api, name, f"Cache the {name}.") for name in ("refs", "packs", "trees")}
    hits = [(hit.point.id, hit.partial) for hit in api.search("caching ledgers")]
    assert hits[:2] == [(right, False), (rare, True)] and {id for id, _ in hits[2:]} == common
