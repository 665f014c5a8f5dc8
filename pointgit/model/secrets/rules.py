"""The rules: what each kind of secret looks like. Secret names are in `names`.

Patterns read a `view`, where \\xff is the edge of a JSON string. To keep the scan linear, a repeat
has an upper bound unless nothing after it can fail.
"""

from collections.abc import Callable
from typing import NamedTuple

from pointgit.model.secrets.signs import MARK
from pointgit.model.secrets.values import (
    holds_generated,
    is_credential,
    is_generated,
    is_password,
    is_strong,
    is_unmistakable,
)

# Kind, prefixes, and what follows the prefix. A token has 20 letters, digits, `_` or `-` in a row.
TOKENS: list[tuple[str, bytes, bytes]] = [
    # Clouds and hosting
    ("aws-key", b"AKIA ASIA ABIA ACCA", rb"[A-Z0-9]{16}(?![A-Za-z0-9+/])"),
    ("aws-key", b"ABSKQmVk bedrock-api-key-", rb"[A-Za-z0-9+/]{60,}=*"),
    ("google-key", b"AIza", rb"[\w-]{35}(?![A-Za-z0-9+/])"),
    ("google-key", b"GOCSPX-", rb"[\w-]{24,}"),
    ("google-token", b"ya29.", rb"[\w.-]{30,}"),
    ("google-key", b"AQ.Ab", rb"[\w-]{40,}"),
    ("google-token", b"1//0", rb"[\w-]{80,}(?![\w+/=-])"),
    ("cloudflare-token", b"cfut_ cfat_ cfk_", rb"[A-Za-z0-9]{40,}"),
    ("vercel-token", b"vcp_ vck_ vci_ vca_ vcr_", rb"[A-Za-z0-9]{40,}"),
    ("render-key", b"rnd_", rb"[A-Za-z0-9]{28,}"),
    ("alibaba-key", b"LTAI", rb"[A-Za-z0-9]{16,20}(?![A-Za-z0-9+/])"),
    ("digitalocean-token", b"dop_v1_ doo_v1_ dor_v1_", rb"[a-f0-9]{64}"),
    ("fly-token", b"fo1_ fm2_", rb"[\w+/-]{43,}=*"),
    ("heroku-key", b"HRKU-", rb"[\w-]{36,}"),
    ("netlify-token", b"nfp_", rb"[A-Za-z0-9]{36,}"),
    ("tailscale-key", b"tskey-", rb"[a-z]{3,8}-[A-Za-z0-9]{8,20}-[A-Za-z0-9]{20,}"),
    ("vault-token", b"hvs. hvb. hvr.", rb"[\w-]{24,}"),
    ("doppler-token", b"dp.pt. dp.st. dp.sa. dp.ct.", rb"(?:[\w-]{1,35}\.)?[A-Za-z0-9]{40,}"),
    ("pulumi-token", b"pul-", rb"[a-f0-9]{40}"),
    ("1password-token", b"ops_eyJ", rb"[\w+/-]{100,}=*"),
    # Git hosts and trackers
    ("github-token", b"ghp_ gho_ ghu_ ghs_ ghr_", rb"[A-Za-z0-9]{20,}"),
    ("github-token", b"github_pat_", rb"[A-Za-z0-9]{20}\w*"),
    (
        "gitlab-token",
        b"glpat- gldt- glrt- glptt- glcbt- gloas-",
        rb"[\w-]{20,}(?:\.[0-9a-z]{2}[0-9a-z.]{7,10})?",
    ),
    ("atlassian-token", b"ATATT3 ATCTT3", rb"[\w=-]{60,}"),
    ("bitbucket-token", b"ATBB", rb"[A-Za-z0-9]{32}(?![A-Za-z0-9+/])"),
    ("linear-key", b"lin_api_", rb"[A-Za-z0-9]{40,}"),
    ("notion-token", b"ntn_", rb"[A-Za-z0-9]{40,}"),
    ("notion-token", b"secret_", rb"[A-Za-z0-9]{43}(?![A-Za-z0-9+/])"),
    ("circleci-token", b"CCIPAT_ CCIPRJ_", rb"\w{50,}"),
    ("buildkite-token", b"bkua_", rb"[a-z0-9]{40,}"),
    ("sonar-token", b"sqp_ squ_ sqa_", rb"[a-f0-9]{40}"),
    ("figma-token", b"figd_", rb"[\w-]{38,}"),
    # Model APIs
    ("anthropic-key", b"sk-ant-", rb"[\w-]{24,}"),
    ("openrouter-key", b"sk-or-v1-", rb"[a-f0-9]{64}"),
    ("openai-key", b"sk-proj- sk-svcacct- sk-admin-", rb"[\w-]{24,}"),
    ("openai-key", b"sk-", rb"[A-Za-z0-9]{32,}"),
    ("huggingface-token", b"hf_", rb"[A-Za-z0-9]{34,}"),
    ("groq-key", b"gsk_", rb"[A-Za-z0-9]{48,}"),
    ("xai-key", b"xai-", rb"[A-Za-z0-9]{60,}"),
    ("perplexity-key", b"pplx-", rb"[A-Za-z0-9]{40,}"),
    ("replicate-token", b"r8_", rb"[A-Za-z0-9]{37,}"),
    ("langsmith-key", b"lsv2_", rb"(?:pt|sk)_[a-f0-9]{32}"),
    ("pinecone-key", b"pcsk_", rb"\w{50,}"),
    ("nvidia-key", b"nvapi-", rb"[\w-]{60,}"),
    ("cerebras-key", b"csk-", rb"[a-z0-9]{48}"),
    ("fireworks-key", b"fw_3", rb"[A-Za-z0-9]{22,}"),
    ("together-key", b"tgp_v1_", rb"[\w-]{40,}"),
    ("elevenlabs-key", b"sk_", rb"[a-f0-9]{48}"),
    ("tavily-key", b"tvly-", rb"(?:dev-|prod-)?[A-Za-z0-9]{32,}"),
    ("firecrawl-key", b"fc-", rb"[a-f0-9]{32}(?![\w.])"),
    ("jina-key", b"jina_", rb"[a-f0-9]{32}"),
    ("langfuse-key", b"sk-lf-", rb"[a-f0-9-]{36}"),
    ("wandb-key", b"wandb_v1_", rb"\w{60,}"),
    ("e2b-key", b"e2b_", rb"[a-f0-9]{40}"),
    ("apify-token", b"apify_api_", rb"[A-Za-z0-9]{36,}"),
    # Package registries
    ("npm-token", b"npm_", rb"[A-Za-z0-9]{36,}"),
    ("crates-token", b"cio", rb"[A-Za-z0-9]{32}(?![\w+/=-])"),
    ("pypi-token", b"pypi-AgE", rb"[\w-]{40,}"),
    ("rubygems-key", b"rubygems_", rb"[a-f0-9]{48}"),
    ("nuget-key", b"oy2", rb"[a-z0-9]{43}(?![A-Za-z0-9+/])"),
    ("docker-token", b"dckr_pat_ dckr_oat_", rb"[\w-]{24,}"),
    ("docker-token", b"eyJhdXRocyI6", rb"[A-Za-z0-9+/]{40,}=*"),  # a login file in base64
    ("artifactory-token", b"AKCp cmVmdGtu", rb"[A-Za-z0-9]{56,70}(?![A-Za-z0-9+/])"),
    # Chat and mail
    ("slack-token", b"xox", rb"[abcdeoprs](?:\.xox[bp])?-\d[A-Za-z0-9-]{16,}"),
    ("slack-token", b"xapp-", rb"\d-[A-Za-z0-9-]{20,}"),
    ("discord-token", b"MT Nz OD OT", rb"[A-Za-z0-9]{22,24}\.[\w-]{6}\.[\w-]{27,}"),
    ("sendgrid-key", b"SG.", rb"[\w-]{20,24}\.[\w-]{39,}"),
    ("twilio-key", b"SK", rb"[a-f0-9]{32}(?![A-Za-z0-9+/])"),
    ("mailgun-key", b"key-", rb"(?<![A-Za-z][_-]key-)(?<![A-Za-z]key-)[a-f0-9]{32}(?![\w.])"),
    ("brevo-key", b"xkeysib-", rb"[a-f0-9]{64}"),
    ("resend-key", b"re_", rb"[A-Za-z0-9]{8}_(?=[A-Za-z]{0,23}\d)[A-Za-z0-9]{24}(?!\w)"),
    # Payments and shops
    ("stripe-key", b"sk_live_ sk_test_ rk_live_ rk_test_", rb"[A-Za-z0-9]{16,}"),
    ("stripe-key", b"whsec_", rb"[A-Za-z0-9+/]{24,}=*"),
    ("square-token", b"sq0atp- sq0csp-", rb"[\w-]{22,}"),
    ("square-token", b"EAAA", rb"(?![\w-]{0,56}AAAA)[\w-]{60}(?![\w+/=-])"),
    ("paddle-key", b"pdl_live_ pdl_sdbx_", rb"apikey_\w{50,}"),
    ("shopify-token", b"shpat_ shpca_ shppa_ shpss_", rb"[a-fA-F0-9]{32}"),
    # Databases and monitoring
    ("planetscale-token", b"pscale_", rb"(?:pw|tkn|oauth)_[\w-]{32,}"),
    ("supabase-key", b"sbp_ sb_secret_", rb"[\w-]{30,}"),
    ("neon-key", b"napi_", rb"[a-z0-9]{60,}"),
    ("aiven-password", b"AVNS_", rb"[\w-]{19,}"),
    ("databricks-token", b"dapi", rb"[a-f0-9]{32}"),
    ("grafana-token", b"glsa_ glc_", rb"[\w+/]{32,}=*"),
    ("sentry-token", b"sntrys_ sntryu_", rb"[\w+/=]{60,}"),
    ("newrelic-key", b"NRAK-", rb"[A-Z0-9]{27}"),
    ("postman-key", b"PMAK-", rb"[a-f0-9]{24}-[a-f0-9]{34}"),
    ("posthog-key", b"phx_", rb"[A-Za-z0-9]{40,}"),
    ("dynatrace-token", b"dt0c01.", rb"[A-Z0-9]{24}\.[A-Z0-9]{64}"),
    # Content and customers
    ("airtable-token", b"pat", rb"[A-Za-z0-9]{14}\.[a-f0-9]{64}"),
    ("hubspot-token", b"pat-na pat-eu", rb"\d-[a-f0-9-]{36}"),
    ("dropbox-token", b"sl.u.", rb"[\w-]{100,}"),
    ("contentful-token", b"CFPAT-", rb"[\w-]{40,}"),
    ("mapbox-token", b"sk.eyJ", rb"[\w-]{40,400}\.[\w-]{20,}"),
    # Standard formats
    ("private-key", b"AGE-SECRET-KEY-1", rb"[A-Z0-9]{58}"),
    (
        "private-key",
        b"LS0tLS1CRUdJ",
        rb"TiB(?:QUklW|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[A-Za-z0-9+/]{60,}=*",
    ),  # PEM in base64
    ("jwt", b"eyJ", rb"[\w=-]{12,400}\.(?:eyJ|\.[\w-]{8}|[\w-]{40})[\w=-]*(?:\.[\w=-]{8,}){0,3}"),
]

# Kind, a fixed part that is not at the start of the token, and what comes before and after it.
INFIXED_TOKENS: list[tuple[str, bytes, bytes, bytes]] = [
    ("telegram-token", b":AA", rb"\d{8}", rb"[\w-]{32,}"),
    ("terraform-token", b".atlasv1.", rb"\w{14}", rb"[\w=-]{60,}"),
    ("mailchimp-key", b"-us", rb"[a-f0-9]{32}", rb"\d{1,2}\b(?![.-]\w)"),
]

_WORD = rb"""(?:"([^"\n\xff]{1,200})"|'([^'\n\xff]{1,200})'|([^\s"'`;|\xff]{1,200})(?![^\s"'`;|\xff]))"""
_SPOKEN = rb"""["']?([^\s"'`\xff]{3,200}[^\s"'`.,;)\xff])[.,;)]{0,2}(?![^\s"'`\xff])"""
_LOGIN = rb"""[ =]?["']?[^\s:"'\xff]{0,80}:([^\s"'`\xff]{1,200})(?![^\s"'`\xff])"""
_BEARER = rb"([\w.~+/:|-]{8,}=*)"
_SCHEME = (
    rb"""(?i:orization["'\]\xff]{0,2} {0,9}(?:=>|[:=,]| (?=["'])) {0,9}[bf]?["'`\xff]?"""
    rb"(?:basic|bearer|token|bot|api-?key) )"
)
_QUERY = rb"""(?:[^\s"'<>:\xff]|:(?!//)){0,1000}?"""
_SIGNATURE = rb"([\w%+/-]{26,}=*)"
_IN_COMMAND = rb"(?:[^\n\v|;\xff]|(?<=\\)[\n\v]|(?<= )\v)"  # nested JSON hides the backslash
_NEXT_VALUE = rb"""["'\xff],[^{}]{0,160}?["'\xff][vV]alue["'\xff]: ?["'\xff]([^"\n\xff]{1,1000})["\xff]"""
_COOKIES = rb"""["'\xff]?: ?["'\xff]?([^\n\r\v"'\xff]{20,})"""
_AUTH_PAIR = rb"""(?<=[aA]uth) ?=? ?\(["'][^\s"'\xff]{1,80}["'], ?(?=["'])"""
# The colon in a mark does not end the user's name.
_URL_USER = rb"""(?:%s|(?!\[REDACTED:)[^\s/:"'<>\xff]{0,128})""" % MARK
_FAR = 1000
_USER_OPTION = rb"(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user)"


def _option(pattern: bytes) -> bytes:
    """An option later in the same command. Without one it skips ahead, so that no text is read often."""
    return rb"(?:%s{0,900}?(?<!\S)%s|%s{0,300})" % (_IN_COMMAND, pattern, _IN_COMMAND)


class Context(NamedTuple):
    """A secret that is known by the text before it. Each distinct sign costs a pass over the text."""

    kind: str
    sign: bytes  # in any case
    needs: bytes  # in any case, at the sign or within `reach` of it
    pattern: bytes  # what follows the sign, with groups that span the value
    is_secret: Callable[[bytes], bool] = is_password
    reach: int = 24


def _command(sign: bytes, needs: bytes, pattern: bytes, kind: str = "password") -> Context:
    return Context(kind, sign, needs, pattern, holds_generated if kind == "cookie" else is_password, _FAR)


def _url(
    kind: str, needs: bytes, pattern: bytes, is_secret: Callable[[bytes], bool], reach: int = _FAR
) -> Context:
    return Context(kind, b"://", needs, pattern, is_secret, reach)


CONTEXTS = [
    # URLs: user:password@host, the same with a slash in the password, and a token as the user
    _url("url-password", b"@", _URL_USER + rb""":([^\s/"<>\xff]{1,1000})@""", is_password),
    _url("url-password", b"@", rb"[\w.-]{0,128}:(?!\d{1,5}/)([\w+/=]{8,128})@[\w-]", is_password),
    _url("url-password", b"@", rb"([\w-]{20,128})(?::[\w-]{0,128})?@", is_generated),
    _url("url-signature", b"sig=", _QUERY + rb"[?&;]sig=" + _SIGNATURE, is_generated),
    _url("url-signature", b"signature=", _QUERY + rb"[?&-]Signature=" + _SIGNATURE, is_generated),
    _url("url-key", b"alchemy.", rb"[\w.-]{1,40}\.alchemy\.com/v2/([\w-]{20,})", is_credential, 50),
    _url("url-key", b"infura.", rb"[\w.-]{1,40}\.infura\.io/(?:ws/)?v3/(\w{32})", is_credential, 50),
    _url("slack-webhook", b"hooks.", rb"hooks\.slack\.com/[a-z]{8,9}/([\w/]{30,})", is_credential, 10),
    _url(
        "discord-webhook", b"/webhooks/", rb"[a-z.]{11,22}/api/webhooks/\d+/([\w-]{40,})", is_credential, 40
    ),
    # Headers
    Context("authorization", b"auth", b"orization", _SCHEME + _BEARER),
    Context("authorization", b"bearer", b"bearer ", b" " + _BEARER, is_generated),
    Context("secret", b"x-honeycomb-team", b"", rb"""["'\xff]?[=:] ?["'\xff]?(\w+)""", is_generated),
    Context("cookie", b"cookie", b"=", _COOKIES, holds_generated, _FAR),
    # Commands
    _command(b"curl", b":", b" " + _option(_USER_OPTION + _LOGIN)),
    _command(b"curl", b" -b ", b" " + _option(rb"-b " + _WORD), "cookie"),
    _command(b"mysql", b" -p", rb"[a-z]{0,6} " + _option(rb"-p(?![\d:]+\s)" + _WORD)),
    _command(b"login", b"-p", rb"(?<= login) " + _option(rb"-p ?" + _WORD)),
    _command(b"redis-cli", b"-a ", b" " + _option(rb"-a " + _WORD)),
    _command(b"securestring", b"-asplaintext", rb" (?:-String )?" + _WORD + rb" -AsPlainText"),
    Context("password", b"pass", b"hpass -p", rb"(?<=sshpass) -p ?" + _WORD),
    Context("password", b"-u ", b" -p ", rb"(?<= -. )\S{1,80} -[pP] " + _WORD, is_unmistakable, 90),
    Context("secret", b"-u ", b":", rb"""(?<= -u )["']?([\w-]{20,200}):["'\s\xff]""", is_generated, 210),
    # The output of AWS, Azure and GitHub Actions
    Context("secret", b"securestring", b"value", _NEXT_VALUE, is_password, 200),
    Context(
        "azure-key", b"permissions", b"full", rb"""["'\xff]: ?["'\xff](?i:full)""" + _NEXT_VALUE, is_generated
    ),
    Context("secret", b"::add-mask::", b"", _WORD),
    # .pgpass, .netrc, SQL, Python, browser tests and talk
    Context("password", b":5432:", b"", rb"[\w*-]{1,63}:[\w*.-]{1,63}:" + _WORD, is_unmistakable),
    _command(b"login", b" password ", rb"(?<= .{5}) \S{1,200} password " + _WORD),
    Context("password", b"identified", b" by '", rb" (?i:by) '([^'\n\xff]{1,200})'"),
    Context("password", b"pass", b"word '", rb"WORD '([^\s'\xff]{1,200})'"),
    Context("password", b"pass", b"word '", rb"""word '([^\s'\xff]{1,200})'(?=[;"])"""),
    Context("password", b"auth", b"(", _AUTH_PAIR + _WORD, is_strong, 4),
    Context(
        "password", b"pass", b"#password", rb"""(?<=#pass)word["'](?:, ?|\)\.fill\()""" + _WORD, is_strong
    ),
    Context("password", b"pass", b"word is", rb"word is:? `?" + _SPOKEN, is_strong),
    # Tokens with a fixed part that `long_words` does not keep
    Context("azure-key", b"q~", b"", rb"(?<=([\w.~-]{3}\dQ~))[\w.~-]{31,34}(?![\w~-])()", is_generated),
    Context("azure-key", b"jqqj99", b"", rb"(?<=([A-Za-z0-9]{52}JQQJ99))[A-Za-z0-9]{18,}()", is_generated),
]

# Kind, a sign that follows the secret, and the text up to that sign.
_ECHO = rb"""echo (?:-n )?["']?"""
_PIPED = rb"""([^\s"'`|\xff]+)["']? """
LEADS = [
    ("url-password", b"@tcp(", rb""":(?<=\w:)([^\s"'`:\xff]+)"""),  # Go's MySQL driver
    ("password", b"| sudo -s", _ECHO + _PIPED),
    ("password", b"--password-stdin", _ECHO + _PIPED + rb"\|[^|\n\v\xff]*"),
    ("password", b"chpasswd", _ECHO + rb"[\w-]+:" + _PIPED + rb"\| (?:sudo )?"),
]
