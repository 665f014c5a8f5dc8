"""How many commits `why` leads to the right Session, on a model-labelled history with no Commit Points.

python benchmarks/link_reach.py SEED [REPOSITORY [FIRST [COUNT]]]

With a repository, its own commits are the changes that are played. Without, they are generated.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import pointgit
from repositories import store_sessions
from scratch import Repo, environment
from team_history import Team, made_changes, real_changes


def measure(seed, changes):
    """Count, for each scene, the commits that are linked rightly, only wrongly, or not at all."""
    team, counts = Team(seed), defaultdict(Counter)
    with tempfile.TemporaryDirectory() as work:
        repo = Repo.init(Path(work, "repo"), environment(work))
        commits = team.play(repo, changes)
        store_sessions(repo, team.turns)
        with pointgit.open(repo.path, env=repo.env) as opened:
            for commit, label in zip(commits, team.labels, strict=True):
                if label:
                    found = {linked.point.session for linked in opened.why(commit).points}
                    verdict = "right" if found.intersection(label.sessions) else "wrong" if found else "none"
                    counts[label.scene].update(
                        [verdict, *["extra"] * (verdict == "right" and found > {*label.sessions})]
                    )
    return counts


def main(seed, source=None, first=0, count=550):
    changes = real_changes(source, int(first), int(count)) if source else made_changes(seed, int(count))
    counts = measure(seed, changes)
    by_person = counts.pop("person", Counter())
    print("| Scene | Commits | Right Session | And a wrong one too | Only a wrong one |")
    print("|---|---|---|---|---|")
    for scene, own in [
        *sorted(counts.items()),
        ("all by agents", sum(counts.values(), Counter())),
        ("by a person", by_person),
    ]:
        total = own["right"] + own["wrong"] + own["none"]
        shares = " | ".join(f"{own[key] / (total or 1):.1%}" for key in ("right", "extra", "wrong"))
        print(f"| {scene} | {total} | {shares} |")


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]) if sys.argv[1:] else __doc__)
