"""Each speed target beside its measurement. `scripts/benchmark` runs this: targets.py WORK RUNS [NAME...]"""

import json
import shutil
import sys
import sysconfig
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import automatic
import subjects
from conversations import Transcript
from pointgit.model.secrets.redactor import Redactor
from repositories import HOT_FILE, MASTER
from scratch import PEER
from timing import POINT, Bench, duration, failure, peak_memory, print_head, print_row, selected

sys.path.append(str(Path(__file__).parent.parent / "tests"))

LONG = {"long-packed": "Long, packed", "long-loose": "Long, loose"}
REAL = {"real-packed": "Real, packed", "real-loose": "Real, loose"}
TRANSPORTS = {"path": "a local path", "http": "HTTP"}
MAX_MEMORY = 100e6
# Beginnings of secrets that never end, which make a careless pattern quadratic.
HOSTILE = [
    "a",
    "A1",
    " ",
    "\\",
    '"',
    "eyJ",
    "eyJa.",
    "sk-",
    "password=",
    "token: '",
    "a://b:",
    "-----BEGIN ",
    "- passwords:\n",
]


class Measured(NamedTuple):
    time: float
    baseline: float
    cold: float | None = None
    note: str = ""
    within_limits: bool = True
    """Whether memory or traffic is within the target, where it names them."""
    shown: Callable[[float], str] = duration
    """For the one row that measures bytes and no time."""


class Target(NamedTuple):
    text: str
    baseline: str
    judge: Callable[[float, float], tuple[str, bool]]
    """From the time and the baseline: the ratio as it is shown, and whether it meets the target."""


class Row(NamedTuple):
    name: str
    work: str
    target: Target
    measure: Callable[[Bench], Measured]


def within(limit, baseline, also=""):
    text = f"{limit} F" if baseline == "F" else f"{limit}× {baseline}"
    return Target(text + also, baseline, lambda time, base: (f"{time / base:.2f}×", time <= limit * base))


def faster(factor):
    def judge(time, peer):
        return f"{peer / time:.2f}× faster", peer >= factor * time

    return Target(f"{factor}× faster than the peer", "peer", judge)


def idle_commit(bench):
    hooked = bench.copy("small")
    hooked.run(POINT, "init")
    return Measured(*bench.medians(*map(subjects.git_commit, [hooked, bench.copy("small")]), repeat=5))


def against_peer(make, size, bench):
    ours = make(repo := bench.copy("small"), size)
    peers = subjects.peer_commit(bench.copy("small"), size, bench.work)
    return Measured(*bench.medians(ours, peers), bench.cold(repo, ours))


def against_floor(make, data, bench):
    subject = make(repo := bench.copy(data))
    return Measured(*bench.medians(subject, subjects.floor(repo)), bench.cold(repo, subject))


def against_stash(make, data, usual, usual_data, bench):
    """The targets here are close to the noise, so there are more runs."""
    subject = make(repo := bench.copy(data))
    times = bench.medians(subject, usual(bench.copy(usual_data)), repeat=2)
    return Measured(*times, bench.cold(repo, subject))


def wide_stash(bench):
    repo = bench.original("wide")  # in place, since a copy takes longer than the row
    shutil.rmtree(repo.path / ".git" / "point", ignore_errors=True)
    repo.git("update-ref", "-d", MASTER)
    subject, usual = subjects.stash_native(repo), subjects.stash_native(bench.copy("small"))
    status = subjects.plain(repo, "git", "status", shows="working tree clean")
    wide, narrow, git = bench.medians(subject, usual, status)
    return Measured(wide - narrow, git, note=f"added, of {duration(wide)}")


def disk_without_gc(bench):
    """Measure the blocks that Long's Points take, once a save has found them loose."""

    def blocks(repo):
        return sum(path.stat().st_blocks * 512 for path in (repo.path / ".git" / "objects").rglob("*"))

    code = blocks(bench.original("code"))
    subjects.stash_jsonl(loose := bench.copy("long-loose"))()
    packed = bench.original("long-packed").git("rev-list", "--objects", "--disk-usage", MASTER)
    return Measured(blocks(loose) - code, int(packed), shown=lambda size: f"{size / 1e6:.0f} MB")


def behind(make, repo):
    """The remote was last seen to hold only the first 100 Points or so."""
    repo.git("remote", "add", "origin", repo.path.with_name("origin"))
    repo.git("update-ref", subjects.TRACKING, repo.git("rev-list", "--topo-order", MASTER).split()[-100])
    return make(repo)


def resume(data, bench):
    subject = subjects.resume(repo := bench.copy(data))
    times = bench.medians(subject, subjects.git_read(repo))
    memory = peak_memory(repo, POINT, "resume", "--format", "jsonl")
    return Measured(*times, bench.cold(repo, subject), f"peak {memory / 1e6:.0f} MB", memory < MAX_MEMORY)


def why_line(data, bench):
    subject = subjects.why(repo := bench.copy(data), line=True)
    blame = subjects.plain(repo, "git", "blame", "-L1,1", HOT_FILE)
    return Measured(*bench.medians(subject, blame), bench.cold(repo, subject))


def serve(bench, data, transport):
    """A bare copy, and its server."""
    import servers

    remote = bench.copy(data, bare=True)
    return remote, bench.enter_context(servers.serve(transport, remote, auth=False))


def transfer(direction, data, transport, bench):
    def side(with_git):
        repo, (remote, server), traffic = bench.copy(data), serve(bench, "long-packed", transport), []
        repo.git("remote", "add", "origin", server.url)
        repo.git("fetch", "origin")
        send = subjects.transfer(repo, remote, direction, with_git)

        def subject():
            server.up = server.down = 0
            seconds = send()
            traffic.append(server.up + server.down)
            return seconds

        return repo, subject, traffic

    (repo, ours, our_bytes), (_, gits, git_bytes) = side(False), side(True)
    time, floor, git = bench.medians(ours, subjects.floor(repo), gits)
    sent, usual = median(our_bytes[1:]), median(git_bytes[1:])
    note = f"git {duration(git)}" + (f"; {sent / 1e3:.1f} KB, git {usual / 1e3:.1f} KB" if usual else "")
    return Measured(time, floor, bench.cold(repo, ours), note, sent <= 2 * usual)


def first_fetch(data, transport, bench):
    remote, server = serve(bench, data, transport)
    fetch = partial(subjects.first_fetch, remote, server.url, bench.path)
    return Measured(*bench.medians(fetch(), fetch(with_git=True)))


def scan(bench):
    """The time for 25 MB, against a second."""
    import secret_scan

    files = list(secret_scan.corpus([sysconfig.get_path("stdlib")]))
    [speed] = bench.medians(partial(secret_scan.speed, files))
    return Measured(25 / speed, 1, note="of CPU time for 25 MB")


def hostile_scan(bench):
    """The input whose time for each byte grows most with its size."""

    def scanning(text, size):
        line = json.dumps({"type": "message", "content": text * (size // len(text))}).encode() + b"\n"
        start = time.process_time()
        Redactor().lines(line)
        return time.process_time() - start

    found = [
        Measured(
            *bench.medians(*(partial(scanning, text, n) for n in (80_000, 10_000))),
            note=f"for `{text.strip()}`…",
        )
        for text in HOSTILE
    ]
    return max(found, key=lambda measured: measured.time / measured.baseline)


def commit_rows():
    added = Target(
        "3 ms added", "no hooks", lambda time, base: (f"{(time - base) * 1e3:+.1f} ms", time - base <= 3e-3)
    )
    yield Row("commit-idle", "`git commit`, nothing pending", added, idle_commit)
    for how, work, limit in [
        ("direct", "`point commit`", 1.7),
        ("hook", "`git commit`, a capture pending", 1.4),
        ("handshake", "prepare, `git commit` and finish", 3.4),
    ]:
        for size in (1, 20):
            measure = partial(
                against_floor, partial(subjects.point_commit, size=size * 1e6, how=how), "small"
            )
            yield Row(f"commit-{how}-{size}mb", f"{work}, {size} MB transcript", within(limit, "F"), measure)


def abandoned_captures(bench):
    many, one = (automatic.abandoned(bench.copy("small"), number) for number in (500, 1))
    first = f"the first takes {duration(many())}, and {duration(one())} with one"
    return Measured(*bench.medians(many, one, repeat=5), note=first)


def hook_turned_off(bench):
    return Measured(*bench.medians(automatic.turned_off(bench.copy("small")), repeat=5), 5e-3)


def automatic_rows():
    for size, factor in ((1, 1.5), (20, 2)):
        measure = partial(against_peer, automatic.commit, size * 1e6)
        work = f"an agent's plain `git commit`, {size} MB transcript"
        yield Row(f"automatic-commit-{size}mb", work, faster(15), measure)
        measure = partial(against_peer, partial(automatic.commit, with_hook=True), size * 1e6)
        work = f"that commit and the end-of-turn hook, {size} MB transcript"
        yield Row(f"automatic-both-{size}mb", work, faster(factor), measure)
    limit = within(1.7, "F")
    for name, work, make in [
        ("turn", "the end-of-turn hook", automatic.turn),
        ("start", "the start hook", automatic.start),
    ]:
        yield Row(f"automatic-{name}-small", work, limit, partial(against_floor, make, "small"))
        measure = partial(against_floor, partial(behind, make), "long-packed")
        yield Row(f"automatic-{name}-long", f"{work}, Long, packed", limit, measure)
        measure = partial(against_floor, partial(automatic.after_sessions, make), "small")
        yield Row(f"automatic-{name}-sessions", f"{work}, 2,000 Sessions", limit, measure)
    measure = partial(against_floor, partial(automatic.turn, size=20e6), "small")
    yield Row("automatic-turn-20mb", "the end-of-turn hook, 20 MB transcript", limit, measure)
    at_most = Target("5 ms", "limit", lambda time, base: (f"{time / base:.2f}×", time <= base))
    yield Row("automatic-off", "a hook where capture is off", at_most, hook_turned_off)
    yield Row(
        "automatic-abandoned",
        "`git commit`, 500 abandoned captures",
        within(1.25, "with one"),
        abandoned_captures,
    )


def stash_rows():
    native, usual = subjects.stash_native, within(1.15, "the usual stash")
    for kind, source, make, limit in [
        ("native", "a native transcript", native, 1.7),
        ("jsonl", "JSONL", subjects.stash_jsonl, 2.3),
    ]:
        name, work = f"stash-{kind}", f"`stash` from {source}"
        yield Row(f"{name}-small", work, within(limit, "F"), partial(against_floor, make, "small"))
        # "code" is Long without its Points, so that the worktrees are alike.
        yield Row(
            f"{name}-code",
            f"{work}, 500 files and 20,000 commits",
            within(limit, "F"),
            partial(against_floor, make, "code"),
        )
        for data, label in LONG.items():
            yield Row(
                f"{name}-{data}", f"{work}, {label}", usual, partial(against_stash, make, data, make, "code")
            )
    measure = partial(against_stash, partial(native, size=110e6), "small", native, "small")
    yield Row("stash-100mb", "`stash` after 100 MB of saved transcript", usual, measure)
    measure = partial(against_stash, partial(behind, native), "long-loose", native, "code")
    yield Row("stash-behind", "`stash`, Long, loose, remote far behind", usual, measure)
    yield Row(
        "stash-wide",
        "`stash`, clean worktree of 50,000 files",
        within(5, "`git status`", " added"),
        wide_stash,
    )
    yield Row("disk", "disk for Long, with no `git gc`", within(3, "its packed size"), disk_without_gc)


def reading_rows():
    for data, label in (REAL | LONG).items():
        target = within(1.5, "Git", f", {MAX_MEMORY / 1e6:.0f} MB")
        yield Row(f"resume-{data}", f"`resume --format jsonl`, {label}", target, partial(resume, data))
    for data, label in (REAL | LONG).items():
        measure = partial(against_floor, subjects.resume_budget, data)
        yield Row(f"budget-{data}", f"`resume --budget {subjects.BUDGET}`, {label}", within(3, "F"), measure)
    for name, work, make in [
        ("status", "`status`", subjects.status),
        ("status-behind", "`status`, remote far behind", partial(behind, subjects.status)),
        ("log", "`log -n 20`", subjects.log),
        ("log-behind", "`log -n 20`, remote far behind", partial(behind, subjects.log)),
        ("search", "`search`, one hit", subjects.search),
        ("search-common", "`search`, a common word", subjects.search_common),
        ("why-commit", "`why COMMIT`", subjects.why),
    ]:
        for data, label in LONG.items():
            yield Row(
                f"{name}-{data}", f"{work}, {label}", within(2, "F"), partial(against_floor, make, data)
            )
    second = Target("1 s", "`git blame`", lambda time, base: (f"{time / base:.2f}×", time <= 1))
    for data, label in LONG.items():
        yield Row(f"why-line-{data}", f"`why PATH:LINE`, {label}", second, partial(why_line, data))
    measure = partial(against_floor, subjects.search_sentence, "real-packed")
    yield Row("search-sentence", "`search`, a sentence, Real, packed", within(2.5, "F"), measure)
    measure = partial(against_floor, subjects.why_edited, "real-edited")
    yield Row("why-edited", "`why COMMIT` by `edited` links, Real", within(2.5, "F"), measure)
    limit = Target("1.5 s", "F", lambda time, base: (f"{time / base:.2f}×", time <= 1.5))
    for name, work, command, shows in [
        ("blame", "`blame` of 1,000 lines with 200 revisions", ("blame", HOT_FILE), "Agents wrote"),
        ("why-range", "`why A..B` of 50 commits", ("why", "main~50..main"), "outcome"),
    ]:
        make = partial(subjects.point, command=command, shows=shows)
        yield Row(name, f"{work}, Real", limit, partial(against_floor, make, "real-edited"))


def import_many(bench):
    """Import once, since each run needs its own 300 MB of transcripts."""
    repo = bench.copy("small")
    for seed in range(300):
        Transcript(repo, seed, 10**6)
    return Measured(subjects.plain(repo, POINT, "import", shows="Imported 300 Sessions")(), 15)


def session_rows():
    yield Row("import-300", "`import` of 300 Sessions, 300 MB", within(1, "the limit of 15 s"), import_many)
    listing = partial(against_floor, lambda repo: subjects.plain(repo, POINT, "sessions", shows="session-"))
    for data, label in REAL.items():
        yield Row(f"sessions-{data}", f"`sessions`, {label}", within(2.5, "F"), partial(listing, data))


def transport_rows():
    for transport, way in TRANSPORTS.items():
        target = within(4, "F", ", 2× git's bytes" if transport == "http" else "")
        for direction in ("push", "fetch"):
            for data, label in LONG.items():
                work, measure = (
                    f"`{direction}` of one Point over {way}, {label}",
                    partial(transfer, direction, data, transport),
                )
                yield Row(f"{direction}-{transport}-{data}", work, target, measure)
        for suffix, title, data in (("", "Real", "real-packed"), ("-long", "Long", "long-packed")):
            work, measure = f"first `fetch` of {title} over {way}", partial(first_fetch, data, transport)
            yield Row(f"first-fetch-{transport}{suffix}", work, within(4, "`git fetch`"), measure)


def scan_rows():
    rate = Target("25 MB/s", "at 25 MB/s", lambda time, base: (f"{25 * base / time:.0f} MB/s", time <= base))
    yield Row("scan-source", "secret scan of source code", rate, scan)
    linear = within(12, "an eighth of the input", " (linear is 8×)")
    yield Row("scan-hostile", "secret scan of 80 KB of hostile input", linear, hostile_scan)


def report(row, work, runs):
    """Print the row, and return whether it met its target."""
    head = row.name, row.work, row.target.text
    try:
        with Bench(work, runs) as bench:
            measured = row.measure(bench)
    except Exception as error:  # noqa: BLE001 (it is reported, and the other rows still run)
        print_row(*head, "", "", "", failure(row.name, error), "")
        return False
    ratio, met = row.target.judge(measured.time, measured.baseline)
    met = met and measured.within_limits
    time = measured.shown(measured.time) + (f" ({measured.note})" if measured.note else "")
    baseline = f"{row.target.baseline}: {measured.shown(measured.baseline)}"
    print_row(*head, time, baseline, ratio, "met" if met else "**missed**", duration(measured.cold))
    return met


def main(work, runs, *only):
    rows = selected(
        [
            *commit_rows(),
            *automatic_rows(),
            *stash_rows(),
            *reading_rows(),
            *session_rows(),
            *transport_rows(),
            *scan_rows(),
        ],
        only,
    )
    method = (
        f"Medians of {runs} or more runs, in turn with the baseline. "
        f'F is `python -c "import dulwich.repo"`, and the peer is {PEER}.'
    )
    print_head(method, "Name", "Work", "Target", "Measured", "Baseline", "Ratio", "Verdict", "Cold cache")
    met = sum(report(row, work, int(runs)) for row in rows)
    print(f"\n{met} of {len(rows)} rows met their targets.")
    return met < len(rows)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
