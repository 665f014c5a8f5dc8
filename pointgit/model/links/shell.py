"""Read what shell commands did: the files that they wrote, and the commits that they made."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pointgit.model.events import Event, strings
from pointgit.model.links.edits import Edit, call_results, commands_of, unescape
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
_STREAM_EDITORS = ("sed", "perl")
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


class _Step(NamedTuple):
    """Hold one simple command."""

    words: list[str]
    outputs: list[tuple[str, str]]
    """The sign and the file of each redirection."""
    document: str | None = None
    """Its here-document, or the text that a pipe may bring."""
    piped_file: str = ""
    """The last word of the command at the head of its pipe."""


def commit_calls(events: Sequence[Event]) -> list[CommitCall]:
    """Find the calls that may have made a commit. A replay, such as a cherry-pick, makes none of its own."""
    found = []
    for call, at in call_results(events):
        result = events[at]
        command = "\n".join(commands_of(result) or commands_of(events[call]))
        is_direct = "commit" in command and bool(re.search(_COMMITS, command))
        printed = _summaries(result) if command else []
        if printed and re.search(_REPLAYS, command):
            printed = [(id, title) for id, title in printed if title.strip() in command]
        if printed or (is_direct and not result.get("is_error")):
            ids, text = [id for id, _ in printed], "\n".join(title for _, title in printed) or command
            times = event_time(events[call]), event_time(result)
            found.append(CommitCall(call + 1, at + 1, *times, ids, text, is_direct))
    return found


def shell_edits(command: str) -> list[Edit]:
    """Return the edits that a command plainly makes. What other programs write cannot be seen."""
    if not re.search(_MAY_WRITE, command):
        return []
    edits, directory = list[Edit](), ""
    for step in _following_moves(list(_steps(command))):
        words = step.words
        if words[0] in ("cd", "pushd"):
            directory = posixpath.join(directory, *words[1:2])[:_MAX_PATH]
        start = posixpath.join(directory, *words[2:3]) if words[:2] == ["git", "-C"] else directory
        edits += [edit._replace(path=posixpath.join(start, edit.path)) for edit in _step_edits(step)]
    if "stash" in command:  # What it set aside may come back.
        edits = [edit for edit in edits if edit.kind != "discard"]
    if not edits and re.search(_SCRIPT_WRITES, command):
        edits = _script_edits(command, unescape(command))
    return edits


def runs_tests(command: str) -> bool:
    """Tell whether a command starts a test runner."""
    return bool(re.search("test|spec|tox|nox|mocha|phpunit|bats|check", command)) and any(
        re.match(_TESTS, " ".join(step.words[:12])) for step in _steps(command)
    )


def _summaries(result: Event) -> list[tuple[str, str]]:
    """Return the id and title of each commit that a result announces."""
    texts = (text for text in strings(result.get("content")) if "] " in text)
    return [found for text in texts for found in re.findall(_SUMMARY, text)]


def _steps(command: str) -> Iterator[_Step]:
    """Cut a command line into its simple commands."""
    documents: list[str] = []

    def set_aside(found: re.Match[str]) -> str:
        documents.append(found[3])
        return f" \0{len(documents) - 1} {found[2]}\n"

    step = _Step([], [])
    parts = iter(re.findall(_PART, re.sub(_HEREDOC, set_aside, command.replace("\0", ""), flags=re.M) + "\n"))
    for part in parts:
        if part in ";&|\n()":
            if step.words:
                yield step
            step = _piped_from(step) if part == "|" else _Step([], [])
        elif part.startswith("\0"):
            step = step._replace(document=documents[int(part[1:])])
        elif part.endswith(">"):
            target = _unquoted(next(parts, ""))
            if part[0] != "2" and not target.startswith("/dev/"):
                step.outputs.append((part, target))
        elif ">&" not in part[:3] and (word := _unquoted(part)):
            step.words.append(word)


def _piped_from(step: _Step) -> _Step:
    """Start the step after a pipe. It may write what `echo` was given, or edit the file that `cat` read."""
    text = step.document or unescape(" ".join(step.words[1:]))
    return _Step([], [], text, step.piped_file or "".join(step.words[-1:]))


def _following_moves(steps: Sequence[_Step]) -> list[_Step]:
    """Send the output of each step to where a later `mv` puts it, as in `sed … file > tmp && mv tmp file`."""
    moved: dict[str, str] = {}
    followed = []
    for step in reversed(steps):
        followed.append(step._replace(outputs=[(sign, moved.get(name, name)) for sign, name in step.outputs]))
        if step.words[0] == "mv" and len(names := _operands(step.words)) == 2:
            source, target = names
            if target.endswith("/"):
                target += posixpath.basename(source)
            moved[source] = moved.get(target, target)
    return followed[::-1]


def _step_edits(step: _Step) -> list[Edit]:
    words, outputs, document, piped_file = step
    if words[0] in ("do", "then", "xargs", "find"):
        start = next((at for at, word in enumerate(words) if word in _STREAM_EDITORS), 0)
        words = [*words[start:], ANY_FILE] if start and words[0] == "xargs" else words[start:]
    program, names = posixpath.basename(words[0]), _operands(words)
    flags = [word for word in words if word.startswith("-")]
    if program == "git" and names:
        names = names[flags.count("-C") :] or [""]
        program, names = f"git {names[0]}", names[1:]
    if undone := _undoings(program, flags, names):
        return undone
    if program in ("git apply", "patch") and document:
        return _script_edits(document, "\n".join(re.findall(r"(?m)^\+(.*)", document)))
    rewritten = [name for _, name in outputs if name in names or name == piped_file]
    if program in _STREAM_EDITORS:
        if any(re.match(r"-\w{0,4}i|--in-place", flag) for flag in flags):
            return _substitutions(names)
        return _substitutions([*names, *rewritten]) if rewritten else []
    if program == "tee":
        outputs = [(">>" if "-a" in flags else ">", name) for name in names]
    elif program in ("echo", "printf"):
        document = unescape("\n".join(words[1:]))
        if len(words) != 2 or re.search("[$%`]", document):
            return [Edit(name, "", document, "script") for _, name in outputs]
    if program in ("cat", "tee", "echo", "printf") and document:
        return [
            Edit(name, "", document, "replace" if sign.endswith(">>") else "write") for sign, name in outputs
        ]
    # A filter such as awk or jq, whose output replaces its input.
    return [Edit(name, "", unescape("\n".join(names)), "script") for name in rewritten]


def _operands(words: list[str]) -> list[str]:
    return [word for word in words[1:] if not word.startswith("-")]


def _undoings(program: str, flags: list[str], names: list[str]) -> list[Edit]:
    """Return the files that a command deletes, or whose uncommitted changes it discards."""
    if program in ("rm", "git rm") and "--cached" not in flags:
        return [Edit(name, "", "", "delete") for name in names]
    if program == "git reset" and "--hard" in flags:
        return [Edit(".", "", "", "discard")]
    if program in ("git checkout", "git restore") and set(flags) <= {"--", "-q", "-C", "--worktree"}:
        may_be_branch = program == "git checkout" and "--" not in flags
        return [Edit(name, "", "", "discard") for name in names if "." in name or not may_be_branch]
    return []


def _substitutions(words: list[str]) -> list[Edit]:
    """Read the programs and files of `sed`. A pattern is taken for plain text, as most are."""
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
