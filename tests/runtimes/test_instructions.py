"""What a runtime adds from the project's instruction files reaches its model, and no Point."""

import json

import pytest

from runtimes.model import Reply
from runtimes.more_programs import MORE_PROGRAMS, call
from runtimes.programs import PROGRAMS

FILES = ["AGENTS.md", "CLAUDE.md", "GEMINI.md", "QWEN.md"]
READS = {
    "claude": lambda path: call("Read", file_path=path),
    "gemini": lambda path: call("read_file", file_path=path),
    "opencode": lambda path: call("read", filePath=path),
    "opencode2": lambda path: call("read", path=path),
    "kilo": lambda path: call("read", filePath=path),
    "copilot": lambda path: call("view", path=path),
    "pi": lambda path: call("read", path=path),
    "cline": lambda path: call("read_files", files=[{"path": path}]),
}


@pytest.mark.parametrize("name", [*PROGRAMS, *MORE_PROGRAMS])
def test_no_instruction_file_reaches_a_point(repo, tmp_path, name):
    runtime = {**PROGRAMS, **MORE_PROGRAMS}[name](tmp_path / name)
    rules = {f"{folder}{file}": f"HOUSE-RULE of {folder}\n" for folder in ("", "a/", "b/") for file in FILES}
    repo.commit("Add rules", {**rules, "a/x.py": "limit = 17\n", "b/x.py": "limit = 19\n"})

    def read(file):
        make = READS.get(name) or getattr(runtime, "read_call", None)
        return Reply(tool=make(str(repo.path / file))) if make else f"cat {file}"

    def help_out():
        yield read("b/x.py")
        return runtime.report("It is 19.")

    def lead():
        yield read("a/x.py")
        if hasattr(runtime, "delegate"):
            yield from runtime.delegate(f"Read it. {runtime.model.marker(help_out())}")
        return Reply("All read.")

    with runtime.model:
        runtime.ask(repo, "Read them.", lead())
    assert "HOUSE-RULE" in json.dumps(runtime.model.requests)
    repo.point("import", env={"HOME": runtime.home.path})
    stored = [json.dumps(event) for point in repo.points() for event in repo.events(point)]
    assert "limit = 17" in str(stored) and not [event for event in stored if "HOUSE-RULE" in event]
