"""Imports point one way, down the list of layers."""

import ast
import configparser
import re

import pytest

from support import ROOT

LAYERS = [
    ["cli"],
    ["render", "api"],
    ["operations"],
    ["store", "sessions", "cache", "adapters", "hooks", "skill"],
    ["git"],
    ["model"],
]
DEPTH = {package: depth for depth, layer in enumerate(LAYERS) for package in layer}
SOURCES = [path for top in ("pointgit/*", "hooks", "skill") for path in sorted(ROOT.glob(f"{top}/**/*.py"))]


def imports(node, at_run_time=False):
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import):
            yield from (alias.name for alias in child.names)
        elif isinstance(child, ast.ImportFrom):
            yield from (f"{child.module}.{alias.name}" for alias in child.names)
        elif not (at_run_time and isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
            yield from imports(child, at_run_time)


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_module_keeps_to_its_layer(path):
    package = path.relative_to(ROOT).as_posix().removeprefix("pointgit/").split("/")[0]
    tree = ast.parse(path.read_text(encoding="utf-8"))
    names = [name.split(".") for name in imports(tree)]
    used = {name[1] for name in names if name[0] == "pointgit" and len(name) > 1} & DEPTH.keys()
    assert all(DEPTH[other] >= DEPTH[package] for other in used)
    assert package == "git" or "dulwich" not in {name[0] for name in names}
    assert package != "adapters" or used <= {"adapters", "model"}
    if package == "render":
        running = {
            name.split(".")[1] for name in imports(tree, at_run_time=True) if name.startswith("pointgit.")
        }
        assert running <= {"render", "model"}
    if package != "cli":
        assert not [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == "print"]


def test_every_package_is_in_the_wheel():
    settings = configparser.ConfigParser()
    settings.read(ROOT / "setup.cfg")
    found = {".".join(path.parent.relative_to(ROOT).parts).removeprefix("pointgit.") for path in SOURCES}
    assert set(settings["options"]["packages"].split()) == {
        "pointgit",
        *(f"pointgit.{name}" for name in found),
    }


def test_one_module_tells_the_systems_apart():
    asks = r"sys\.platform|os\.name|os\.fork|at_fork|geteuid|fcntl|msvcrt|\"/proc|/bin/ps"
    assert [path.name for path in SOURCES if re.search(asks, path.read_text(encoding="utf-8"))] == []
    own = imports(ast.parse((ROOT / "pointgit/system.py").read_text(encoding="utf-8")))
    assert not [name for name in own if name.startswith("pointgit")]
