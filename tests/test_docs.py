"""The reference pages name what the product has."""

import ast
import inspect
import re

import pytest

import pointgit
from support import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_list_of_commands_is_whole(repo):
    table = page("commands.md").split("\n\n")[2]
    commands = re.findall(r"(?m)^  (\w+)  ", repo.point("--help").stdout)
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(commands)


@pytest.mark.parametrize(("variable", "cls"), [("repo", pointgit.Repository), ("session", pointgit.Session)])
def test_the_api_page_gives_every_method_and_parameter(variable, cls):
    documented = {}
    for name, parameters in re.findall(rf"(?ms)^{variable}\.(\w+)\((.*?)\)(?: +#.*?)?$", page("api.md")):
        arguments = ast.parse(f"def f({parameters.removeprefix('..., ')}): pass")
        names = {node.arg for node in ast.walk(arguments) if isinstance(node, ast.arg)}
        documented.setdefault(name, set()).update(names)
    assert documented == {
        name: set(inspect.signature(method).parameters) - {"self"}
        for name, method in inspect.getmembers(cls, inspect.isfunction)
        if not name.startswith("_")
    }
