"""Made-up secrets in the places where transcripts hold them, generated from a seed and model-labelled.

They are built when needed, so that the repository holds nothing that a scanner takes for a token.
"""

import base64
import json
import random
import re
import string
import textwrap
from typing import NamedTuple

ALPHABETS = {
    "a": string.ascii_letters + string.digits,
    "b": string.ascii_letters + string.digits + "+/",
    "u": string.ascii_letters + string.digits + "_-",
    "U": string.ascii_uppercase + "234567",
    "l": string.ascii_lowercase + string.digits,
    "L": string.ascii_uppercase,
    "h": "0123456789abcdef",
    "d": string.digits,
    "s": string.ascii_letters + string.digits + "!@#$%&*()-_=+[]{}<>:?",
    "p": string.ascii_letters + string.digits + "!#%^*@",
}

# <a36> is 36 characters of alphabet "a".
TOKENS = {
    "aws-key": ["AKIA<U16>", "ASIA<U16>", "ABSKQmVkcm9ja0FQSUtleS<b109>="],
    "google-key": ["AIzaSy<u33>", "GOCSPX-<u28>", "AQ.Ab8RN6<u44>"],
    "google-token": ["ya29.a0<u150>", "1//0<u100>"],
    "azure-key": ["<a3>8Q~<u34>", "<a52>JQQJ99<a26>"],
    "alibaba-key": ["LTAI<a20>"],
    "digitalocean-token": ["dop_v1_<h64>"],
    "fly-token": ["fo1_<u43>", "fm1r_<b6>/<a100>"],
    "heroku-key": ["HRKU-AA<u58>"],
    "netlify-token": ["nfp_<a36>", "nfc_<a36>"],
    "tailscale-key": ["tskey-auth-<a12>-<a32>"],
    "terraform-token": ["<a14>.atlasv1.<a67>"],
    "vault-token": ["hvs.<u95>"],
    "doppler-token": ["dp.pt.<a43>", "dp.st.prd.<a43>"],
    "pulumi-token": ["pul-<h40>"],
    "1password-token": ["ops_eyJ<a260>"],
    "github-token": [
        "ghp_<a36>",
        "gho_<a36>",
        "ghs_<a36>",
        "github_pat_<a22>_<a59>",
        "ghs_<d6>_eyJ<u33>.eyJ<u400>.<u86>",
    ],
    "gitlab-token": [
        "glpat-<u20>",
        "glrt-<u20>",
        "glsoat-<u20>",
        "glpat-<u40>.01.<l9>",
        "glrtr-<u20>",
        "glwt-<u30>.01.<l9>",
    ],
    "atlassian-token": ["ATATT3<u177>=<h8>"],
    "bitbucket-token": ["ATBB<a32>"],
    "linear-key": ["lin_api_<a40>"],
    "notion-token": ["ntn_<d11><a35>"],
    "anthropic-key": ["sk-ant-api03-<u93>AA", "sk-ant-oat01-<u95>"],
    "openrouter-key": ["sk-or-v1-<h64>"],
    "openai-key": ["sk-<a48>", "sk-proj-<u156>", "sk-<h32>"],
    "huggingface-token": ["hf_<a34>"],
    "groq-key": ["gsk_<a52>"],
    "xai-key": ["xai-<a80>"],
    "perplexity-key": ["pplx-<a48>"],
    "replicate-token": ["r8_<a37>"],
    "langsmith-key": ["lsv2_pt_<h32>_<h10>"],
    "pinecone-key": ["pcsk_<a6>_<a63>"],
    "npm-token": ["npm_<a36>"],
    "pypi-token": ["pypi-AgE<u160>"],
    "rubygems-key": ["rubygems_<h48>"],
    "nuget-key": ["oy2<l43>"],
    "docker-token": ["dckr_pat_<u27>"],
    "artifactory-token": ["AKCp<a69>"],
    "slack-token": [
        "xoxb-<d12>-<d13>-<a24>",
        "xoxp-<d12>-<d12>-<d13>-<h32>",
        "xapp-1-<U11>-<d13>-<h64>",
        "xoxd-<a30>%2F<a90>",
    ],
    "telegram-token": ["7<d9>:AA<u33>"],
    "discord-token": ["MT<a24>.G<u5>.<u38>", "ND<a22>.G<u5>.<u38>"],
    "sendgrid-key": ["SG.<u22>.<u43>"],
    "twilio-key": ["SK<h32>"],
    "mailgun-key": ["key-<h32>"],
    "brevo-key": ["xkeysib-<h64>-<a16>"],
    "stripe-key": ["sk_live_<a24>", "sk_test_<a99>", "rk_live_<a99>", "whsec_<a32>"],
    "square-token": ["sq0atp-<u22>"],
    "shopify-token": ["shpat_<h32>"],
    "planetscale-token": ["pscale_pw_<u43>"],
    "supabase-key": ["sbp_<h40>", "sb_secret_<u31>"],
    "databricks-token": ["dapi<h32>"],
    "grafana-token": ["glsa_<a32>_<h8>"],
    "sentry-token": ["sntryu_<h64>"],
    "newrelic-key": ["NRAK-<U27>"],
    "postman-key": ["PMAK-<h24>-<h34>"],
    "cloudflare-token": ["cfut_<a48>"],
    "vercel-token": ["vcp_<a56>"],
    "render-key": ["rnd_<a28>"],
    "circleci-token": ["CCIPAT_<a22>_<h40>"],
    "buildkite-token": ["bkua_<h40>"],
    "sonar-token": ["sqp_<h40>"],
    "figma-token": ["figd_<u40>"],
    "nvidia-key": ["nvapi-<u64>"],
    "cerebras-key": ["csk-<l48>"],
    "fireworks-key": ["fw_3Z<a22>"],
    "together-key": ["tgp_v1_<u43>"],
    "elevenlabs-key": ["sk_<h48>"],
    "tavily-key": ["tvly-<a32>"],
    "firecrawl-key": ["fc-<h32>"],
    "jina-key": ["jina_<h32><u28>"],
    "langfuse-key": ["sk-lf-<h8>-<h4>-<h4>-<h4>-<h12>"],
    "wandb-key": ["wandb_v1_<a27>_<a49>"],
    "e2b-key": ["e2b_<h40>"],
    "apify-token": ["apify_api_<a36>"],
    "crates-token": ["cio<a32>"],
    "resend-key": ["re_<a8>_<a23>7"],
    "paddle-key": ["pdl_live_apikey_<l26>_<a22>_<a3>"],
    "neon-key": ["napi_<l64>"],
    "aiven-password": ["AVNS_<u19>"],
    "posthog-key": ["phx_<a47>"],
    "dynatrace-token": ["dt0c01.<U24>.<U64>"],
    "airtable-token": ["pat<a14>.<h64>"],
    "hubspot-token": ["pat-na1-<h8>-<h4>-<h4>-<h4>-<h12>"],
    "salesforce-token": ["00D<a12>!AQ<a30>.<a63>", "5Aep861<a20>.<a59>"],
    "dropbox-token": ["sl.u.<u140>", "sl.B<u135>"],
    "contentful-token": ["CFPAT-<u43>"],
    "mapbox-token": ["sk.eyJ1<u70>.<u22>"],
    "mailchimp-key": ["<h32>-us14"],
    "neon-password": ["npg_<a12>"],
    "openshift-token": ["sha256~<u43>"],
    "token": ["mlsn.<h64>", "sgp_<h16>_<h40>", "EZAK<a54>", "K10<h64>::server:<h32>", "xaat-<h8>-<h27>"],
    "jwt": ["eyJ<u33>.eyJ<u90>.<u43>"],
}

# In each place, § is the secret.
TOKEN_PLACES = [
    "§",
    "Use §, then retry.",
    "first line\n§\nlast line",
    "name\t§",
    "-§",
    "client = Client('§')",
    "https://example.com/?q=1&t=§&page=2",
    "\x1b[32m§\x1b[0m",
    "Bearer%20§",
]
PASSWORD_PLACES = [
    "DB_PASSWORD=§",
    "export PGPASSWORD='§'",
    "docker run -e MYSQL_ROOT_PASSWORD=§ mysql:8",
    "db:\n  user: app\n  password: §\n  port: 5432",
    "    POSTGRES_PASSWORD: §\r\n",
    '[database]\npassword = "§"',
    "spring.datasource.password=§",
    '{"user": "app", "password": "§"}',
    "connect(host='db', passwd='§')",
    "const smtpPassword: string = '§';",
    "'password' => '§',",
    "<password>§</password>",
    "- name: REDIS_PASSWORD\n  value: §",
    'os.getenv("DB_PASSWORD", "§")',
    "ENV ADMIN_PASSWORD=§",
    "deploy --user app --password §",
    "deploy --password=§ --yes",
    "mysql -u root -p§ shop",
    "sshpass -p '§' ssh app@host",
    "curl -s -u admin:§ https://example.com",
    "postgres://app:§@db:5432/shop",
    "redis://:§@cache/0",
    "Server=db;User Id=sa;Password=§;Encrypt=true",
    "jdbc:mysql://db/shop?user=app&password=§&ssl=true",
    "CREATE USER app WITH PASSWORD '§';",
    "machine example.com login app password §",
]
CREDENTIAL_PLACES = [
    "API_KEY=§",
    "export SERVICE_TOKEN=§",
    "aws_secret_access_key = §",
    "client_secret: §",
    'api_key = "§"',
    '{"access_token":"§","expires_in":3600}',
    "{ apiKey: '§' }",
    "//registry.example.com/:_authToken=§",
    "Authorization: Bearer §",
    'curl -H "Authorization: Basic §" https://example.com',
    "headers = {'Authorization': 'Token §'}",
    "> X-Api-Key: §",
    "login --token §",
    "https://example.com/v1?api_key=§&q=1",
    "MAILER_KEY=§",
    "SECRET_KEY_BASE=§",
    "AccountName=shop;AccountKey=§;EndpointSuffix=example.net",
]
CREDENTIALS = ["<a32>", "<h32>", "<h40>", "<b40>", "<u43>", "<b86>==", "<h8>-<h4>-<h4>-<h4>-<h12>", "<a20>"]
WORDS = ["maple", "harbor", "violet", "rocket", "tundra", "pickle", "lantern", "otter", "granite", "mango"]

# How tools print the lines of a file.
LISTINGS = [
    lambda number, line: line,
    lambda number, line: f"{number:6}\t{line}",
    lambda number, line: f"{number:6}→{line}",
    lambda number, line: f"+{line}",
    lambda number, line: f"-{line}",
    lambda number, line: f"config/prod.env:{number}:{line}",
    lambda number, line: f"\x1b[32m+{line}\x1b[m",
]


class Sample(NamedTuple):
    group: str
    text: str
    secrets: list[str]  # none of these may survive


def fill(shape, rng):
    return re.sub(r"<(\w)(\d+)>", lambda m: "".join(rng.choices(ALPHABETS[m[1]], k=int(m[2]))), shape)


def password(rng):
    one, two, three = rng.sample(WORDS, 3)
    chosen = [f"{one}<d2>", f"{one.title()}<d4>!", f"{one}-{two}-{three}", f"{one}<d1>{two}<d1>"]
    return fill(rng.choice([*chosen, "<a16>", "<a3><p14>", "<h24>", f"{one.title()}@<d3>"]), rng)


def private_key(rng):
    """The lines of a PEM block around random bytes."""
    label = rng.choice(["RSA ", "EC ", "OPENSSH ", "ENCRYPTED ", ""]) + "PRIVATE KEY"
    body = textwrap.wrap(base64.b64encode(rng.randbytes(rng.randrange(200, 1700))).decode(), 64)
    return [f"-----BEGIN {label}-----", *body, f"-----END {label}-----"]


def samples(seed, count):
    rng = random.Random(seed)
    for _ in range(count):
        group = rng.choices(["token", "password", "credential", "private key"], [4, 3, 3, 1])[0]
        if group == "private key":
            lines = rng.choice([lambda k: k, lambda k: k[:4], lambda k: k[-4:]])(private_key(rng))
            secrets = [line for line in lines if len(line) >= 16 and "-" not in line]
        else:
            secret, places = {
                "token": (fill(rng.choice(rng.choice(list(TOKENS.values()))), rng), TOKEN_PLACES),
                "password": (password(rng), PASSWORD_PLACES),
                "credential": (fill(rng.choice(CREDENTIALS), rng), CREDENTIAL_PLACES),
            }[group]
            lines, secrets = rng.choice(places).replace("§", secret).split("\n"), [secret]
        listing = rng.choice(LISTINGS)
        yield Sample(group, "\n".join(listing(number, line) for number, line in enumerate(lines, 8)), secrets)


def event(text, depth=0):
    """A line whose content is the text, within `depth` further layers of JSON."""
    for _ in range(depth):
        text = json.dumps({"output": text})
    return json.dumps({"type": "tool_result", "content": text}, ensure_ascii=False).encode() + b"\n"


def survives(sample, line):
    """Is a secret, or any eight characters in a row of one, still in the redacted line?"""
    left = re.sub(r"\[REDACTED:.*?\]", " ", json.loads(line)["content"])
    around = sample.text
    for secret in sample.secrets:
        around = around.replace(secret, " ")
    pieces = (secret[at : at + 8] for secret in sample.secrets for at in range(max(1, len(secret) - 7)))
    return any(piece in left and piece not in around for piece in pieces)
