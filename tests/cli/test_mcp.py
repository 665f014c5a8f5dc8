"""The server is driven through the official client."""

import asyncio
import json
import os
import re

import pytest

from support import POINT, jsonl, message

mcp = pytest.importorskip("mcp")
tomllib = pytest.importorskip("tomllib")

FILES = [".mcp.json", ".codex/config.toml", ".gemini/settings.json", ".opencode/opencode.json"]
RUNTIMES = ["--runtime", "claude", "codex", "gemini", "opencode"]


def serve(repo, work):
    async def main():
        server = mcp.StdioServerParameters(command=POINT, args=["mcp"], cwd=repo.path, env=dict(os.environ))
        async with mcp.Client(server) as client:

            async def call(tool, **arguments):
                result = await client.call_tool(tool, arguments)
                assert result.structured_content is None
                return "ERROR " * result.is_error + "".join(block.text for block in result.content)

            return await work(client, call)

    return asyncio.run(main())


def state(repo):
    files = (path for path in (repo.path / ".git/point").rglob("*") if "cache" not in path.parts)
    return repo.refs(), {path: path.read_bytes() for path in files if path.is_file()}


def test_the_tools_only_read_and_their_results_are_saved_as_references(repo, api):
    code = "MAX_RETRIES = 3  # bounded on purpose\n"
    write = {"type": "tool_call", "name": "Write", "arguments": {"file_path": "retry.py", "content": code}}
    repo.commit("Bound the retries", {"retry.py": code})
    repo.write(".env", "TOKEN=untracked\n")
    talk = [message("STORED: keep the retries bounded"), write, message("STORED \udc80 done.", "assistant")]
    point = api.session("a").stash(talk, commit="HEAD").point
    long = (
        api.session("a").stash([message(f"STORED {n} " + 'a "long" line\n' * 300) for n in range(20)]).point
    )
    before = state(repo)

    async def work(client, call):
        tools = (await client.list_tools()).tools
        assert {tool.name for tool in tools if tool.annotations.read_only_hint} == {
            *("search", "why", "blame", "show", "context")
        }
        blamed = await call("blame", path="retry.py")
        # It has no frame, and so is saved as it is.
        assert f"{point[:7]}:2" in blamed and "STORED" not in blamed and "Bound the" not in blamed
        assert "no hits" in await call("search", text="giraffe")
        assert "STORED" in await call("search", text="retries", role="", session="", since="")
        for tool, arguments, complaint in [
            ("show", {"revision": "nothing"}, "hint:"),
            ("show", {"revision": long, "page": 99}, "use page="),
            ("context", {"budget": 10}, "too small"),
            ("blame", {"path": "../outside"}, "outside the worktree"),
            ("search", {"limit": "many"}, "limit"),
        ]:
            assert re.match(f"(?s)ERROR .*{complaint}", await call(tool, **arguments))
        assert "untracked" not in await call("blame", path=".env") + await call("why", target=".env:1")
        results = [
            await call("search", text="why are the retries bounded?"),
            await call("why", target="retry.py:1"),
            await call("show", revision=f"{point[:7]}:1"),
            await call("context", budget=2000, focus="retries"),
            await call("show", revision=long),
        ]
        while more := re.search(r"again with page=(\d+)\n$", results[-1]):
            results.append(await call("show", revision=long, page=int(more[1])))
        return results

    results = serve(repo, work)
    assert state(repo) == before
    assert all("keep the retries bounded" in result for result in results[:4])
    assert len(results) > 6 and "STORED 19" in "".join(results[-2:])
    assert max(len(json.dumps(result, ensure_ascii=False).encode()) for result in results) < 25_000
    wrapped = [json.dumps({"content": [{"type": "text", "text": result}]}) for result in results]
    log = repo.write(
        "../log.jsonl", jsonl(*({"type": "tool_result", "content": r} for r in results + wrapped))
    )
    for event in repo.events(api.session("b").stash(transcript=log).point):
        assert "[restored from Point" in event["content"] and "STORED" not in event["content"]


def test_init_registers_the_server_and_uninstall_restores_every_byte(repo):
    own = {
        ".mcp.json": '\ufeff{\r\n\t"mcpServers": {\r\n\t\t"db": {"command": "db"}\r\n\t}\r\n}',
        ".codex/config.toml": '# mine\nmodel = "m"\n\n[mcp_servers.db]\ncommand = "db"\n',
    }
    for name, text in own.items():
        repo.write(name, text)
    for _ in range(2):
        assert repo.json("init", "--mcp", *RUNTIMES)["mcp"] == FILES
    texts = [(repo.path / name).read_text("utf-8-sig") for name in FILES]
    servers = [tomllib.loads(texts[1])["mcp_servers"], *(json.loads(texts[n])["mcpServers"] for n in (0, 2))]
    assert [list(each) for each in servers] == [["db", "point"], ["db", "point"], ["point"]]
    assert all(each["point"]["args"] == ["mcp"] for each in servers)
    assert json.loads(texts[3])["mcp"]["point"]["command"] in (["point", "mcp"], [POINT, "mcp"])
    repo.point("uninstall")
    assert {name: path.read_bytes().decode() for name in FILES if (path := repo.path / name).exists()} == own


def test_init_leaves_a_server_of_the_users_and_names_a_file_that_it_cannot_change(repo):
    own = {
        ".mcp.json": '{"mcpServers": {"point": {"command": "uvx", "args": ["pointgit", "mcp"]}}}',
        ".codex/config.toml": '[mcp_servers."point"]\ncommand = "mine"\nargs = ["mcp"]\n',
        ".opencode/opencode.json": "{broken",
    }
    for name, text in own.items():
        repo.write(name, text)
    (instruction,) = repo.json("init", "--mcp", *RUNTIMES)["instructions"]
    assert "opencode.json" in instruction
    repo.point("uninstall")
    assert {name: (repo.path / name).read_text() for name in own} == own
