import base64
import re
import zlib
from pathlib import Path

import pytest

from browser import CHROMIUM, Browser
from support import chain, forge, jsonl, message

pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium")

COMMIT = "ab" * 20
HOSTILE = (
    "</script><!--<script>window.ran=1</script>\"'><img src=planted.png onerror=window.ran=1>$script"
    "<link rel=stylesheet href=planted.css><iframe src=planted.html></iframe>\u2028\ud800"
)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


def written(repo):
    return Path(repo.json("view")["path"]).as_uri()


def complaints(browser):
    return browser.reported("Log.entryAdded", "Runtime.exceptionThrown", "Page.javascriptDialogOpening")


@pytest.fixture
def history(repo):
    """A fork and its join. All but the join are published."""
    events = [
        "Bound the **retries**",
        {"type": "tool_call", "call_id": "1", "name": "Bash", "arguments": {"command": "pytest"}},
        {"type": "tool_result", "call_id": "1", "content": "assert a<b & needle", "is_error": True},
        {"type": "tool_call", "name": "Edit", "arguments": {"path": "a", "old_str": "0", "new_str": "3"}},
        message("```\n" + "wide " * 200 + "\n```\n" + "w" * 500, "assistant"),
    ]

    def edit(name, files):
        if name == "join":
            files["session.jsonl"], files["manifest.json"]["events"] = jsonl(*events), len(events)
            files["manifest.json"]["git"]["commit"] = COMMIT

    ids = forge(repo, {"root": [], "left": ["root"], "right": ["root"], "join": ["left", "right"]}, edit=edit)
    for name in ("left", "right"):
        repo.git("update-ref", f"refs/points/remotes/origin/{name}", ids[name])
    repo.git("remote", "add", "origin", "https://me:s3cret@github.com/team/app.git")
    return written(repo), ids


def test_the_page_shows_the_graph_and_the_newest_conversation(browser, history):
    url, ids = history
    browser.open(url)
    assert [len(browser.texts(f".row {shape}")) for shape in ("circle", "path")] == [4, 6]
    assert browser.texts(".row:has(.local) .title") == ["join"]
    assert browser.texts(".user strong, .failed, .diff > *, .out") == ["retries", "failed", "0", "3"]
    assert browser.evaluate("[...document.links].map(link => link.getAttribute('href'))") == [
        f"#{ids['join']}",
        f"https://github.com/team/app/commit/{COMMIT}",
        f"#{ids['left']}",
        f"#{ids['right']}",
    ]
    assert "s3cret" not in browser.evaluate("document.documentElement.outerHTML")
    browser.click(".link:last-child a")
    assert browser.texts("#title, #facts .published") == ["right", "published"]
    assert complaints(browser) == []


def test_the_keyboard_moves_unfolds_filters_and_changes_the_theme(browser, history):
    browser.open(history[0], scheme="dark")
    browser.press("e")
    assert browser.texts(".out") == ["assert a<b & needle"]
    browser.press("p")
    assert browser.texts("#title") == ["left"]
    browser.press("Escape", "End", "k", "j")
    assert browser.texts("#title, [aria-selected=true] .title") == ["root", "root"]
    browser.press("/", *"NEEDLE a<b")
    assert browser.texts("#count, .title, .out") == ["1 of 4 Points", "join", "assert a<b & needle"]
    browser.press("z")
    assert browser.texts("#none, .title, #title") == ["No Point matches."]
    background = "getComputedStyle(document.body).backgroundColor"
    assert browser.evaluate(background) == "rgb(22, 24, 29)"
    browser.press("Escape", "t")
    assert browser.evaluate(background) == "rgb(255, 255, 255)"
    assert complaints(browser) == []


def test_a_narrow_window_shows_the_list_or_the_point_and_neither_overflows(browser, history):
    browser.open(history[0], width=340)
    overflows = "[...document.querySelectorAll('html, nav, main')].some(n => n.scrollWidth > n.clientWidth)"
    assert (browser.texts("h1, #title"), browser.evaluate(overflows)) == (["repo"], False)
    browser.press("Enter")
    assert (browser.texts("h1, #title"), browser.evaluate(overflows)) == (["join"], False)
    browser.click("#back")
    assert browser.texts("h1, #title") == ["repo"]


@pytest.fixture
def two_sessions(repo):
    """Two interleaved Sessions. One wrote a commit that a person made, and the other only listed it."""
    line = "RETRIES = bounded(3, deadline=60)\n"
    commit = repo.commit(
        "Cap the attempts", {"retry.py": line}, env={"GIT_COMMITTER_DATE": "2030-01-01T00:05:00Z"}
    )
    write = {
        "type": "tool_call",
        "name": "Write",
        "arguments": {"file_path": "/app/retry.py", "content": line},
    }
    listing = {
        "type": "tool_result",
        "content": "filler\n" * 300 + f"{commit} Cap the attempts\nrun to the doctor",
    }
    long = message("a line of talk\n" * 150, "assistant")
    said = {
        "Ask": ("writer", ["Bound the retries", long]),
        "Look": ("reader", ["What changed?", long]),
        "Write": ("writer", [{**write, "timestamp": "2030-01-01T00:00:00Z"}, long, "Go to maxDelay"]),
        "List": ("reader", [long, listing, "Back to work", long]),
        "Commit": ("writer", []),
    }

    def edit(name, files):
        session, events = said[name]
        files["session.jsonl"], files["manifest.json"]["events"] = jsonl(*events), len(events)
        files["manifest.json"]["source"].update(session=session, models=["m1"], usage={"input": 1000})
        files["manifest.json"]["git"]["commit"] = COMMIT if name == "Commit" else None

    ids = forge(repo, {name: list(said)[:at][-1:] for at, name in enumerate(said)}, edit=edit)
    return written(repo), ids, commit


def on_screen(browser, box):
    return browser.evaluate(
        f"(box => box.height > 0 && box.top > 40 && box.bottom < innerHeight)({box}.getBoundingClientRect())"
    )


def test_a_session_reads_as_one_conversation_with_its_points_and_commits_marked(browser, two_sessions):
    url, _, commit = two_sessions
    browser.open(url)
    assert browser.texts("#title, .mark h3") == ["Ask", "Ask", "Write", "Commit"]
    assert "m1" in browser.texts("#byline")[0] and "3K input" in browser.texts("#facts")[0]
    assert browser.texts("section:nth-of-type(2) .link") == [
        f"edits in commit {commit[:7]} Cap the attempts (inferred)",
        "after another Session: Look",
    ]
    assert on_screen(browser, "[...document.querySelectorAll('.user')].at(-1)")  # what led to the bare commit
    browser.click("#only")
    assert browser.texts(".title") == ["Commit", "Write", "Ask"]
    browser.open(f"{url}#?kind=sessions")
    assert browser.texts("#count, .title") == ["2 Sessions", "Ask", "Look"]
    assert complaints(browser) == []


@pytest.mark.parametrize("typed", ["id", "cap the attempts"])
def test_a_commits_own_point_comes_before_one_that_mentions_it(browser, two_sessions, typed):
    url, ids, commit = two_sessions
    browser.open(url)
    browser.press("/", *(commit[:7] if typed == "id" else typed))
    assert browser.texts(".title") == ["Write", "List"]
    assert browser.texts("[aria-selected=true] .commit") == [commit[:7]]
    assert browser.evaluate("location.hash").startswith(f"#{ids['Write']}?q=")
    assert browser.evaluate("document.title") == "Write · repo · Points"
    browser.press("Enter")
    assert browser.evaluate("[document.title, document.activeElement.id]") == [
        "Write · repo · Points",
        "reader",
    ]


def test_the_filter_finds_a_whole_path_but_no_label_and_counts_nothing_stale(browser, two_sessions):
    browser.open(f"{two_sessions[0]}#?q=/app/retry.py")
    assert browser.texts(".title") == ["Write"]
    browser.open(f"{two_sessions[0]}#?q=assistant")
    assert browser.texts(".title") == []
    browser.open(two_sessions[0])
    browser.press("/", *"talk")
    assert browser.texts("#tally") != []
    browser.press("z")
    assert browser.texts("#tally, #where, #unfold, #none") == ["No Point matches."]
    browser.press("Escape", "/", *"talk")
    assert browser.texts("#where")[0].startswith("Session: ")


def test_sessions_whose_ids_begin_alike_are_told_apart_and_found_in_any_case(browser, repo):
    def edit(name, files):
        files["manifest.json"]["source"]["session"] = f"ses_0123{name}45678"

    forge(repo, {"Aaaa": [], "Bbbb": ["Aaaa"]}, edit=edit)
    browser.open(written(repo))
    assert re.findall(r"ses_\w+", " ".join(browser.texts(".row .facts"))) == ["ses_0123Bbbb", "ses_0123Aaaa"]
    browser.press("/", *"ses_0123Aa")
    assert browser.texts(".title") == ["Aaaa"]


def test_matches_are_whole_words_counted_and_brought_on_screen_in_turn(browser, two_sessions):
    browser.open(f"{two_sessions[0]}#?q=to")
    current = "[...CSS.highlights.get('current')][0]"
    seen = []
    for key in "nnnNN":
        seen.append(browser.texts("#tally, #title"))
        assert on_screen(browser, current)
        browser.press(key)
    places = [
        ["1 of 2", "Look"],
        ["2 of 2", "Look"],
        ["1 of 1", "Ask"],
        ["1 of 2", "Look"],
        ["1 of 1", "Ask"],
    ]
    assert seen == places
    browser.open(f"{two_sessions[0]}#?q=delay")
    assert browser.evaluate(f"String({current})") == "Delay"
    assert complaints(browser) == []


def test_back_and_reload_keep_the_place_and_the_theme_and_keys_scroll_after_a_link(browser, two_sessions):
    url, ids, commit = two_sessions
    browser.open(f"{url}#{commit[:7]}")
    top = browser.evaluate("reader.scrollTop += 700")
    browser.click("section:nth-of-type(2) .link:last-child a")
    assert browser.evaluate("[location.hash, document.activeElement.id]") == [f"#{ids['Look']}", "reader"]
    browser.press("t")
    browser.back()
    assert (browser.texts("#title"), browser.evaluate("reader.scrollTop")) == (["Ask"], top)
    browser.reload()
    assert browser.evaluate("[reader.scrollTop, document.documentElement.dataset.theme]") == [top, "dark"]
    browser.evaluate("localStorage.clear()")
    browser.open(f"{url}#feedface")
    assert browser.texts("#unknown, #title") == [
        "No Point, commit or Session on this page has the id feedface."
    ]


def test_on_a_phone_back_leads_to_the_list_and_the_way_there_stays_in_reach(browser, two_sessions):
    url, ids, _ = two_sessions
    browser.open(f"{url}#{ids['Write']}", width=390)
    assert browser.evaluate("reader.scrollTop") > 1000
    box = browser.evaluate("back.getBoundingClientRect().toJSON()")
    assert box["top"] >= 0 and box["height"] >= 44
    for _ in range(2):
        browser.back()
        assert browser.texts("h1, #title") == ["repo"]
        browser.click(".row")
        assert browser.texts("h1, #title") == ["Ask"]
    top = browser.evaluate("reader.scrollTop -= 100")
    browser.press("Escape")
    browser.evaluate("new Promise(done => setTimeout(done, 200))")
    browser.click("[aria-selected=true]")
    assert browser.evaluate("reader.scrollTop") == top
    assert complaints(browser) == []


def test_a_very_long_session_is_read_in_parts(browser, repo):
    forge(repo, chain(310), edit=lambda _, files: files["manifest.json"]["source"].update(session="s"))
    browser.open(written(repo))
    assert browser.texts(".mark h3") == [str(number) for number in range(300, 310)]
    browser.click(".aside a")
    assert (len(browser.texts(".mark")), browser.texts(".aside")) == (300, ["Later in this Session"])


def test_a_long_list_is_drawn_a_screenful_at_a_time_and_an_address_opens_its_point(browser, repo):
    ids = forge(repo, chain(150))
    browser.open(f"{written(repo)}#{ids[20][:12]}")
    assert browser.texts("#title, [aria-selected=true] .title") == ["20", "20"]
    assert len(browser.texts(".row")) < 50


def test_an_empty_history_says_so(browser, repo):
    browser.open(written(repo))
    assert browser.texts("#none") == ["No Points on this page."]
    assert complaints(browser) == []


@pytest.mark.parametrize("policy", [True, False], ids=["with its policy", "without its policy"])
def test_stored_text_never_runs_or_loads_anything(browser, repo, policy):
    edit_call = {"file_path": HOSTILE, "old_string": HOSTILE, "new_string": f"x\n{HOSTILE}", HOSTILE: HOSTILE}
    events = [
        message(
            f"*a* {HOSTILE}\n\n![a](planted.png) [b](javascript:window.ran=1)\n\n```{HOSTILE}\nc", HOSTILE
        ),
        {"type": "tool_call", "call_id": [], "name": HOSTILE, "arguments": edit_call},
        {"type": "tool_result", "call_id": [], "content": [{HOSTILE: None}]},
        {"type": "tool_call", "name": {}, "arguments": HOSTILE},
        {"type": HOSTILE, "content": HOSTILE},
        {"type": ["message"], "role": {}},
    ]

    def edit(name, files):
        manifest = files["manifest.json"]
        files["session.jsonl"], manifest["events"] = jsonl(*events), len(events)
        manifest.update(
            created=HOSTILE, source={"agent": [HOSTILE]}, change={"files": [{"path": HOSTILE}, 1]}
        )
        manifest["git"].update(branch=HOSTILE, commit=HOSTILE)

    title = HOSTILE[:-2]
    repo.git("remote", "add", "origin", "git@github.com:team/app.git")
    forge(
        repo, {f"{title}\n\n{title}": []}, ref="refs/points/heads/</script><script>ran=1</script>", edit=edit
    )
    path = Path(repo.json("view")["path"])
    if not policy:
        path.write_text(re.sub('<meta http-equiv="Content-Security-Policy".*', "", path.read_text(), count=1))
    browser.open(path.as_uri())
    browser.press("e")
    assert browser.texts("#title") == [title]
    assert len(browser.texts("details")) == 3
    assert (
        browser.evaluate(
            "document.querySelectorAll('img, iframe, link, a[href]:not(.line a), main script').length"
        )
        == 0
    )
    assert browser.evaluate("window.ran") is None
    assert [sent["request"]["url"] for sent in browser.reported("Network.requestWillBeSent")] == [
        path.as_uri()
    ]
    assert complaints(browser) == []


def test_the_policy_stops_markup_that_was_not_escaped(browser, repo):
    forge(repo, {"mark": []})
    path = Path(repo.json("view")["path"])
    planted = base64.b64encode(zlib.compress(b"<img src=planted.svg onerror=ran=1 onload=ran=1>")).decode()
    path.write_text(re.sub('(?<="text/plain">)[^<]*', planted, path.read_text()))
    path.with_name("planted.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    browser.open(path.as_uri())
    assert browser.evaluate("[document.images[0].naturalWidth, window.ran]") == [0, None]
