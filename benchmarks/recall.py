"""Measure how well search finds a Session, and how a resume spends its budget.

python benchmarks/recall.py WORK [--point PROGRAM] [--print]

It needs the `tokenizers` package, and downloads GPT-2's tokenizer. Search is measured on the model-labelled
history of recall_history.py. --print gives that history's resume, for the questions in recall_questions.md.
"""

import argparse
import gettext
import json
import random
import re
import shutil
import string
import sys
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer

import recall_history
from conversations import Conversation
from scratch import Repo, environment

BUDGET = 24_000
LANGUAGES = ["de", "es", "fi", "it", "nl", "tr", "ru", "ko", "zh_CN"]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--point", default=str(Path(sys.executable).with_name("point")))
    parser.add_argument("--print", action="store_true")
    args = parser.parse_args()
    repo = _made(args.work.resolve() / "labelled", recall_history.build)
    text = repo.run(args.point, "resume", "--budget", BUDGET)
    if args.print:
        print(text)
        return
    tokenizer = Tokenizer.from_pretrained("openai-community/gpt2").compile()

    def report(name, text):
        used, stored = (len(tokenizer.encode(each).ids) for each in (text, _stored_text(text)))
        print(f"resume, {name}: {used / BUDGET:.0%} of the budget, {1 - stored / used:.1%} framing")

    _search(repo, args.point)
    report("labelled", text)
    print(f"resume, labelled: {len(_with_an_answer(repo, text))} Sessions show an answer")
    for name, source in _texts():
        repo = _made(args.work.resolve() / name, lambda repo, source=source: _talk(repo, source))
        report(name, repo.run(args.point, "resume", "--budget", BUDGET))


def _made(path, build):
    if not (path / "made").exists():
        shutil.rmtree(path, ignore_errors=True)
        build(Repo.init(path, environment(path.parent)))
        (path / "made").touch()
    return Repo(path, environment(path.parent))


def _session(repo, point):
    return json.loads(repo.git("show", f"{point}:manifest.json"))["source"]["session"]


def _search(repo, point):
    scripts = list(recall_history.scripts())
    for name, some in (("tuned", scripts[::2]), ("untuned", scripts[1::2])):
        queries = [(query, script.session) for script in some for query in script.marked("?")]
        found = 0
        for query, session in queries:
            hits = json.loads(repo.run(point, "search", "-n", 5, "--json", "--", query))["hits"]
            found += session in (_session(repo, hit["point"]) for hit in hits)
        print(f"search, {name}: the Session is in the first five hits for {found} of {len(queries)} queries")


def _stored_text(text):
    """Take out the framing: Point's own lines, gutters, labels, line breaks and the marks of cuts."""
    lines = re.findall(r"(?m)^╎(?:· changed|(?: (?:user|agent|summary|changed|call|result):)?)( .*)", text)
    return "".join(lines).replace(" […]", "")


def _with_an_answer(repo, text):
    released = re.findall(r"(?m)^╎─ (\w+):\d+ assistant", text)
    grouped = [block[:12] for block in text.split("╎━ point ") if "\n╎ agent: " in block]
    return {_session(repo, point) for point in (*released, *grouped)}


def _texts():
    code, prose, pick = Conversation("budget").code(900_000), "\n".join(topics.values()), random.Random(1)
    yield "prose", prose
    yield "code", code
    yield "mixed", "".join(prose[at : at + 500] + code[at : at + 300] for at in range(0, len(prose), 500))
    for name, letters in (("letters", string.ascii_lowercase + " " * 5), ("hex", "0123456789abcdef")):
        yield name, "".join(pick.choices(letters, k=300_000))
    for language in LANGUAGES:
        for path in Path("/usr/share/locale", language, "LC_MESSAGES").glob("git.mo"):
            with path.open("rb") as file:
                yield language, "\n".join(gettext.GNUTranslations(file)._catalog.values())


def _talk(repo, source):
    """Save 80 Sessions of two turns, all of whose talk is from `source`."""
    pick, history = random.Random(1), recall_history.History(repo)

    def said(role, size):
        start = pick.randrange(len(source) - size)
        return {"type": "message", "role": role, "content": source[start : start + size]}

    for number in range(160):
        script = recall_history.Script(f"session-{number // 2}", [], True, [])
        history.add(script, ([said("user", 400), said("assistant", 1400)], {}))


if __name__ == "__main__":
    main()
