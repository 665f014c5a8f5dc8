"""The benchmarks measure valid data and report honestly. No time is asserted."""

import json
import os
import sys

import pytest

import pointgit
from pointgit.model.events import manifest_problem
from support import ROOT, Repo, run


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("work")


def benchmark(script, work, *arguments):
    command = [sys.executable, ROOT / "benchmarks" / script, work, *arguments]
    return run(command, work, {"PATH": os.defpath}, check=False)


def rows(done):
    cells = [line.strip("| ").split(" | ") for line in done.stdout.splitlines() if line.startswith("|")]
    return {row[0]: row for row in cells[2:]}


def test_generated_points_are_valid_and_linked_to_real_commits(work):
    repo = Repo(benchmark("repositories.py", work, "points-10").stdout.strip())
    repo.git("fsck", "--strict")
    with pointgit.open(repo.path) as opened:
        points = [listed.point for listed in opened.log()]
        assert [len(point.events) for point in points] == [4] * 10
    assert not any(manifest_problem(point.manifest) for point in points)
    assert points[0].manifest["git"]["commit"] == repo.git("rev-parse", "main")
    assert repo.git("rev-parse", "main:src/retry.py") in json.dumps(points[0].manifest["change"])


def test_a_row_that_fails_is_shown_and_the_next_still_runs(work):
    done = benchmark(
        "targets.py", work, 1, "automatic-commit-1mb", "stash-native-small"
    )  # no peer is installed
    table = rows(done)
    assert done.returncode == 1
    assert table["automatic-commit-1mb"][6].startswith("**failed**")
    assert table["stash-native-small"][6] in ("met", "**missed**")


def test_the_scale_table_times_the_command_and_the_api(work):
    done = benchmark("scale.py", work, 1, "push-ten")
    assert done.returncode == 0, done.stderr
    assert [cell.endswith("s") for cell in rows(done)["push-ten"][3:]] == [True, False, True]


def test_the_labelled_history_is_linked_by_its_edits(work):
    table = rows(
        run(
            [sys.executable, ROOT / "benchmarks/link_reach.py", "tests", "", 0, 30],
            work,
            {"PATH": os.defpath},
        )
    )
    assert float(table["all by agents"][2].rstrip("%")) > 70 and table["all by agents"][4] == "0.0%"
