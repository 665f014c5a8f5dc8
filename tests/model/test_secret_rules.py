import argparse
import base64
import http.cookiejar
import json
import random
import ssl
import tokenize
from pathlib import Path

import pytest

from pointgit.model.secrets.formats import TOKENS as RULES
from pointgit.model.secrets.redactor import Redactor
from secret_samples import LISTINGS, TOKENS, event, fill, private_key, samples, survives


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
        ("DB_PASSWORD=§", "otter77)"),
        ("connect(password=§)", "<a20>"),
        ("{user: app, password: §}", "k7$(Qz{B}x<9>Lm2"),
        ('{"api_keys": ["§"]}', "<a32>"),
        ('API_KEYS = [\n    "§",\n]', "<h32>"),
        ("passwords:\r\n  - § # rotate\r\nusers: []", "otter77"),
        ("     1\tpasswords:\n     2\t- '§'", "otter77"),
        ("**Password:** `§`", "otter77"),
        ("**API key**: `§`", "<h32>"),
        ("- `DB_PASSWORD`: `§`", "maple-harbor-violet"),
        ("| DB_PASSWORD | § |", "otter77"),
        ("| `API_KEY` | `§` | staging |", "<a32>"),
        ("Here is the password:\n\n§\n\nThanks", "otter77"),
        ("password:\n\n```\n§\n```", "otter77"),
        ("+client_secret: >-\n+  §", "<u43>"),
        ("password    §\nusername    app", "otter77"),
        ("AWS Secret Access Key [None]: §", "<b40>"),
        ("my api key is §.", "<a32>"),
        ("process.env.API_KEY || '§'", "<a32>"),
        ('variable "db_password" {\n  default = "§"\n}', "otter77"),
        ("gh secret set DEPLOY_TOKEN --body §", "<a40>"),
        ("requirepass §", "otter77"),
        ("OTLP_HEADERS=x-honeycomb-team=§", "<a22>"),
        ("https://§:x@git.example/a", "<h40>"),
        ("HASH_SALT=§", "<a32>"),
        ("tls.key: §", "LS0tLS1CRUdJTiB" + "QUklWQVRF<b200>"),
        ('{"Type": "SecureString", "Value": "§"}', "otter77"),
        ('{"keyName": "key1", "permissions": "FULL", "value": "§"}', "<b86>=="),
        ("::add-mask::§", "<a32>"),
        ("db:5432:shop:app:§", "otter77"),
        ("app:§@tcp(db:3306)/shop", "otter77"),
        ("https://mainnet.infura.io/v3/§", "<h32>"),
        ("curl -u §: https://a.example", "<a32>"),
        ("curl https://a.example -b '§'", "sid=<a32>"),
        ("sqlcmd -U sa -P '§'", "otter77"),
        ("echo '§' | sudo -S ls", "otter77"),
        ("echo § | docker login --password-stdin", "otter77"),
        ("echo 'app:§' | chpasswd", "otter77"),
        ('ConvertTo-SecureString "§" -AsPlainText', "otter77"),
        ("page.fill('#password', '§')", "otter77"),
        ("htpasswd -bB .htpasswd app §", "otter77"),
        ("smbclient //files/share -U app%§", "otter77"),
        ("smtp.login('app', '§')", "otter77"),
        ("the password for the staging db is §.", "otter77"),
        ("try §", "acme_<a32>"),
        ("-§", "acme-<l48>"),
        ("try §.", "acme.<a40>"),
        ("try §", "acme_live_<a24>"),
        ("§", "acme_sk_<h32>"),
        ("§", "acme_live_<h32>"),
        ("§", "acme-token-<h40>"),
        ("client.setApiKey('§')", "<h40>"),
        ("API token for the bot: §", "<h40>"),
        ("| pass | § |", "otter77"),
        ("try §", "acme_<a34>+<a8>="),
        ("client.setApiKey('§')", "<h32>"),
        ("Your API key (shown once): §", "<a24>+<a18>="),
        ("use § as the token", "<a32>"),
        ("<key>API_KEY</key>\n<string>§</string>", "<a32>"),
    ],
)
def test_exactly_the_value_is_replaced(place, secret):
    text, kinds = Redactor().text(place.replace("§", fill(secret, random.Random(5))))
    assert len(kinds) == 1
    assert text == place.replace("§", f"[REDACTED:{kinds[0]}]")


@pytest.mark.parametrize("place", ["DB_PASSWORD=§", "password: §", '{"password": "§"}', "DB_PASSWORD='§'"])
def test_a_generated_password_goes_whole_whatever_symbols_it_holds(place):
    rng, redactor = random.Random(12), Redactor()
    results = [redactor.text(place.replace("§", fill("<s20>", rng))) for _ in range(1000)]
    marked = [text for text, kinds in results if kinds]
    assert len(marked) >= 995
    assert set(marked) == {place.replace("§", "[REDACTED:password]")}


@pytest.mark.parametrize("depth", range(3))
def test_each_secret_in_a_list_is_found(depth):
    text = fill(
        '{"api_keys": ["<a32>", "unused", "<h40>"]}\npasswords:\n- otter77\n- <s20>', random.Random(13)
    )
    assert Redactor().lines(event(text, depth))[1] == ["secret", "secret", "password", "password"]


@pytest.mark.parametrize("depth", range(3))
@pytest.mark.parametrize(
    "table",
    [
        "user,password,api_key\r\napp,{0},{1}\r\nops,{0},{1}",
        "| User | Password | Token |\n|---|---|---|\n| app | `{0}` | {1} |\n| ops | {0} | {1} |\n\nafter",
        " id | password | secret\n----+----------+-------\n  1 | {0} | {1}\n  2 | {0} | {1}\n(2 rows)",
        "NAME  PASSWORD  TOKEN  AGE\napp   {0}   {1}  3d\nops   {0}   {1}  2 days",
    ],
)
def test_each_cell_under_a_secret_title_is_found(table, depth):
    values = "otter77", fill("<h32>", random.Random(16))
    line, kinds = Redactor().lines(event(table.format(*values), depth))
    assert len(kinds) == 4
    assert line == event(table.format(*[f"[REDACTED:{kinds[0]}]"] * 2), depth)


def test_the_ids_of_events_stay_whatever_their_prefix():
    id = fill("acme_<a40>", random.Random(17))
    line = json.dumps({"type": "tool_call", "id": id, "call_id": id, "range": [id, id], "content": id})
    marked = json.loads(Redactor().lines(line.encode())[0])
    assert marked == {**json.loads(line), "content": "[REDACTED:token]"}


@pytest.mark.parametrize("place", ["Report\n" + "<a28> " * 8 + "§ token\nEnd", "keyboard <a28> §"])
def test_the_words_in_a_mark_name_no_secret_before_it(place):
    text, token = fill(place, random.Random(18)), fill("ghp_<a36>", random.Random(19))
    assert Redactor().text(text.replace("§", token))[0] == text.replace("§", "[REDACTED:github-token]")


def test_a_long_batch_gives_the_same_result_as_its_lines():
    redactor = Redactor()
    lines = [event(sample.text + " " * 1000) for sample in samples(14, 300)]
    assert redactor.lines(b"".join(lines))[0] == b"".join(redactor.lines(line)[0] for line in lines)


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
        '"password": "Mot de passe"',
        '"password": "Passwort"',
        "/etc/passwd:root:x:0:0",
        "JWT_SECRET=<generate one>",
        "DB_PASSWORD=${cfg[dbPw]:-$X}",
        "passwd = HTTPPasswordMgr()",
        "password = options.password ?? options.password1;",
        "password: {{ .Values.password | b64enc | quote }}",
        "| password | varchar(255) |\n| password | argon2id |\n| API_KEY | `string` |",
        "**Password:** at least 12 characters",
        "To reset the password:\n\n1. Open the settings",
        "secrets:\n  - db_password\n  - stripe_key_v2",
        "'password': ['required', 'min:12']",
        '"keys": ["<h8>-<h4>-<h4>-<h4>-<h12>"]',
        "docker run -u 1000 -p 8080:80/tcp app",
        'echo "$TOKEN" | docker login --password-stdin',
        "Cache restored from key: Linux-node-<h64>",
        "Sec-WebSocket-Key: <b22>==",
        "STARSHIP_SESSION_KEY=<d16>",
        "fromToken: '0x<h40>'",
        "-PASS: test-base64.sh",
        "max_tokens=4096",
        "PASS: test_login_2",
        "--- PASS: TestLogin2/case_10 (0.00s)",
        "PASS src/oauth2.test.js",
        "commit <h40>",
        "Fixed the token refresh in `<h40>`",
        "uses: actions/create-github-app-token@<h40>",
        '{"src/token.rs": "<h64>"}',
        "token refresh failed, request id <a32>",
        "Fixed the token refresh: <h40>",
        "Rotate the API key (<h40>)",
        "git checkout -b feature/api-token <h40>",
        "HEAD of fix-token is <h40>",
        "  reset-password  3f2a1c98be04 Add the form",
        '{"branch": "api-token", "point": "<h64>"} {"branch": "token", "head": "<h64>"}',
        '{"path":"token","old":"<h40>","new":"<h40>"} {"name": "api-token", "tip": "<h64>"}',
        "docker run acme/shop:api-<h40> shop-prod-<h40>",
        "Cache hit for: node-test-<h64>",
        "created the database shop_test_<h32>",
        "github.com/aws/aws-sdk-go-v2/credentials v1.17.27 h1:<a43>=",
        "response_type=token&state=<a32>",
        "ssh-ed25519 AAAAC3Nza<a59> deploy-token",
        "PASS    test_login_2fa\n**PASS** test_login2\n| login | PASS | e2e-login |",
        "| login | pass | 12.3ms |\npass to worker2",
        "the password is base64-encoded",
        "cus_<a14> user_<a27> chatcmpl-<a29> cs_test_<a58> pk_live_<a99> resp_<h48> cache_<h40> disk-<h32>",
        'upload_id = "acme_<a40>"',
        "https://example.com/d/acme_<a40>/edit acme_<a40>.png",
        "#define sk_ASN1_UTF8STRING_value(sk, idx)",
        "the password goes to BCryptSHA256PasswordHasher",
        "| password | text |\n| address_line1 | text |",
        "SELECT password, line2 FROM users\nnpg_connection",
        "<b9>1//" + "0<a90>+<b9>",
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


def test_a_json_web_key_loses_only_its_private_members():
    rng = random.Random(15)
    key = {name: fill("<u86>", rng) for name in ["d", "dp", "dq", "kid", "kty", "n", "p", "q", "qi"]}
    text, _ = Redactor().text(json.dumps(key, indent=2))
    assert {name for name, value in json.loads(text).items() if value == key[name]} == {"kid", "kty", "n"}


def test_the_markers_of_a_private_key_alone_are_no_secret():
    lines = private_key(random.Random(11))
    assert Redactor().text(f'BEGIN = "{lines[0]}"\nEND = "{lines[-1]}"')[1] == []


def test_a_token_is_found_among_hashes_and_in_any_place_in_the_text():
    rng = random.Random(20)
    for shape in ["AKIA<U16>", "<a52>JQQJ99<a26>", "mlsn.<h64>", "whsec_<a8>+<a30>"]:
        token, hashes = fill(shape, rng), fill("<h40>\n" * 5, rng)
        for text in [token, f"{hashes}{token}\n{hashes}"]:
            redacted, kinds = Redactor().text(text)
            assert redacted == text.replace(token, f"[REDACTED:{kinds[0]}]")
