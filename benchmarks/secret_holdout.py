"""A second model-labelled set of made-up secrets, written as scenes from a working day.

It shares no template with tests/secret_samples.py.
"""

import base64
import json
import random
import string
import uuid

from secret_samples import Sample

NAMES = ["Bailey", "Dresden", "Falcon", "Juniper", "Monsoon", "Quasar", "Sierra", "Walnut"]

# Each scene has one field, which names the sort of secret.
SCENES = [
    "$ printenv | sort\nLANG=C.UTF-8\nRABBITMQ_DEFAULT_PASS={human}\nSHELL=/bin/sh",
    'declare -x DATADOG_API_KEY="{hex}"',
    '$env:AZURE_CLIENT_SECRET = "{urlsafe}"',
    "set SONAR_TOKEN={hex}",
    "services:\n  grafana:\n    environment:\n      - GF_SECURITY_ADMIN_PASSWORD={human}\n    ports: []",
    "kind: Secret\ndata:\n  db-password: {encoded}\n",
    "users:\n- name: ci\n  user:\n    token: {urlsafe}",
    'resource "aws_db_instance" "main" {{\n  username = "shop"\n  password = "{human}"\n}}',
    '  ~ master_password = "{mixed}" -> null',
    "[client]\nuser = backup\npassword = {human}\n",
    "define('DB_PASSWORD', '{mixed}');",
    'private static final String API_SECRET = "{alnum}";',
    'cfg := Config{{Addr: addr, Password: "{human}"}}',
    'let token = String::from("{github}");',
    "app.config['SECRET_KEY'] = '{mixed}'",
    "app.use(session({{ secret: '{urlsafe}', resave: false }}))",
    "Settings(debug=False, stripe_key='{stripe}', region='eu')",
    "sqlalchemy.exc.OperationalError: could not connect to mysql+pymysql://etl:{human}@10.0.0.7/dw",
    "MONGO_URI=mongodb+srv://svc:{alnum}@cluster0.example.net/?retryWrites=true",
    "origin\thttps://oauth2:{alnum}@git.example.org/team/app.git (fetch)",
    "pip install --index-url https://ci:{urlsafe}@pkgs.example.org/simple tool",
    "host=db port=5432 user=report password={human} sslmode=require",
    "> GET /v2/items HTTP/2\n> authorization: Bearer {jwt}\n> accept: */*",
    "DEBUG send: b'GET / HTTP/1.1\\r\\nAuthorization: Basic {encoded}\\r\\n\\r\\n'",
    'req.Header.Set("Authorization", "Bearer {alnum}")',
    "curl --header 'PRIVATE-TOKEN: {alnum}' https://git.example.org/api/v4/projects",
    "curl -d 'grant_type=refresh_token&refresh_token={urlsafe}' https://id.example.org/token",
    'curl --user "deploy:{human}" -T build.zip https://files.example.org/',
    '{{\n  "auths": {{\n    "registry.example.org": {{\n      "auth": "{encoded}"\n    }}\n  }}\n}}',
    '{{\n    "Credentials": {{\n        "SecretAccessKey": "{base64}"\n    }}\n}}',
    "helm install db bitnami/postgresql --set auth.postgresPassword={human}",
    "kubectl create secret generic api --from-literal=api-key={hex}",
    "docker login -u builder -p {mixed} registry.example.org",
    "./gradlew publish -PsigningPassword={human}",
    "wget --http-password={human} https://example.org/report.csv",
    "ALTER USER 'shop'@'%' IDENTIFIED BY '{human}';",
    '<add key="PaymentApiKey" value="{uuid}" />',
    '[registry]\ntoken = "{alnum}"',
    "here's my key {anthropic} can you put it in the env file",
    "The webhook is https://hooks.slack.com/services/{webhook}",
    'level=info msg="starting" client_id=web client_secret={urlsafe} port=80',
    "HEROKU_API_KEY: {uuid}",
    "| Variable | Value |\n| GH_TOKEN | {github} |",
    "the staging password is {human}, try again",
    "requests.get(url, auth=('monitor', '{mixed}'))",
    "Cookie: sessionid={alnum}; theme=dark",
]


def samples(seed, count):
    rng = random.Random(seed)

    def draw(length, alphabet=string.ascii_letters + string.digits):
        return "".join(rng.choices(alphabet, k=length))

    def urlsafe(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    def human():
        name, other = rng.sample(NAMES, 2)
        year = rng.randrange(1970, 2030)
        return rng.choice(
            [f"{name}{year}", f"{name}_{year}!", f"{name}{other}#1", f"{name}.{other}{year}".lower()]
        )

    makers = {
        "human": human,
        "mixed": lambda: draw(rng.randrange(12, 30), string.ascii_letters + string.digits + "!$%&*+-=?^_"),
        "alnum": lambda: draw(rng.randrange(20, 50)),
        "hex": lambda: rng.randbytes(rng.choice([16, 20, 32])).hex(),
        "uuid": lambda: str(uuid.UUID(bytes=rng.randbytes(16), version=4)),
        "urlsafe": lambda: urlsafe(rng.randbytes(rng.choice([24, 32, 48]))),
        "base64": lambda: base64.b64encode(rng.randbytes(30)).decode(),
        "encoded": lambda: base64.b64encode(f"deploy:{human()}".encode()).decode(),
        "github": lambda: "ghp_" + draw(36),
        "stripe": lambda: "sk_live_51" + draw(97),
        "anthropic": lambda: "sk-ant-api03-" + urlsafe(rng.randbytes(71)),
        "webhook": lambda: f"T{draw(10).upper()}/B{draw(10).upper()}/{draw(24)}",
        "jwt": lambda: ".".join(
            [urlsafe(json.dumps(part).encode()) for part in [{"alg": "HS256"}, {"sub": draw(8)}]] + [draw(43)]
        ),
    }
    for number in range(count):
        scene = SCENES[number % len(SCENES)]
        (sort,) = (field for _, field, _, _ in string.Formatter().parse(scene) if field)
        secret = makers[sort]()
        yield Sample(sort, scene.format(**{sort: secret}), [secret])
