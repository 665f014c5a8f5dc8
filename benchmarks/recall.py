"""Measure how often a search for a commit's title finds the Session that did the work.

python benchmarks/recall.py WORK [--point PROGRAM] [--part NAME]

Both histories are model-labelled. `commits` (recall_commits.py) is about as hard for the baseline as a real
team's history, and needs a full clone of this project. `hard` (recall_history.py) shares few words between a
title and its Session. Every second Session's queries are untuned: no setting was chosen by their score.
"""

import argparse
import json
import shutil
import sys
from pathlib import Path

import recall_commits
import recall_history
from recall_baseline import Baseline
from scratch import Repo, environment


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--point", default=str(Path(sys.executable).with_name("point")))
    parser.add_argument("--part", choices=["tuned", "untuned"])
    args = parser.parse_args()
    work = args.work.resolve()
    commits = recall_commits.sessions(environment(work))
    histories = {
        "commits": (recall_commits.build, {name: [c.title for c in made] for name, made in commits.items()}),
        "hard": (recall_history.build, {each.session: each.marked("?") for each in recall_history.scripts()}),
    }
    print("| History | Part | Queries | Baseline, 5 hits | Baseline, 5 Sessions | Point, 5 hits |")
    print("|---|---|---|---|---|---|")
    for name, (build, titles) in histories.items():
        repo = _made(work / name, build)
        baseline = Baseline(repo)
        for start, part in enumerate(("tuned", "untuned")):
            if args.part in (None, part):
                queries = [(title, session) for session in [*titles][start::2] for title in titles[session]]
                found = [_found(repo, args.point, baseline, *query) for query in queries]
                scores = (
                    f"{sum(column)} ({sum(column) / len(found):.0%})" for column in zip(*found, strict=True)
                )
                print(f"| {name} | {part} | {len(found)} | {' | '.join(scores)} |", flush=True)


def _made(path, build):
    if not (path / "made").exists():
        shutil.rmtree(path, ignore_errors=True)
        build(Repo.init(path, environment(path.parent)))
        (path / "made").touch()
    return Repo(path, environment(path.parent))


def _found(repo, point, baseline, query, session):
    """Tell whether a Session is among the first five of the baseline's hits, its Sessions, and our hits."""
    plain = baseline.sessions(query)
    hits = json.loads(repo.run(point, "search", "-n", 5, "--json", "--", query))["hits"]
    ours = [baseline.session_of[hit["point"]] for hit in hits]
    return [session in ranked[:5] for ranked in (plain, [*dict.fromkeys(plain)], ours)]


if __name__ == "__main__":
    main()
