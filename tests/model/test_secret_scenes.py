"""Whole scenes: a call and its result, and values that recur."""

import random

import pytest

from pointgit.model.secrets.redactor import Known, Redactor
from secret_samples import event, fill
from secret_scenes import HARMLESS, SCENES, play

VALUE = fill("<a16>", random.Random(1))


def test_at_least_97_percent_of_scenes_lose_their_secrets_and_stay_clean():
    played = [(script, play(script, seed)) for script in SCENES for seed in range(4)]
    missed = []
    for script, scene in played:
        redactor = Redactor()
        marked = redactor.lines(scene.jsonl)[0]
        assert redactor.lines(marked) == (marked, [])  # or a push would refuse what a save has cleaned
        missed += [script] * scene.leaks(marked)
    assert len(missed) <= 0.03 * len(played), sorted(set(missed))


@pytest.mark.parametrize("script", HARMLESS, ids=lambda script: script[:40])
def test_a_harmless_scene_is_left_alone(script):
    for seed in range(4):
        jsonl = play(script, seed).jsonl
        assert Redactor().lines(jsonl) == (jsonl, [])


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_call_and_its_result_may_lie_in_different_batches(with_ids):
    scene, asking = play(" heroku auth:token\n«uuid»\n§then uuidgen\nuuid\n", 0), {}
    jsonl = scene.jsonl if with_ids else scene.jsonl.replace(b"call_id", b"n")
    kinds = [Redactor().lines(line, asking)[1] for line in jsonl.splitlines()]
    assert kinds == [[], ["secret"], [], []]


def test_a_call_id_that_is_used_again_no_longer_asks():
    asking = {}
    assert Redactor().lines(play(" cat config/master.key\n«<h32>»\n", 0).jsonl, asking)[1] == ["secret"]
    assert Redactor().lines(play(" uuidgen\nuuid\n", 0).jsonl, asking)[1] == []


CHOSEN = """Falcon2019 s3cr3t!pw maple-harbor-violet k9/Xq+7Zr2== Blue!Harbor Admin@123 Xk9#q2z qzxkvjwprtmb
    MapleHarborViolet"""


@pytest.mark.parametrize("value", [VALUE, *CHOSEN.split()])
@pytest.mark.parametrize("place", ["grep § .", "7z x -y§", "a%20§", "CORP\\§"])
def test_a_value_is_removed_wherever_it_recurs(value, place):
    first = Redactor()
    text = place.replace("§", value)
    assert first.text(f"{text}\nDB_PASSWORD={value}")[1] == ["password", "password"]
    later = Redactor(fingerprints=first.known.unsaved)
    assert later.text(text)[0] == place.replace("§", "[REDACTED:password]")
    assert not later.known.unsaved and value[:4] not in "".join(first.known.unsaved)


NAMES = """K8S_SECRET=payments-api K8S_SECRET=k8s-payments-api-v2-eu1 DB_PASSWORD=postgres
    DB_PASSWORD=shop_dev DB_PASSWORD=password123 DB_PASSWORD=force_zip64 API_TOKEN=PaymentsService
    DB_PASSWORD=12345678 DB_PASSWORD=abcd1234 DB_PASSWORD=20240101 DB_PASSWORD=postgres16
    DB_PASSWORD=payments-service-prod DB_PASSWORD=python3.11 K8S_SECRET=localhost:5432"""


@pytest.mark.parametrize("setting", NAMES.split())
def test_a_word_or_a_name_is_not_removed_elsewhere(setting):
    name, value = setting.split("=")
    redactor = Redactor(env={name: value})
    assert redactor.text(f"{setting}\nls src/{value}/")[0].endswith(f"src/{value}/")


def test_the_words_that_a_value_encodes_are_not_removed():
    redactor = Redactor()
    assert redactor.text("https://jo:a%20secret@acme.io is a secret")[0].endswith("]@acme.io is a secret")


def test_a_value_is_known_in_a_url_and_in_base64():
    redactor = Redactor()
    redactor.text("DB_PASSWORD=otter@77/Lantern")
    assert redactor.text("x otter%4077%2FLantern dXNpbmcgb3R0ZXJANzcvTGFudGVybg==")[1] == ["password"] * 2


@pytest.mark.parametrize("count", [3, 300])
def test_fingerprints_find_exactly_their_values_at_any_offset(count):
    rng, first = random.Random(count), Known()
    values = [fill(f"<a{rng.randrange(4, 24)}>", rng).encode() for _ in range(count)]
    for value in values:
        first.add(value, "secret")
    later = Known([*first.unsaved, first.unsaved[0][:-5]])  # with one that a crash cut short
    for padding in range(9):
        text = b" " * padding + b" ".join(values)
        assert sorted(text[start:end] for start, end, _ in later.find(text)) == sorted(values)
        assert not list(later.find(b" ".join(value[:-1] for value in values)))


def test_an_allowed_value_stays_although_it_is_known():
    first = Redactor()
    first.lines(event(f"DB_PASSWORD={VALUE}"))
    assert Redactor(fingerprints=first.known.unsaved, allowed=[VALUE]).text(VALUE) == (VALUE, [])
