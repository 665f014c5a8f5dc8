import json
import random
import string
import uuid

from pointgit.model.secrets.redactor import Redactor

ID = "4711" * 10


def manifest(text):
    file = {"path": text, "old": ID, "new": ID, "patch": ID, "sample": ID}
    return {
        "version": 1,
        "type": "commit",
        "created": "4711-01-02T09:06:05Z",
        "parents": [ID],
        "generation": 4711,
        "replaces": ID,
        "branch": text,
        "source": {"agent": text, "session": text, "range": [text, None], "unknown": {text: 4711}},
        "git": {"branch": text, "head": ID, "dirty": True, "commit": ID},
        "change": {"author": "D <d@e> 4711 +0000", "title": ID, "parents": [ID], "files": [file]},
        "later": [text],
    }


def test_all_free_text_is_marked_and_nothing_structural():
    given, redactor = manifest("a/4711"), Redactor(patterns=["4711", "commit"])
    marked, kinds = redactor.manifest(given)
    assert (marked, kinds) == (manifest("a/[REDACTED:custom]"), ["custom"] * 8)
    assert given == manifest("a/4711") and redactor.manifest(marked) == (marked, [])


def test_the_built_in_rules_apply():
    token = "ghp_" + "x7Kq2Lm9Zp4Rt8Vb1Nc6Ws3Yd5Hf0Jg2Ae7U"
    assert token not in json.dumps(Redactor().manifest(manifest(f"job-{token}")))


def test_the_ids_of_runtimes_are_no_secrets_even_beside_a_telling_name():
    chance, redactor = random.Random(1), Redactor()
    for _ in range(100):
        word = "".join(chance.choices(string.ascii_letters + string.digits, k=26))
        unique = uuid.UUID(int=chance.getrandbits(128))
        prefixed = [prefix + word for prefix in ("ses_", "msg_", "prt_", "call_", "toolu_01")]
        for id in (str(unique), f"{unique}:2", f"{unique}/agent-{unique.hex[:17]}", unique.hex, *prefixed):
            given = {"branch": "fix/api-token", "source": {"session": id, "range": [id, id]}}
            assert redactor.manifest(given) == (given, [])
