"""Each command's time as history grows. `scripts/benchmark` runs this: scale.py WORK RUNS [NAME...]"""

import itertools
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

import automatic
import pointgit
import subjects
from conversations import Transcript, jsonl
from repositories import HOT_FILE, NEEDLE
from scratch import expect
from timing import (
    POINT,
    Bench,
    cache_of,
    drop_cache,
    duration,
    failure,
    print_head,
    print_row,
    selected,
    timed,
)

SIZES = {"ten": 10, "1k": 1000, "100k": 100_000}
# A command is not run again once its runs have taken this many seconds.
ENOUGH = 2
BUNDLE = "../points.bundle"


class Row(NamedTuple):
    name: str
    work: str
    points: int
    cli: Callable
    api: Callable | None
    """Each takes a repository and returns a subject. A hook has no twin in the API."""


def command(*arguments, shows=""):
    return lambda repo: subjects.plain(repo, POINT, *arguments, shows=shows)


def call(work, prepare=lambda repo: None):
    """`work` gets the opened repository and what `prepare` returned, and tells whether it did its job."""

    def subject(repo):
        prepared = prepare(repo)
        start = time.perf_counter()
        with pointgit.open(repo.path, env=repo.env) as opened:
            done = work(opened, prepared)
        seconds = time.perf_counter() - start
        expect(done, "the call did not do its work")
        return seconds

    return lambda repo: partial(subject, repo)


def after_resume(make):
    def resumed(repo):
        timed(repo, POINT, "resume", "--format", "jsonl")
        return make(repo)

    return resumed


def add_point(repo):
    """Another Session's."""
    repo.run("env", "POINT_SESSION=other", POINT, "stash", "-", input=jsonl(subjects.new_events()))
    return subjects.tip(repo)


def resume_new(repo):
    def subject():
        added = add_point(repo)
        seconds, output = timed(repo, POINT, "resume", "--new", "--format", "jsonl")
        expect(added.encode() in output and output.count(b'{"type":"point"') == 1, "not just the new Point")
        return seconds

    return subject


def staged_events(repo):
    subjects.stage_edit(repo)
    return subjects.new_events()


def initialised(make):
    """With the hooks and the Skill."""

    def installed(repo):
        repo.run(POINT, "init")
        return make(repo)

    return installed


def handshake(opened, prepared):
    """As in the CLI's row, the time includes git's commit and the hook that makes the Point."""
    repo, events = prepared
    session = opened.session()
    session.prepare(events)
    repo.git("commit", "-m", "Edit")
    saved = session.finish()
    return saved.commit and saved.events == len(events)


def check_all(opened, points):
    checkup = opened.doctor()
    return checkup.points == points and not checkup.findings


def with_origin(make):
    """`make` gets a repository that has fetched from its origin, with the origin as `repo.origin`."""

    def connected(repo):
        repo.origin = repo.copy(repo.path.with_name("origin"), bare=True)
        repo.git("remote", "add", "origin", repo.origin.path)
        repo.git("fetch", "origin")
        repo.git(*subjects.BY_GIT["fetch"][1:])
        return make(repo)

    return connected


def transfer(direction):
    return with_origin(lambda repo: subjects.transfer(repo, repo.origin, direction))


def in_new_clone(make):
    """Each run of what `make` gives is in a new clone, which has the code and no Points."""

    def cloning(repo):
        places = (repo.path.with_name(f"clone-{number}") for number in itertools.count())
        return lambda: make(repo.clone(repo.path, next(places)))()

    return cloning


def with_past_session(make):
    """Each run finds one more Session to import, with a transcript of 1 MB."""

    def adding(repo):
        subject, seeds = make(repo), itertools.count()
        return lambda: Transcript(repo, next(seeds), 1e6) and subject()

    return adding


def on_new_draft(make):
    """Each run finds one more Session with a draft, and `make` gets a repository and that Session's id."""

    def drafting(repo):
        seeds = itertools.count()

        def subject():
            automatic.record(repo, transcript := Transcript(repo, next(seeds), 3000))
            return make(repo, transcript.session)()

        return subject

    return drafting


def session_command(name, shows):
    return on_new_draft(lambda repo, id: command(name, id, shows=shows)(repo))


def session_call(work):
    return on_new_draft(lambda repo, id: call(work, lambda _: id)(repo))


def with_bundle(make):
    """`make` gets a new clone, and a bundle of all the Points lies beside it."""

    def bundling(repo):
        repo.run(POINT, "push", BUNDLE)
        return in_new_clone(make)(repo)

    return bundling


def read_all(opened, points):
    return sum(bool(point.events) for point in opened.session().resume()) == points


COMMANDS = {
    "stash": (
        "`stash` from JSONL",
        subjects.stash_jsonl,
        call(
            lambda r, events: r.session().stash(events).events == len(events), lambda _: subjects.new_events()
        ),
    ),
    "commit": (
        "`commit`",
        partial(subjects.point_commit, size=1e6, how="direct"),
        call(lambda r, events: r.session().commit("Edit", events=events).point, staged_events),
    ),
    "capture": (
        "prepare, `git commit` and finish",
        partial(subjects.point_commit, size=1e6, how="handshake"),
        initialised(call(handshake, lambda repo: (repo, staged_events(repo)))),
    ),
    "resume-all": ("`resume --format jsonl`", subjects.resume, call(read_all, subjects.count_points)),
    "resume-new": (
        "`resume --new`, one new Point",
        after_resume(resume_new),
        after_resume(
            call(lambda r, added: [p.id for p in r.session().resume(new=True)] == [added], add_point)
        ),
    ),
    "resume-budget": (
        f"`resume --budget {subjects.BUDGET}`",
        subjects.resume_budget,
        call(lambda r, _: list(r.session().resume(budget=subjects.BUDGET))),
    ),
    "log-20": ("`log -n 20`", subjects.log, call(lambda r, _: list(r.log(limit=20)))),
    "log-all": (
        "`log`",
        partial(subjects.log, limit=None),
        call(lambda r, points: sum(1 for _ in r.log()) == points, subjects.count_points),
    ),
    "show": (
        "`show`",
        lambda repo: command("show", shows=subjects.tip(repo)[:7])(repo),
        call(lambda r, _: r.show().point.events),
    ),
    "status": ("`status`", subjects.status, call(lambda r, _: r.session().status())),
    "branch": ("`branch`", command("branch", shows="master"), call(lambda r, _: r.branches())),
    "search": ("`search`, one hit", subjects.search, call(lambda r, _: list(r.search(NEEDLE)))),
    "sentence": (
        "`search`, a sentence",
        subjects.search_sentence,
        call(lambda r, _: list(r.search(subjects.QUESTION))),
    ),
    "why-commit": (
        "`why COMMIT`",
        subjects.why,
        call(lambda r, commit: r.why(commit).points, subjects.oldest_change),
    ),
    "why-line": (
        "`why PATH:LINE`",
        partial(subjects.why, line=True),
        call(lambda r, _: r.why(f"{HOT_FILE}:1").points),
    ),
    "why-file": (
        "`why PATH`",
        command("why", HOT_FILE, shows="commit"),
        call(lambda r, _: r.why(HOT_FILE).commits),
    ),
    "why-range": (
        "`why A..B`, 5 commits",
        command("why", "main~5..main", shows="commit"),
        call(lambda r, _: r.why("main~5..main").commits),
    ),
    "blame": (
        "`blame`",
        command("blame", HOT_FILE, shows="lines"),
        call(lambda r, _: r.blame(HOT_FILE).lines),
    ),
    "sessions": ("`sessions`", command("sessions", shows="Point"), call(lambda r, _: r.sessions())),
    "accept": (
        "`accept`",
        session_command("accept", "Accepted 1 Point"),
        session_call(lambda r, id: r.accept(id)),
    ),
    "drop": (
        "`drop`",
        session_command("drop", "Dropped 1 Point"),
        session_call(lambda r, id: r.drop(id).points),
    ),
    "init": (
        "`init`",
        command("init", "--runtime", "claude-code", shows="Hooks: installed"),
        call(lambda r, _: r.init(runtimes=["claude-code"]).runtimes),
    ),
    "hook-turn": ("the end-of-turn hook", automatic.turn, None),
    "hook-start": ("the start hook", automatic.start, None),
    "push": (
        "`push` of one Point",
        transfer("push"),
        with_origin(call(lambda r, _: len(r.push().points) == 1, add_point)),
    ),
    "fetch": (
        "`fetch` of one Point",
        transfer("fetch"),
        with_origin(call(lambda r, _: r.fetch().points == 1, lambda repo: add_point(repo.origin))),
    ),
    "first-fetch": (
        "first `fetch` into a new clone",
        in_new_clone(command("fetch", shows="master: created")),
        in_new_clone(call(lambda r, _: r.fetch().points)),
    ),
    "bundle-push": (
        "`push` of all to a bundle",
        command("push", BUNDLE, shows="Point"),
        call(lambda r, _: r.push(BUNDLE).points),
    ),
    "bundle-fetch": (
        "first `fetch` from a bundle",
        with_bundle(command("fetch", BUNDLE, shows="master: created")),
        with_bundle(call(lambda r, _: r.fetch(BUNDLE).points)),
    ),
    "import": (
        "`import` of one more Session",
        with_past_session(command("import", shows="Imported")),
        with_past_session(call(lambda r, _: r.import_sessions().points)),
    ),
    "doctor": (
        "`doctor`",
        initialised(command("doctor", shows="no damage")),
        initialised(call(check_all, subjects.count_points)),
    ),
    "redact": (
        "`redact --dry-run`",
        command("redact", "--dry-run", shows="Found no secrets"),
        call(lambda r, _: not r.redact(dry_run=True).redactions),
    ),
    "view": (
        "`view`",
        command("view", "-o", "-", shows="</html>"),
        call(lambda r, _: b"</html>" in r.view().html),
    ),
}


def warm_and_cold(bench, make, points):
    """The cold time is left out where the command makes no cache."""
    subject = make(repo := bench.copy(f"points-{points}"))
    drop_cache(repo)
    first, cached, times = subject(), cache_of(repo).exists(), []
    if first > ENOUGH and not cached:
        return duration(first), ""
    while len(times) < bench.runs and sum(times) < ENOUGH:
        times.append(subject())
    return duration(median(times)), duration(first if cached else None)


def cells(row, make, work, runs):
    if make is None:
        return "", ""
    try:
        with Bench(work, runs) as bench:
            return warm_and_cold(bench, make, row.points)
    except Exception as error:  # noqa: BLE001 (it is reported, and the other rows still run)
        return failure(row.name, error), ""


def main(work, runs, *only):
    rows = [
        Row(f"{name}-{size}", label, points, cli, api)
        for name, (label, cli, api) in COMMANDS.items()
        for size, points in SIZES.items()
    ]
    rows, failed = selected(rows, only), False
    method = (
        f"Points of 1 KB, packed. Medians of up to {runs} runs, and one run with a cold cache. "
        "The CLI's times are whole processes; the API's run from `open` to `close`."
    )
    print_head(method, "Name", "Work", "Points", "CLI", "CLI, cold", "API", "API, cold")
    for row in rows:
        found = [cell for make in (row.cli, row.api) for cell in cells(row, make, work, int(runs))]
        print_row(row.name, row.work, f"{row.points:,}", *found)
        failed |= any("failed" in cell for cell in found)
    return failed


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
