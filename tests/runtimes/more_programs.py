"""The other runtimes that run with no account. All speak Chat Completions to the scripted model."""

import json

from runtimes.model import Reply
from runtimes.programs import OpenCode, Runtime, tools
from support import run


def call(name, /, **arguments):
    return {"name": name, "args": arguments}


class OpenCode2(OpenCode):
    def command(self, prompt, again):
        program = tools().parent.parent / "opencode2/node_modules/.bin/opencode"
        return [program, "run", "--standalone", "--auto", *["--continue"] * again, prompt]

    def shell_call(self, command):
        return call("shell", command=command)

    def edit_call(self, path, old, new):
        return call("edit", path=path, oldString=old, newString=new)

    def load_skill(self):
        return Reply(tool=call("skill", id="point"))

    def delegate(self, task):
        yield Reply(tool=call("subagent", agent="general", description="Help", prompt=task))


class Kilo(OpenCode):
    agent = "kilo"

    def configure(self):
        env = {name.replace("OPENCODE", "KILO"): value for name, value in super().configure().items()}
        self.home.write(
            ".config/kilo/kilo.json", (self.home.path / ".config/opencode/opencode.json").read_text()
        )
        return {**env, "KILO_TELEMETRY_LEVEL": "off"}

    def command(self, prompt, again):
        return ["kilo", *super().command(prompt, again)[1:]]

    def edit_call(self, path, old, new):
        return call("edit", filePath=path, oldString=old, newString=new)


class Copilot(Runtime):
    agent = "copilot-cli"

    def configure(self):
        return {
            "COPILOT_OFFLINE": "true",
            "COPILOT_PROVIDER_BASE_URL": f"{self.model.url}/v1",
            "COPILOT_MODEL": "m",
            "COPILOT_AUTO_UPDATE": "false",
            "COPILOT_ALLOW_ALL": "true",
        }

    def command(self, prompt, again):
        return ["copilot", "-p", prompt, "--allow-all-tools", "--allow-all-paths", *["--continue"] * again]

    def shell_call(self, command):
        return call("bash", command=command, description="Run a command")

    def edit_call(self, path, old, new):
        return call("edit", path=path, old_str=old, new_str=new)

    def load_skill(self):
        return Reply(tool=call("skill", skill="point"))

    def delegate(self, task):
        yield Reply(
            tool=call(
                "task",
                name="help",
                description="Help",
                prompt=task,
                agent_type="general-purpose",
                mode="sync",
            )
        )


class Pi(Runtime):
    agent = "pi"

    def configure(self):
        provider = {"baseUrl": f"{self.model.url}/v1", "api": "openai-completions", "apiKey": "dummy"}
        self.home.write(
            ".pi/agent/models.json",
            json.dumps({"providers": {"scripted": {**provider, "models": [{"id": "m"}]}}}),
        )
        return {"PI_OFFLINE": 1}

    def command(self, prompt, again):
        return ["pi", "--provider", "scripted", "--model", "m", "--approve", *["-c"] * again, "-p", prompt]

    def shell_call(self, command):
        return call("bash", command=command)

    def edit_call(self, path, old, new):
        return call("edit", path=path, edits=[{"oldText": old, "newText": new}])

    def load_skill(self):
        return Reply(tool=call("read", path=".agents/skills/point/SKILL.md"))


class Qwen(Runtime):
    agent = "qwen-code"

    def configure(self):
        settings = {"privacy": {"usageStatisticsEnabled": False}, "general": {"enableAutoUpdate": False}}
        self.home.write(".qwen/settings.json", json.dumps(settings))
        return {"OPENAI_BASE_URL": f"{self.model.url}/v1", "OPENAI_API_KEY": "dummy", "OPENAI_MODEL": "m"}

    def command(self, prompt, again):
        return ["qwen", "--auth-type", "openai", "--yolo", *["-c"] * again, "-p", prompt]

    def shell_call(self, command):
        return call("run_shell_command", command=command)

    def read_call(self, path):
        return call("read_file", file_path=path)

    def edit_call(self, path, old, new):
        return call("edit", file_path=path, old_string=old, new_string=new)

    def load_skill(self):
        return Reply(tool=call("skill", skill="point"))

    def delegate(self, task):
        yield Reply(
            tool=call(
                "agent",
                description="Help",
                prompt=task,
                subagent_type="general-purpose",
                run_in_background=False,
            )
        )


class Droid(Runtime):
    """With no account it cannot go on with a Session, nor start a sub-agent."""

    agent = "droid"

    def configure(self):
        model = {"model": "m", "displayName": "m", "baseUrl": f"{self.model.url}/v1", "apiKey": "dummy"}
        settings = {"customModels": [{**model, "provider": "generic-chat-completion-api"}]}
        self.home.write(".factory/settings.json", json.dumps(settings))
        return {}

    def command(self, prompt, again):
        return ["droid", "exec", "-m", "custom:m-0", "--auto", "high", prompt]

    def shell_call(self, command):
        return call("Execute", command=command, summary="Run", riskLevel="low", riskLevelReason="A test")

    def read_call(self, path):
        return call("Read", file_path=path)

    def edit_call(self, path, old, new):
        return call("Edit", file_path=path, old_str=old, new_str=new)

    def load_skill(self):
        return Reply(tool=call("Skill", skill="point"))


class Cline(Runtime):
    """It goes on with a Session only in a terminal."""

    agent = "cline"

    def configure(self):
        return {}

    def ask(self, repo, prompt, script, again=False):
        login = [
            "cline",
            "auth",
            "-p",
            "openai-compatible",
            "-k",
            "dummy",
            "-m",
            "m",
            "-b",
            f"{self.model.url}/v1",
        ]
        run(login, repo.path, self.env)
        try:
            super().ask(repo, prompt, script, again)
        finally:
            run(["cline", "hub", "stop"], repo.path, self.env)

    def command(self, prompt, again):
        return ["cline", "--act", "--auto-approve", "true", prompt]

    def shell_call(self, command):
        return call("run_commands", commands=[command])

    def edit_call(self, path, old, new):
        return call("editor", path=path, old_text=old, new_text=new)

    def load_skill(self):
        return Reply(tool=call("skills", skill="point"))

    def delegate(self, task):
        yield Reply(tool=call("spawn_agent", systemPrompt="Help", task=task))


class Kimi(Runtime):
    agent = "kimi-code"

    def configure(self):
        model = {
            "NAME": "m",
            "PROVIDER_TYPE": "openai",
            "BASE_URL": f"{self.model.url}/v1",
            "API_KEY": "dummy",
        }
        return {
            "KIMI_DISABLE_TELEMETRY": 1,
            "KIMI_CODE_NO_AUTO_UPDATE": 1,
            **{f"KIMI_MODEL_{name}": value for name, value in model.items()},
        }

    def command(self, prompt, again):
        return ["kimi", *["-c"] * again, "-p", prompt]

    def shell_call(self, command):
        return call("Bash", command=command)

    def read_call(self, path):
        return call("Read", path=path)

    def edit_call(self, path, old, new):
        return call("Edit", path=path, old_string=old, new_string=new)

    def load_skill(self):
        return Reply(tool=call("Skill", skill="point"))

    def delegate(self, task):
        yield Reply(tool=call("Agent", description="Help", prompt=task))


MORE_PROGRAMS = {
    "opencode2": OpenCode2, "kilo": Kilo, "copilot": Copilot, "pi": Pi, "qwen": Qwen, "droid": Droid,
    "cline": Cline, "kimi": Kimi,
}  # fmt: skip
