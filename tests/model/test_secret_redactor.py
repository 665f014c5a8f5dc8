import json

import pytest

from pointgit.model.secrets.redactor import Redactor


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("DB_PASSWORD=hunter2hunter2", "DB_PASSWORD=[REDACTED:password]"),
        ("a\n  password: correct-horse-battery\nb", "a\n  password: [REDACTED:password]\nb"),
        ("postgres://app:s3cret@db/x", "postgres://app:[REDACTED:url-password]@db/x"),
        ("x\tghp_" + "a1B" * 12 + " y", "x\t[REDACTED:github-token] y"),
        (
            json.dumps(json.dumps({"password": "s3cret"})),
            json.dumps(json.dumps({"password": "[REDACTED:password]"})),
        ),
        ("token = get_token()", "token = get_token()"),
    ],
)
def test_only_the_secret_is_replaced(text, expected):
    line, _ = Redactor().lines(json.dumps({"type": "message", "content": text}).encode())
    assert json.loads(line) == {"type": "message", "content": expected}
