"""Read what shell commands did: the files that they wrote, and the commits that they made."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pointgit.model.events import Event, strings
from pointgit.model.links.edits import Edit, commands_of, unescape
from pointgit.model.segment import event_time

ANY_FILE = "*"
"""Stands in an edit's path for what a pattern, a variable or another program chose."""

_HEREDOC = r"""<<-?[ \t]*["'\\]?(\w+)["']?(.*)\n?((?s:.*?))(?:^[ \t]*\1$|\Z)"""
_PART = r"""\d?>&\d?|\d?>>?|[;&|\n()]|(?:[^\s"'<>;&|()\\]|\\(?s:.)|'[^']*'?|"(?:[^"\\]|\\(?s:.))*"?)+"""
_QUOTING = r"""'([^']*)'|"((?:[^"\\]|\\(?s:.))*)"|\\\n"""
_MAY_WRITE = r">|\b(?:sed|perl|tee|patch|apply|rm|checkout|restore|reset)\b|[wW]rite"
_SCRIPT_WRITES = r"[wW]rite\w{0,12}\("
_FILE_NAME = r"""(?<![^\s"'`(=])[\w./~-]{1,300}\.\w{1,8}(?![^\s"'`])"""
# Each file of a command gets all its text, so these keep the work in proportion.
_MAX_SCRIPT_FILES, _MAX_SED_FILES, _MAX_SED_PAIRS = 20, 100, 20
_MAX_PATH = 1000
_SUBSTITUTION = r"s([/|#@,])((?:\\.|(?!\1).)+)\1((?:\\.|(?!\1).)*)\1"
_TESTS = (
    r"(?:(?:\w+=\S*|env|time|timeout \S+|npx|bunx|uvx|\w+ (?:run|exec)|\S*python[\d.]*(?: -m)?|\w*sh) )*"
    r"(?:\S*/)?(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|ctest|bats|gotestsum"
    r"|run[-_]?tests?\S*|tests?[-_.:]\S+|(?<=/)tests?|(?<=run )test|make check"
    r"|(?:go|cargo|npm|yarn|pnpm|bun|deno|make|mvnw?|gradlew?|dotnet|mix|swift"
    r"|just|mise|task|rake|rails|bazel|manage.py|node) (?:--|next)?test\S*)(?: |$)"
)

_GIT = r"\b(?:git|point)(?:\s+(?:-[cC]\s+\S+|--[\w=./-]+))*\s+"
_COMMITS = _GIT + r"commit(?![\w-])"
_REPLAYS = _GIT + r"(?:cherry-pick|revert|rebase|am)\b"
# The line that `git commit` prints, such as `[main (root-commit) 3f2a1c9] Bound retries`.
_SUMMARY = r"(?m)(?:^|Output: |\\n|\")\[[^\[\]\n]{1,300} ([0-9a-f]{4,64})\] (.*)"


class CommitCall(NamedTuple):
    """Describe a call that ran `git commit`, or whose output looks as if it did."""

    call: int
    result: int
    """Like `call`, the number of an event, from 1."""
    start: float | None
    end: float | None
    ids: Sequence[str]
    """The abbreviated ids that Git printed."""
    text: str
    """The titles that Git printed. If it printed none, the command, which may hold the message."""
    is_direct: bool
    """Whether the command itself says `git commit`. A script does not, and neither does `cat` of a log."""

    def made(self, id: str, title: str, author_time: int, commit_time: int) -> bool:
        """Tell whether the call made this commit, or the one that a rebase turned into it."""
        if any(map(id.startswith, self.ids)):
            return self.is_direct or self._ran_at(commit_time)
        return self.is_direct and self._ran_at(author_time) and bool(title) and title in self.text

    def _ran_at(self, second: int) -> bool:
        return self.start is not None and int(self.start) <= second <= (self.end or self.start)


def commit_calls(events: Sequence[Event]) -> list[CommitCall]:
    """Find the calls that may have made a commit. A replay, such as a cherry-pick, makes none of its own."""
    calls: dict[str, int] = {}
    found = []
    for at, event in enumerate(events):
        if event.get("type") == "tool_call":
            calls[str(event.get("call_id"))] = at
        elif (
            event.get("type") == "tool_result" and (call := calls.get(str(event.get("call_id")))) is not None
        ):
            command = "\n".join(commands_of(event) or commands_of(events[call]))
            is_direct = "commit" in command and bool(re.search(_COMMITS, command))
            printed = _summaries(event) if command else []
            if printed and re.search(_REPLAYS, command):
                printed = [(id, title) for id, title in printed if title.strip() in command]
            if printed or (is_direct and not event.get("is_error")):
                ids, text = [id for id, _ in printed], "\n".join(title for _, title in printed) or command
                times = event_time(events[call]), event_time(event)
                found.append(CommitCall(call + 1, at + 1, *times, ids, text, is_direct))
    return found


def shell_edits(command: str) -> list[Edit]:
    """Return the edits that a command plainly makes. What other programs write cannot be seen."""
    if not re.search(_MAY_WRITE, command):
        return []
    edits, directory = list[Edit](), ""
    for words, outputs, document in _steps(command):
        if words[0] in ("cd", "pushd"):
            directory = posixpath.join(directory, *words[1:2])[:_MAX_PATH]
        start = posixpath.join(directory, *words[2:3]) if words[:2] == ["git", "-C"] else directory
        edits += [
            e._replace(path=posixpath.join(start, e.path)) for e in _step_edits(words, outputs, document)
        ]
    if "stash" in command:  # What it set aside may come back.
        edits = [edit for edit in edits if edit.kind != "discard"]
    if not edits and re.search(_SCRIPT_WRITES, command):
        edits = _script_edits(command, unescape(command))
    return edits


def runs_tests(command: str) -> bool:
    """Tell whether a command starts a test runner."""
    return bool(re.search("test|spec|tox|nox|mocha|phpunit|bats|check", command)) and any(
        re.match(_TESTS, " ".join(words[:12])) for words, _, _ in _steps(command)
    )


def _summaries(result: Event) -> list[tuple[str, str]]:
    texts = (text for text in strings(result.get("content")) if "] " in text)
    return [found for text in texts for found in re.findall(_SUMMARY, text)]


def _steps(command: str) -> Iterator[tuple[list[str], list[tuple[str, str]], str | None]]:
    """Yield each simple command's words, its redirections of output, and its here-document."""
    documents: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        documents.append(found[3])
        return f" \0{len(documents) - 1} {found[2]}\n"

    words: list[str] = []
    outputs: list[tuple[str, str]] = []
    document = None
    parts = iter(re.findall(_PART, re.sub(_HEREDOC, set_aside, command.replace("\0", ""), flags=re.M) + "\n"))
    for part in parts:
        if part in ";&|\n()":
            if words:
                yield words, outputs, document
            # What goes down a pipe may be written by the next command.
            document = (document or unescape(" ".join(words[1:]))) if part == "|" else None
            words, outputs = [], []
        elif part.startswith("\0"):
            document = documents[int(part[1:])]
        elif part.endswith(">"):
            target = _unquoted(next(parts, ""))
            outputs += [(part, target)] if part[0] != "2" and not target.startswith("/dev/") else []
        elif ">&" not in part[:3]:
            words += filter(None, [_unquoted(part)])


def _step_edits(words: list[str], outputs: list[tuple[str, str]], document: str | None) -> list[Edit]:
    if words[0] in ("do", "then", "xargs", "find"):
        start = next((at for at, word in enumerate(words) if word in ("sed", "perl")), 0)
        words = [*words[start:], ANY_FILE] if start and words[0] == "xargs" else words[start:]
    program, flags = posixpath.basename(words[0]), [word for word in words if word.startswith("-")]
    names = [word for word in words[1:] if not word.startswith("-")]
    if program == "git" and names:
        names = names[flags.count("-C") :] or [""]
        program, names = f"git {names[0]}", names[1:]
    if program in ("rm", "git rm") and "--cached" not in flags:
        return [Edit(name, "", "", "delete") for name in names]
    if program == "git reset" and "--hard" in flags:
        return [Edit(".", "", "", "discard")]
    if program in ("git checkout", "git restore") and set(flags) <= {"--", "-q", "-C", "--worktree"}:
        may_be_branch = program == "git checkout" and "--" not in flags
        return [Edit(name, "", "", "discard") for name in names if "." in name or not may_be_branch]
    if program in ("git apply", "patch") and document:
        return _script_edits(document, "\n".join(re.findall(r"(?m)^\+(.*)", document)))
    if program in ("sed", "perl") and any(re.match(r"-\w{0,4}i|--in-place", flag) for flag in flags):
        return _substitutions(names)
    if program == "tee":
        outputs = [(">>" if "-a" in flags else ">", name) for name in names]
    elif program in ("echo", "printf"):
        document = unescape("\n".join(words[1:]))
        if len(words) != 2 or re.search("[$%`]", document):
            return [Edit(name, "", document, "script") for _, name in outputs]
    if program not in ("cat", "tee", "echo", "printf") or not document:
        return []
    return [Edit(name, "", document, "replace" if sign.endswith(">>") else "write") for sign, name in outputs]


def _substitutions(words: list[str]) -> list[Edit]:
    """Read the programs and files of `sed -i`. A pattern is taken for plain text, as most are."""
    programs = [word for at, word in enumerate(words) if not at or re.match(_SUBSTITUTION, word)]
    pairs = [
        (unescape(re.sub(r"\\[b<>]|^\^|\$$", "", old)), unescape(new))
        for program in programs
        for _, old, new in re.findall(_SUBSTITUTION, program) or re.findall(r"^(/)(.+)/d()$", program)
    ]
    named = {ANY_FILE if re.search(r"\$|\{\}", word) else word for word in {*words} - {*programs}}
    files = sorted(named)[:_MAX_SED_FILES]
    replacements = [Edit(file, old, new) for file in files for old, new in pairs[:_MAX_SED_PAIRS]]
    script = unescape("\n".join(programs))
    return [*(Edit(file, "", script, "script") for file in files if ANY_FILE not in file), *replacements]


def _script_edits(script: str, text: str) -> list[Edit]:
    """Take a program that writes files to write `text` into each file that it names."""
    names = list(dict.fromkeys(re.findall(_FILE_NAME, script)))[:_MAX_SCRIPT_FILES]
    return [Edit(name, "", text, "script") for name in names]


def _unquoted(word: str) -> str:
    return re.sub(_QUOTING, lambda found: found[1] or found[2] or "", word)
