"""`point init --mcp`, and the server's tools as each runtime's model calls them."""

import json

import pytest

from runtimes.model import Reply
from support import message


def call(name, tool, arguments):
    if name == "codex":
        script = f"text(await tools.mcp__point__{tool}({json.dumps(arguments)}));"
        return Reply(tool={"name": "exec", "input": script})
    prefix = {"claude": "mcp__point__", "gemini": "mcp_point_", "opencode": "point_"}[name]
    return Reply(tool={"name": prefix + tool, "args": arguments})


@pytest.mark.parametrize("name", ["claude", "codex", "gemini", "opencode"])
def test_an_agent_recalls_without_a_shell_and_saves_only_references(repo, api, start, name):
    repo.commit("Bound the retries", {"retry.py": "MAX_RETRIES = 3\n"})
    talk = [message("STORED: keep the retries bounded"), message("STORED: they are.", "assistant")]
    api.session("earlier").stash(talk, commit="HEAD")
    long = api.session("earlier").stash([message('STORED "line"\n' * 4000)], message="Long").point
    repo.point("init", "--mcp", "--runtime", name)
    runtime, refs = start(name), repo.refs("refs/points/heads/")
    runtime.allow_mcp(repo)

    def script():
        for tool, arguments in [
            ("search", {"text": "why are retries bounded"}),
            ("why", {"target": "HEAD"}),
            ("context", {}),
        ]:
            assert "keep the retries bounded" in (yield call(name, tool, arguments))
        assert "MAX_RETRIES" in (yield call(name, "blame", {"path": "retry.py"}))
        page = yield call(name, "show", {"revision": long})
        assert "again with page=2" in page and "truncated" not in page and page.count("STORED") > 1000
        assert repo.refs("refs/points/heads/") == refs
        yield "point stash"

    runtime.ask(repo, "What did we decide about retries?", script())
    stored = json.dumps([repo.events(point) for point in repo.points("--glob=refs/points/*", f"^{long}")])
    assert stored.count("[restored from Point") >= 4 and "STORED" not in stored
