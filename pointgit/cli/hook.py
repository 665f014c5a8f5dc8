"""Run Point from a hook of Git's or of a runtime's. A hook says little, and keeps nobody waiting for long.

Each hook imports only its own work, since most of its time goes to starting Python.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from pointgit import system

_COMMIT_SECONDS = 10
_AGENT_SECONDS = 8
"""A save that takes longer, as a first one may, goes on without the agent."""
_REFUSED = 3
"""The one exit status for which the pre-push launcher stops a push."""


def run(arguments: Sequence[str], env: Mapping[str, str]) -> int:
    """Run the hook that a launcher names, and return its exit status."""
    if not arguments:
        return post_commit(env)
    if arguments[0] == "run-hook":
        return _without_launcher(arguments[2], arguments[1].rpartition("/")[2], env)
    if arguments[0] == "pre-push":
        return pre_push(arguments[1] if arguments[1:] else None, env)
    system.run_detached(lambda: runtime_hook(arguments[0], arguments[1], env), _AGENT_SECONDS)
    return 0


def runtime_hook(moment: str, agent: str, env: Mapping[str, str]) -> int:
    """Save drafts for the payload on stdin, or print the brief."""
    from pointgit.adapters import detect
    from pointgit.operations import automatic
    from pointgit.operations.project import Project
    from pointgit.render import frames

    def tell(brief: automatic.Brief) -> bool:
        text = frames.brief(brief)
        with suppress(BrokenPipeError):  # the runtime has stopped waiting
            sys.stdout.buffer.write(detect.load(agent).brief(text).encode() if text else b"")
            sys.stdout.buffer.flush()
            return True
        return False

    try:
        payload = sys.stdin.buffer.read()
        with (
            closing(Project(Path(), env)) as project,
            automatic.noting_failure(project, f"{agent}'s {moment} hook"),
        ):
            if moment == "start":
                automatic.session_started(project, agent, payload, tell)
            elif moment == "prompt":
                automatic.prompt_sent(project, agent, payload, tell)
            else:
                automatic.turn_ended(project, agent, payload, may_be_empty=moment == "end")
    except Exception as error:  # noqa: BLE001 (with no repository to record it in, it can only be said)
        _say(f"this turn is not saved yet: {error}")
    return 0


def post_commit(env: Mapping[str, str]) -> int:
    """Make the Commit Point of a waiting capture. If that is cut off, `finish` completes it."""
    from pointgit.operations.commit.link import after_commit
    from pointgit.operations.project import Project
    from pointgit.render import reports
    from pointgit.render.reports import PLAIN

    def fail(cause: str) -> int:
        _say(f"this commit has no Point yet: {cause}. Run: point capture finish")
        return 0

    timer = threading.Timer(_COMMIT_SECONDS, lambda: os._exit(fail("it took too long")))
    timer.daemon = True
    timer.start()
    try:
        with closing(Project(Path(), env)) as project:
            if saved := after_commit(project):
                _say(reports.saved(saved, PLAIN))
    except Exception as error:  # noqa: BLE001 (a traceback has no place in the output of `git commit`)
        return fail(str(error) or repr(error))
    return 0


def pre_push(remote: str | None, env: Mapping[str, str]) -> int:
    """Stop a push that carries drafts. For any other, publish the context of its commits or tell of it."""
    from pointgit.operations.project import Project
    from pointgit.operations.remote import pre_push as hook
    from pointgit.render import sharing
    from pointgit.render.reports import PLAIN

    updates = hook.parse(os.fsdecode(sys.stdin.buffer.read()))
    drafts = hook.from_session_refs(updates)
    try:
        with closing(Project(Path(), env)) as project:
            drafts = hook.with_drafts(project, updates)
            if not drafts and remote and project.git.config.boolean("point.autoPush"):
                pushed = hook.publish(project, remote, updates)
                for line in sharing.pushed(pushed, PLAIN) if pushed and pushed.points else ():
                    _say(line)
            elif not drafts and hook.has_unpublished_context(project, updates):
                _say("these commits have unpublished context. To publish it: point push")
    except Exception as error:  # noqa: BLE001 (only drafts may stop a push)
        _say(f"the context of these commits is not published: {error}. Run: point push")
    if drafts:
        _say(f"this push would publish private drafts ({drafts[0].source}), so it is stopped.")
        _say("push branches by name or with --all; point accept and point push publish drafts")
    return _REFUSED if drafts else 0


def _without_launcher(moment: str, agent: str, env: Mapping[str, str]) -> int:
    """Do what a runtime's command and its launcher do, where there is no `sh`: run only if capture is on."""
    from pointgit.adapters import detect
    from pointgit.git.repository import GitRepository
    from pointgit.hooks import launcher
    from pointgit.model.errors import PointError

    with suppress(PointError, OSError):  # as with no launcher, there is no repository in which capture is on
        os.chdir(env.get(detect.load(agent).project_variable) or ".")
        with GitRepository(Path(), env) as git:
            is_on = agent in launcher.runtimes(git) and env.get("POINT_HOOKS") != "0"
        if is_on:
            return run([moment, agent], env)
    sys.stdin.buffer.read()
    return 0


def _say(text: str) -> None:
    from pointgit.render.reports import one_line

    sys.stderr.buffer.write(f"point: {one_line(text)}\n".encode())
    sys.stderr.buffer.flush()
