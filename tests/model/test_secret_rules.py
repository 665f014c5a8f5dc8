import argparse
import base64
import http.cookiejar
import json
import random
import ssl
import tokenize
from pathlib import Path

import pytest
from secret_samples import LISTINGS, TOKENS, event, fill, private_key, samples, survives

from pointgit.model.secrets.redactor import Redactor
from pointgit.model.secrets.rules import TOKENS as RULES


def test_at_least_98_percent_of_generated_secrets_are_removed():
    redactor = Redactor()
    generated = enumerate(samples(7, 1500))
    missed = [s.text for n, s in generated if survives(s, redactor.lines(event(s.text, n % 3))[0])]
    assert len(missed) <= 30, missed


def test_every_token_rule_has_a_sample():
    assert {kind for kind, _, _ in RULES} - {"private-key"} <= set(TOKENS)


@pytest.mark.parametrize("kind", TOKENS)
def test_the_mark_names_the_kind(kind):
    for shape in TOKENS[kind]:
        assert Redactor().text(f"use {fill(shape, random.Random(4))} here")[1] == [kind]


@pytest.mark.parametrize(
    ("place", "secret"),
    [
        ("DB_PASSWORD=§", "hunter2hunter2"),
        ("DB_PASSWORD=§\r\nDEBUG=1", "swordfish"),
        ("DB_PASSWORD=§", "aB3&k=9(x;y"),
        ("DB_PASSWORD=§", "correct.horse.battery"),
        ("DB_PASSWORD=§", "<a500>"),
        ("JWT_SECRET=§ npm start", "super-duper-secret"),
        ("API_TOKEN=§", "supersecretvalue"),
        ("PASSWORD=${DB_PASSWORD:-§}", "otter77"),
        ("password: §", "correct-horse-battery"),
        ("password: § # rotate", "swordfish"),
        ("password: >-\n  §\n", "otter77lantern"),
        ("[db]\npassword = §\n", "swordfish"),
        ('passphrase = "§"', "correct horse battery staple"),
        ('password = """§"""', "otter77"),
        ('const API_KEY =\n  "§";', "<a40>"),
        ('{"api_key": "§', "<a30>"),
        ("postgres://app:§@db/x", "s3cret"),
        ("postgres://app:§@db/x", "p@ss#77"),
        ("postgres://app:§@db/x", "k9/Xq+7Zr2=="),
        ("https://§@github.com/a/b", "<h40>"),
        ("https://a.example/b?se=2030-01-01T00:00&sig=§&sp=r", "<a43>%3D"),
        ("https://a.example/b?X-Amz-Signature=§", "<h64>"),
        ("https://hooks.slack.com/services/§", "T<U8>/B<U8>/<a24>"),
        ("https://discord.com/api/webhooks/12/§", "<u68>"),
        ("Set-Cookie: §\nVary: x", "theme=dark; sid=<a32>"),
        ("curl https://a.example \\\n  -u app:§", "otter77"),
        ("docker login -u app -p § host", "otter77"),
        ("redis-cli -h cache -a § ping", "otter77"),
        ("CREATE USER app IDENTIFIED BY '§';", "otter77"),
        ("get(url, auth=('app', '§'))", "otter77"),
        ("the password is §, thanks", "otter77"),
    ],
)
def test_exactly_the_value_is_replaced(place, secret):
    text, kinds = Redactor().text(place.replace("§", fill(secret, random.Random(5))))
    assert len(kinds) == 1
    assert text == place.replace("§", f"[REDACTED:{kinds[0]}]")


@pytest.mark.parametrize(
    "text",
    [
        "token = get_token()",
        "token = tokens[0]",
        "password = user_password",
        "password = os.environ['DB_PASSWORD']",
        "connect(password=password, secret=args.secret2)",
        "password: string;",
        "password: Optional[str] = None",
        "password=dict(type='str')",
        'if password == "":',
        'input("Password: ") + "x"',
        '"?password="+name+"&"',
        '{"password": "Enter your password"}',
        '{"password": "Пароль"}',
        "DB_PASSWORD=${DB_PASSWORD}",
        "DB_PASSWORD=$OTHER",
        "DB_PASSWORD=$(cat /run/secrets/db)",
        "DB_PASSWORD=\nDEBUG=1",
        "DB_PASSWORD=********",
        "DB_PASSWORD_FILE=/run/secrets/db",
        "API_KEY=<your-key>",
        "API_KEY=your_api_key_here",
        "token: ${{ secrets.GITHUB_TOKEN }}",
        "GITHUB_TOKEN=ghp_" + "x" * 36,
        "Authorization: Bearer $TOKEN",
        "postgres://user:password@localhost:5432/db",
        "http://localhost:8080/@scope/name",
        "git@github.com:a/b.git",
        "docker run mysql -p 3306:3306",
        "use the --password option instead",
        "PWD=/home/dev/project",
        "max_tokens=4096",
        "PASS: test_login_2",
        "--- PASS: TestLogin2/case_10 (0.00s)",
        "PASS src/oauth2.test.js",
        "commit <h40>",
        '{"key": "<h8>-<h4>-<h4>-<h4>-<h12>", "cache_key": "<a32>", "nextPageToken": "<a40>"}',
        '{"call_id": "toolu_01<a22>", "id": "call_<a24>"}',
        '"integrity": "sha512-<b86>=="',
        'name = "tokenizers"\nchecksum = "<h64>"',
        '"js-tokens": "^4.0.0", "pgpass": "1.0.5"',
        "secrets.py: <h64>",
        "ssh-ed25519 AAAA<b64> dev@example.com",
        "class=sk-proj-button-primary-large-wide",
        "arn:aws:secretsmanager:eu-west-1:123456789012:secret:shop-a1b2c3",
        'if line == "-----BEGIN RSA PRIVATE" + " KEY-----":',
    ],
)
def test_ordinary_text_is_left_alone(text):
    text = fill(text, random.Random(6))
    assert Redactor().text(text) == (text, [])


def test_source_code_and_images_are_left_alone():
    texts = [Path(module.__file__).read_text("utf-8") for module in (argparse, http.cookiejar, ssl, tokenize)]
    texts.append("data:image/png;base64," + base64.b64encode(random.Random(8).randbytes(1_000_000)).decode())
    assert Redactor().lines(b"".join(map(event, texts)))[1] == []


@pytest.mark.parametrize("listing", LISTINGS)
@pytest.mark.parametrize("part", [slice(None), slice(3), slice(-3, None)])
def test_a_private_key_is_one_find_even_when_cut_short(listing, part):
    lines = ["before", *private_key(random.Random(9))[part], "and after"]
    text, kinds = Redactor().text("\n".join(listing(number, line) for number, line in enumerate(lines)))
    assert kinds == ["private-key"]
    assert text.count("\n") == 2
    assert "before" in text
    assert "and after" in text


def test_a_private_key_is_found_in_other_layouts():
    lines = private_key(random.Random(10))
    encrypted = [lines[0], "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,00", "", *lines[1:]]
    for content in [lines, " ".join(lines), "\r\n".join(encrypted), json.dumps({"k": "\n".join(lines)})]:
        line, _ = Redactor().lines(event(content))
        assert not any(part.encode() in line for part in lines)


def test_the_markers_of_a_private_key_alone_are_no_secret():
    lines = private_key(random.Random(11))
    assert Redactor().text(f'BEGIN = "{lines[0]}"\nEND = "{lines[-1]}"')[1] == []
