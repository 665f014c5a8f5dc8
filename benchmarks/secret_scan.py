"""Measure the recall, false marks and speed of the redactor, beside detect-secrets where that is installed.

python benchmarks/secret_scan.py [--show] [DIRECTORY ...]

The directories hold ordinary source and docs. The default is Python's standard library.
"""

import argparse
import importlib.util
import json
import sys
import sysconfig
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from pointgit.model.secrets.redactor import Redactor

sys.path += [str(Path(__file__).parent), str(Path(__file__).parent.parent / "tests")]
secret_holdout = importlib.import_module("secret_holdout")
secret_samples = importlib.import_module("secret_samples")
secret_scenes = importlib.import_module("secret_scenes")
secret_strangers = importlib.import_module("secret_strangers")
secret_transcripts = importlib.import_module("secret_transcripts")

SUFFIXES = {".py", ".js", ".mjs", ".ts", ".rs", ".c", ".h", ".sh", ".md", ".rst", ".txt", ".html", ".css"}
SUFFIXES |= {".json", ".lock", ".toml", ".yml", ".yaml", ".cfg", ".ini", ".svg", ".xml"}
# Test suites hold passwords and keys, for which a mark is right.
SKIPPED = {"test", "tests", "__tests__", "site-packages", "__pycache__"}


def corpus(directories):
    """Yield the path and text of each ordinary file."""
    for directory in map(Path, directories):
        for path in sorted(directory.rglob("*")):
            ordinary = path.suffix in SUFFIXES and SKIPPED.isdisjoint(path.relative_to(directory).parts)
            if ordinary and path.is_file():
                yield path, path.read_text("utf-8", "replace")


def point_finds(sample, depth):
    line, _ = Redactor().lines(secret_samples.event(sample.text, depth))
    return not secret_samples.survives(sample, line)


def peer_finds(sample, depth):
    """Give detect-secrets the plain text and count any report on it, which both favour it."""
    return bool(peer_scan(sample.text))


def peer_scan(text, suffix=".txt"):
    from detect_secrets.core.scan import scan_file

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "sample" + suffix)
        path.write_text(text, "utf-8")
        return list(scan_file(str(path)))


@contextmanager
def peer_settings():
    """Use its defaults, less the filter that would send each find to its provider."""
    from detect_secrets.settings import default_settings, get_settings

    with default_settings():
        get_settings().disable_filters(
            "detect_secrets.filters.common.is_ignored_due_to_verification_policies"
        )
        yield


def recall(samples, finds=point_finds):
    """Return the share of the samples found, for each group and for all."""
    found, total = Counter(), Counter()
    for number, sample in enumerate(samples):
        total.update([sample.group, "all"])
        if finds(sample, number % 3):
            found.update([sample.group, "all"])
    return {group: round(found[group] / total[group], 4) for group in sorted(total)}


def scene_recall(scripts, runs=12):
    """Return the share of the scenes that lose every secret, over all runtimes."""
    scenes = [secret_scenes.play(script, seed) for script in scripts for seed in range(runs)]
    return round(sum(not each.leaks(Redactor().lines(each.jsonl)[0]) for each in scenes) / len(scenes), 4)


def point_marks(path, text):
    """Return the text around each mark."""
    redacted, kinds = Redactor().text(text)
    pieces = redacted.split("[REDACTED:")
    return [f"{pieces[at][-60:]}[{pieces[at + 1][:40]}" for at in range(len(kinds))]


def peer_marks(path, text):
    return [find.type for find in peer_scan(text, path.suffix)]


def marked(texts, marks=point_marks):
    """Return the share of the texts that get a mark."""
    return round(sum(bool(marks(Path("sample.txt"), text)) for text in texts) / len(texts), 4)


def false_marks(files, marks=point_marks, show=False):
    """Count every mark in ordinary files as false."""
    count = size = 0
    start = time.process_time()
    for path, text in files:
        size += len(text.encode())
        for mark in marks(path, text):
            count += 1
            if show:
                print(f"{path}: {mark!r}", file=sys.stderr)
    return {
        "MB": round(size / 1e6, 1),
        "marks": count,
        "marks per 2 MB": round(count * 2e6 / size, 2),
        "CPU seconds": round(time.process_time() - start, 1),
    }


def speed(files, depth=0):
    """Return the MB of JSONL for a second of CPU time, as events of 4 KB in batches of 1 MB."""
    texts = (text[at : at + 4000] for _, text in files for at in range(0, len(text), 4000))
    lines = [secret_samples.event(text, depth) for text in texts]
    batches = [b"".join(lines[at : at + 250]) for at in range(0, len(lines), 250)]
    redactor = Redactor()
    start = time.process_time()
    for batch in batches:
        redactor.lines(batch)
    return round(sum(map(len, batches)) / 1e6 / (time.process_time() - start), 1)


def measure(directories=(), peer=False, show=False):
    files = list(corpus(directories or [sysconfig.get_path("stdlib")]))
    sets = {"main": list(secret_samples.samples(2, 5000)), "workday": list(secret_holdout.samples(2, 2000))}
    sets["transcripts"] = list(secret_transcripts.samples(3, 3000))
    look_alikes = {"transcripts": secret_transcripts.look_alikes(3, 1500)}
    for half, name in enumerate(["strangers, tuned half", "strangers, unseen half"]):
        sets[name] = list(secret_strangers.samples(4, 2000, half))
        look_alikes[name] = secret_strangers.look_alikes(4, 1000, half)
    results = {
        "point": {
            "scenes": {
                "tuned": scene_recall(secret_scenes.SCENES),
                "unseen": scene_recall(secret_scenes.UNSEEN),
            },
            "recall": {name: recall(samples) for name, samples in sets.items()},
            "look-alikes marked": {name: marked(texts) for name, texts in look_alikes.items()},
            "false marks": false_marks(files, show=show),
            "MB/s": speed(files),
        }
    }
    if peer:
        with peer_settings():
            results["detect-secrets"] = {
                "recall": {name: recall(samples, peer_finds) for name, samples in sets.items()},
                "look-alikes marked": {
                    name: marked(texts, peer_marks) for name, texts in look_alikes.items()
                },
                "false marks": false_marks(files, peer_marks),
            }
    return results


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", nargs="*")
    parser.add_argument("--show", action="store_true", help="print each false mark")
    arguments = parser.parse_args()
    installed = importlib.util.find_spec("detect_secrets") is not None
    print(json.dumps(measure(arguments.directories, installed, arguments.show), indent=2))
