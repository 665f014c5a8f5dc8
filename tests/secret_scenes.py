"""Scenes of an agent at work, with made-up secrets, as each runtime records them. They are model-labelled.

In the text files, `§` starts a scene with a shell command, `§read` with a file and `§say` with a prompt.
`§then` adds a command. The lines below are the result. A secret stands between « and », and `«=»` repeats it.
"""

import base64
import json
import random
import re
import textwrap
import uuid
from pathlib import Path
from typing import NamedTuple

from secret_samples import WORDS, fill, password

# No rule is tuned on UNSEEN, which is only scored.
SCENES, UNSEEN, HARMLESS = (
    re.split(r"(?m)^§(?!then)", Path(__file__).with_name(f"secret_{name}.txt").read_text("utf-8"))[1:]
    for name in ("scenes", "unseen", "harmless")
)


class Scene(NamedTuple):
    events: list[dict]
    secrets: list[str]

    @property
    def jsonl(self):
        return b"".join(json.dumps(event, ensure_ascii=False).encode() + b"\n" for event in self.events)

    def leaks(self, jsonl):
        """Tell whether eight characters in a row of a secret are left."""
        left = re.sub(r"\[REDACTED:.*?\]", " ", jsonl.decode())
        around = self.jsonl.decode()
        for secret in self.secrets:
            around = around.replace(secret, " ")
        pieces = (secret[at : at + 8] for secret in self.secrets for at in range(max(1, len(secret) - 7)))
        return any(piece in left and piece not in around for piece in pieces)


def play(script, seed):
    """Return the script's events, with the secrets and the runtime that the seed picks."""
    rng, secrets = random.Random(f"{seed} {script}"), []

    def secret(match):
        secrets.append(secrets[-1] if match[1] == "=" else _value(match[1], rng))
        return f"«{len(secrets) - 1}»"

    text = re.sub(r"(?<=,)base64:.*", lambda m: _value(m[0], rng), re.sub(r"(?s)«(.*?)»", secret, script))
    text = re.sub(r"\buuid\b", lambda _: _value("uuid", rng), fill(text, rng))
    text = re.sub(r"«(\d+)»", lambda m: secrets[int(m[1])], text)
    events = []
    for number, step in enumerate(text.split("§then")):
        head, _, output = step.partition("\n")
        verb, _, subject = head.partition(" ")
        if verb == "say":
            events.append({"type": "message", "role": "user", "content": f"{subject}\n{output}".strip()})
            continue
        name, arguments, content = (_read if verb == "read" else _run)(seed % 4, subject, output)
        call = {"call_id": f"c{number}", "name": name}
        events.append({"type": "tool_call", **call, "arguments": arguments})
        events.append({"type": "tool_result", **call, "content": content})
    return Scene(events, [line for secret in secrets for line in secret.split("\n")])


def _value(shape, rng):
    how, _, plain = shape.partition(":")
    if how in ("base64", "wrapped"):
        plain = re.sub(r"\bpassword$", lambda _: password(rng), fill(plain, rng))
        encoded = base64.b64encode(plain.encode()).decode()
        return "\n".join(textwrap.wrap(encoded, 76)) if how == "wrapped" else encoded
    if shape == "uuid":
        return str(uuid.UUID(bytes=rng.randbytes(16), version=4))
    if shape == "phrase":
        return " ".join(rng.choices(WORDS, k=12))
    return password(rng) if shape == "password" else fill(shape, rng)


def _run(runtime, command, output):
    codex = "Chunk ID: 4f9a1c\nWall time: 0.0512 seconds\nProcess exited with code 0\nOutput:\n"
    return [
        ("Bash", {"command": command, "description": "Run it"}, output.rstrip("\n")),
        ("exec_command", {"cmd": command}, codex + output),
        ("run_shell_command", {"command": command}, f"Output: {output}Process Group PGID: 48211"),
        ("shell", {"command": ["bash", "-lc", command]}, json.dumps({"output": output, "exit_code": 0})),
    ][runtime]


def _read(runtime, path, output):
    def numbered(form):
        return "\n".join(form.format(*line) for line in enumerate(output.splitlines(), 1))

    full = f"/home/dev/shop/{path}"
    return [
        ("Read", {"file_path": full}, numbered("{:6}→{}")),
        _run(1, f"nl -ba {path}", numbered("{:6}\t{}")),
        ("read_file", {"file_path": path}, output),
        ("read", {"filePath": full}, f"<path>{full}</path>\n<content>\n{numbered('{}: {}')}\n</content>"),
    ][runtime]
