"""Making a repository."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from dulwich.config import StackedConfig
from dulwich.repo import Repo

from pointgit.git import config


def create(path: Path, env: Mapping[str, str]) -> None:
    branch = config.load(env).get("init.defaultBranch") or "master"
    # With the user's own config, dulwich would trip over values that Git accepts.
    Repo.init(
        path, config=StackedConfig([]), default_branch=os.fsencode(branch), symlinks=os.name != "nt"
    ).close()
