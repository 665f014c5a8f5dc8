"""The examples in SKILL.md, so that tests run the file's own words."""

import re

from support import ROOT

SKILL = ROOT / "skill/point/SKILL.md"
SECTIONS = dict(text.split("\n", 1) for text in SKILL.read_text("utf-8").split("\n## ")[1:])


def blocks(heading, language="sh"):
    """The lines of each code block under the heading that starts with `heading`."""
    (text,) = (text for title, text in SECTIONS.items() if title.startswith(heading))
    return [block.splitlines() for block in re.findall(f"```{language}\n(.*?)```", text, re.S)]
