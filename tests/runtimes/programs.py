"""The four runtimes, each run headless against a scripted model, with a HOME of its own."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from runtimes.model import Model, Reply
from support import OUTER_ENV, POINT, Repo, run


def tools():
    return Path(OUTER_ENV["POINT_TEST_AGENTS"], "node_modules/.bin")


def search_path():
    return f"{Path(POINT).parent}:{tools()}:{os.defpath}"


class Runtime:
    """A subclass gives `agent`, `configure`, `command`, `shell_call`, `load_skill` and `delegate`.

    For a terminal it also gives `interactive`, the text that shows when it is `ready`, and its `compaction`.
    """

    def __init__(self, directory):
        self.model = Model(self.shell_call)
        self.home = Repo(directory / "home")
        (directory / "tmp").mkdir(parents=True)
        # A login shell would otherwise reset PATH.
        self.home.write(".bash_profile", f"PATH={search_path()}\n")
        shutil.copy(Path.home() / ".gitconfig", self.home.path)
        self.env = {
            "HOME": self.home.path,
            "TMPDIR": directory / "tmp",
            "PATH": search_path(),
            "SHELL": "/bin/bash",
            "DO_NOT_TRACK": 1,
            **self.configure(),
        }

    def ask(self, repo, prompt, script, again=False):
        """One turn. With `again`, of the last Session."""
        run(
            self.command(f"{prompt} {self.model.marker(script)}", again),
            repo.path,
            {**self.env, "PWD": repo.path},
        )
        self.model.check()

    def launch(self, repo, prompt, script):
        """Start a turn, in a process group of its own."""
        env = {name: str(value) for name, value in {**os.environ, **self.env, "PWD": repo.path}.items()}
        command = list(map(str, self.command(f"{prompt} {self.model.marker(script)}", again=False)))
        return subprocess.Popen(
            command, cwd=repo.path, env=env, stdin=subprocess.DEVNULL, start_new_session=True
        )

    def ask_at_once(self, repo, scripts):
        processes = [self.launch(repo, prompt, script) for prompt, script in scripts.items()]
        assert [process.wait(300) for process in processes] == [0] * len(scripts)
        self.model.check()

    def trust(self, repo):
        """Do what a user does who lets it run this project's hooks, and commit."""

    def allow_mcp(self, repo):
        """Give the consent that a person gives once to a project's MCP server."""

    def report(self, text):
        """How a sub-agent ends."""
        return Reply(text)


class Claude(Runtime):
    agent = "claude-code"
    ready, compaction = "accept edits", ("/compact", "compacted")

    def trust(self, repo):
        settings = {
            "hasCompletedOnboarding": True,
            "customApiKeyResponses": {"approved": ["dummy"]},
            "projects": {str(repo.path): {"hasTrustDialogAccepted": True}},
        }
        self.home.write(".claude.json", json.dumps(settings))

    def interactive(self):
        return ["claude", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"]

    def configure(self):
        off = ["CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER", "DISABLE_TELEMETRY"]
        return {"ANTHROPIC_BASE_URL": self.model.url, "ANTHROPIC_API_KEY": "dummy", **dict.fromkeys(off, 1)}

    def command(self, prompt, again):
        return ["claude", "-p", prompt, *["--continue"] * again, "--permission-mode", "acceptEdits",
                "--allowedTools", "Bash", "Agent", "Skill"]  # fmt: skip

    def allow_mcp(self, repo):
        settings = {"enabledMcpjsonServers": ["point"], "permissions": {"allow": ["mcp__point"]}}
        self.home.write(".claude/settings.json", json.dumps(settings))

    def shell_call(self, command):
        return {"name": "Bash", "args": {"command": command, "description": "Run a command"}}

    def load_skill(self):
        return Reply(tool={"name": "Skill", "args": {"skill": "point"}})

    def delegate(self, task):
        arguments = {"description": "Help", "prompt": task, "subagent_type": "general-purpose"}
        yield Reply(tool={"name": "Agent", "args": arguments})


class Codex(Runtime):
    """In its default sandbox."""

    agent = "codex"
    ready, compaction = "›", ("/compact", "context compacted")
    options = ("-s", "workspace-write")

    def trust(self, repo):
        with (self.home.path / ".codex/config.toml").open("a") as file:
            file.write(f'[projects."{repo.path}"]\ntrust_level = "trusted"\n')
        self.options += ("--add-dir", repo.path / ".git", "--dangerously-bypass-hook-trust")

    def interactive(self):
        return ["codex", "--no-daemon", *self.options]

    def configure(self):
        self.home.write(
            ".codex/config.toml",
            f"""model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
sandbox_workspace_write.exclude_slash_tmp = true  # or the scratch HOME would be writable
[model_providers.scripted]
name = "scripted"
base_url = "{self.model.url}/v1"
env_key = "MODEL_KEY"
wire_api = "responses"
""",
        )
        return {"MODEL_KEY": "dummy"}

    def command(self, prompt, again):
        return ["codex", "exec", *self.options, *["resume", "--last"] * again, prompt]

    def allow_mcp(self, repo):
        path, trust = self.home.path / ".codex/config.toml", f"[projects.{json.dumps(str(repo.path))}]"
        if trust not in path.read_text():
            path.write_text(f'{path.read_text()}\n{trust}\ntrust_level = "trusted"\n')

    def shell_call(self, command):
        return {"name": "exec", "input": f"text(await tools.exec_command({json.dumps({'cmd': command})}));"}

    def load_skill(self):
        return Reply(shell="cat .agents/skills/point/SKILL.md")

    def delegate(self, task):
        arguments = {"task_name": "help", "message": task, "fork_turns": "none"}
        yield Reply(tool={"namespace": "collaboration", "name": "spawn_agent", "args": arguments})
        yield Reply(tool={"namespace": "collaboration", "name": "wait_agent", "args": {"timeout_ms": 60000}})


class Gemini(Runtime):
    agent = "gemini-cli"
    ready, compaction = "Type your message", ("/compress", "compress")

    def interactive(self):
        return ["gemini", "-m", "gemini-2.5-pro", "--yolo"]

    def configure(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        self.home.write(".gemini/settings.json", json.dumps(settings))
        return {
            "GEMINI_API_KEY": "dummy",
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def command(self, prompt, again):
        return ["gemini", "-m", "gemini-2.5-pro", "--yolo", "-p", prompt, *["--resume", "latest"] * again]

    def shell_call(self, command):
        return {"name": "run_shell_command", "args": {"command": command, "description": "Run a command"}}

    def load_skill(self):
        return Reply(tool={"name": "activate_skill", "args": {"name": "point"}})

    def delegate(self, task):
        yield Reply(tool={"name": "invoke_agent", "args": {"agent_name": "generalist", "prompt": task}})

    def report(self, text):
        return Reply(text, tool={"name": "complete_task", "args": {"result": {"response": text}}})


class OpenCode(Runtime):
    agent = "opencode"

    def configure(self):
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"},
            "models": {"m": {"limit": {"context": 200000, "output": 8000}}},
        }
        settings = {
            "model": "scripted/m",
            "share": "disabled",
            "autoupdate": False,
            "provider": {"scripted": provider},
        }
        self.home.write(".config/opencode/opencode.json", json.dumps(settings))
        off = ["AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS"]
        return {"npm_config_offline": "true", **{f"OPENCODE_DISABLE_{name}": 1 for name in off}}

    def command(self, prompt, again):
        return ["opencode", "run", "--auto", *["--continue"] * again, prompt]

    def shell_call(self, command):
        return {"name": "bash", "args": {"command": command, "description": "Run a command"}}

    def load_skill(self):
        return Reply(tool={"name": "skill", "args": {"name": "point"}})

    def delegate(self, task):
        yield Reply(
            tool={"name": "task", "args": {"description": "Help", "prompt": task, "subagent_type": "general"}}
        )


PROGRAMS = {"claude": Claude, "codex": Codex, "gemini": Gemini, "opencode": OpenCode}
