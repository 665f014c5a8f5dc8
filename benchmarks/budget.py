"""Measure how a resume spends its budget, by GPT-2's count.

python benchmarks/budget.py WORK [--point PROGRAM] [--budgets N ...] [--only NAME ...] [--print]
python benchmarks/budget.py --list

It needs the `tokenizers` package, and downloads GPT-2's tokenizer. Each cell gives the share of the budget
that was used, and the share of that which is framing. --print gives the resume of the model-labelled history
in recall_history.py, for the questions in recall_questions.md. --list writes the common.txt that the estimate
reads.
"""

import argparse
import gettext
import random
import re
import shutil
import string
import sys
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer

import recall_history
from conversations import Conversation
from scratch import Failed, Repo, environment

BUDGETS = [500, 1000, 2000, 4000, 8000, 24_000]
LANGUAGES = ["de", "es", "fr", "it", "pl", "sv", "tr", "id", "vi", "el", "ru", "ko", "zh_CN"]
COMMON = Path(__file__).parents[1] / "pointgit/model/recall/common.txt"
CREDIT = """\
Words, parts of words, numbers and runs of signs that GPT-2 counts as one token. They are sorted, and each
stands between tabs; a space belongs to its entry. Written by `benchmarks/budget.py --list`.
Derived from the vocabulary of GPT-2 (huggingface.co/openai-community/gpt2), Copyright (c) 2019 OpenAI,
which is published there under the MIT licence. Point's LICENSE has that licence's permission notice.
"""


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("work", type=Path, nargs="?")
    parser.add_argument("--point", default=str(Path(sys.executable).with_name("point")))
    parser.add_argument("--budgets", type=int, nargs="+", default=BUDGETS)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--print", action="store_true")
    parser.add_argument("--list", action="store_true")
    args = parser.parse_args()
    if args.list:
        COMMON.write_bytes(_common().encode("ascii"))
        return
    if not args.work:
        parser.error("give WORK or --list")
    work = args.work.resolve()
    if args.print:
        print(
            _made(work / "labelled", recall_history.build).run(args.point, "resume", "--budget", BUDGETS[-1])
        )
        return
    tokenizer = _gpt2()

    def cell(repo, budget):
        try:
            text = repo.run(args.point, "resume", "--budget", budget) + "\n"
        except Failed as failure:
            if "too small" not in str(failure):
                raise
            return "refused"
        used, stored = (len(tokenizer.encode(each).ids) for each in (text, _stored_text(text)))
        return f"{used / budget:.0%}, {1 - stored / used:.1%}"

    print("| History |", " | ".join(f"{budget:,}" for budget in args.budgets), "|")
    print("|---" * (1 + len(args.budgets)) + "|")
    for name, build in _histories():
        if not args.only or name in args.only:
            repo = _made(work / name, build)
            print(f"| {name} |", " | ".join(cell(repo, budget) for budget in args.budgets), "|", flush=True)


def _gpt2():
    return Tokenizer.from_pretrained("openai-community/gpt2").compile()


def _common():
    """List the forms that are one token and that the estimate can meet, ten to a row."""
    tokenizer, form = _gpt2(), re.compile(r" ?([A-Z]?[a-z]+|[A-Z]+|[0-9]+|[!-/:-@\[-`{-~]+)|'[a-z]+")
    texts = (tokenizer.decode([number]) for number in range(tokenizer.get_vocab_size()))
    listed = sorted(text for text in texts if form.fullmatch(text) and len(text) <= 20)
    lines = ("\t" + "\t".join(listed[at : at + 10]) + "\t\n" for at in range(0, len(listed), 10))
    return CREDIT + "\n" + "".join(lines)


def _made(path, build):
    if not (path / "made").exists():
        shutil.rmtree(path, ignore_errors=True)
        build(Repo.init(path, environment(path.parent)))
        (path / "made").touch()
    return Repo(path, environment(path.parent))


def _stored_text(text):
    """Take out the framing: Point's own lines, gutters, labels, marks, line breaks and the marks of cuts."""
    lines = re.findall(r"(?m)^╎(?: (?:user|agent|summary|changed|call|result|failed):)?( .*)", text)
    return re.sub(r" \[…\]| ■ \[code not in[^]]*\]| [■►●¶★§]", "", "".join(lines))


def _histories():
    code, prose, pick = Conversation("budget").code(900_000), "\n".join(topics.values()), random.Random(1)
    mixed = "".join(prose[at : at + 500] + code[at : at + 300] for at in range(0, len(prose), 500))
    letters = "".join(pick.choices(string.ascii_lowercase + " " * 5, k=300_000))
    yield "labelled", recall_history.build
    for name, source in (("prose", prose), ("code", code), ("mixed", mixed)):
        yield name, partial(_talk, source)
        yield f"{name}-lines", partial(_talk, " ".join(source.split()), sizes=(60, 90), turns=1200)
    yield "letters", partial(_talk, letters)
    alternating = "".join(prose[at : at + 40] + letters[at : at + 20] for at in range(0, 200_000, 40))
    yield "prose-and-letters", partial(_talk, alternating)
    yield "hex", partial(_talk, "".join(pick.choices("0123456789abcdef", k=300_000)))
    for language in LANGUAGES:
        for path in Path("/usr/share/locale", language, "LC_MESSAGES").glob("git.mo"):
            with path.open("rb") as file:
                yield language, partial(_talk, "\n".join(gettext.GNUTranslations(file)._catalog.values()))


def _talk(source, repo, sizes=(400, 1400), turns=160):
    """Save Sessions of two turns, whose requests and answers are stretches of `source` of these sizes."""
    pick, history = random.Random(1), recall_history.History(repo)

    def said(role, size):
        start = pick.randrange(len(source) - size)
        return {"type": "message", "role": role, "content": source[start : start + size]}

    for number in range(turns):
        script = recall_history.Script(f"session-{number // 2}", [], True, [])
        history.add(script, (list(map(said, ("user", "assistant"), sizes)), {}))


if __name__ == "__main__":
    main()
