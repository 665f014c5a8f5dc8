"""The rules: what each kind of secret looks like. Secret-named assignments are in `assignments`.

Patterns read a `view`, where \\xff is the edge of a JSON string. To keep the scan linear, a repeat
has an upper bound unless nothing after it can fail.
"""

from __future__ import annotations

from collections.abc import Callable

from pointgit.model.secrets.values import holds_generated, is_credential, is_generated, is_password, is_strong

# Kind, prefixes, and what follows the prefix. A token has 20 letters, digits, `_` or `-` in a row.
TOKENS: list[tuple[str, bytes, bytes]] = [
    # Clouds and hosting
    ("aws-key", b"AKIA ASIA ABIA ACCA", rb"[A-Z0-9]{16}(?![A-Za-z0-9+/])"),
    ("aws-key", b"ABSKQmVk bedrock-api-key-", rb"[A-Za-z0-9+/]{60,}=*"),
    ("google-key", b"AIza", rb"[\w-]{35}(?![A-Za-z0-9+/])"),
    ("google-key", b"GOCSPX-", rb"[\w-]{24,}"),
    ("google-token", b"ya29.", rb"[\w.-]{30,}"),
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
    # Package registries
    ("npm-token", b"npm_", rb"[A-Za-z0-9]{36,}"),
    ("pypi-token", b"pypi-AgE", rb"[\w-]{40,}"),
    ("rubygems-key", b"rubygems_", rb"[a-f0-9]{48}"),
    ("nuget-key", b"oy2", rb"[a-z0-9]{43}(?![A-Za-z0-9+/])"),
    ("docker-token", b"dckr_pat_ dckr_oat_", rb"[\w-]{24,}"),
    ("artifactory-token", b"AKCp cmVmdGtu", rb"[A-Za-z0-9]{56,70}(?![A-Za-z0-9+/])"),
    # Chat and mail
    ("slack-token", b"xox", rb"[abcdeoprs](?:\.xox[bp])?-\d[A-Za-z0-9-]{16,}"),
    ("slack-token", b"xapp-", rb"\d-[A-Za-z0-9-]{20,}"),
    ("discord-token", b"MT Nz OD OT", rb"[A-Za-z0-9]{22,24}\.[\w-]{6}\.[\w-]{27,}"),
    ("sendgrid-key", b"SG.", rb"[\w-]{20,24}\.[\w-]{39,}"),
    ("twilio-key", b"SK", rb"[a-f0-9]{32}(?![A-Za-z0-9+/])"),
    ("mailgun-key", b"key-", rb"(?<![A-Za-z][_-]key-)(?<![A-Za-z]key-)[a-f0-9]{32}(?![\w.])"),
    ("brevo-key", b"xkeysib-", rb"[a-f0-9]{64}"),
    # Payments and shops
    ("stripe-key", b"sk_live_ sk_test_ rk_live_ rk_test_", rb"[A-Za-z0-9]{16,}"),
    ("stripe-key", b"whsec_", rb"[A-Za-z0-9+/]{24,}=*"),
    ("square-token", b"sq0atp- sq0csp-", rb"[\w-]{22,}"),
    ("shopify-token", b"shpat_ shpca_ shppa_ shpss_", rb"[a-fA-F0-9]{32}"),
    # Databases and monitoring
    ("planetscale-token", b"pscale_", rb"(?:pw|tkn|oauth)_[\w-]{32,}"),
    ("supabase-key", b"sbp_ sb_secret_", rb"[\w-]{30,}"),
    ("databricks-token", b"dapi", rb"[a-f0-9]{32}"),
    ("grafana-token", b"glsa_ glc_", rb"[\w+/]{32,}=*"),
    ("sentry-token", b"sntrys_ sntryu_", rb"[\w+/=]{60,}"),
    ("newrelic-key", b"NRAK-", rb"[A-Z0-9]{27}"),
    ("postman-key", b"PMAK-", rb"[a-f0-9]{24}-[a-f0-9]{34}"),
    # Standard formats
    ("private-key", b"AGE-SECRET-KEY-1", rb"[A-Z0-9]{58}"),
    ("jwt", b"eyJ", rb"[\w=-]{12,400}\.(?:eyJ|\.[\w-]{8}|[\w-]{40})[\w=-]*(?:\.[\w=-]{8,}){0,3}"),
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
_IN_COMMAND = rb"(?:[^\n\v|;\xff]|(?<=\\)[\n\v])"
_USER_OPTION = rb"(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user)"


def _option(pattern: bytes) -> bytes:
    """An option later in the same command. Without one it skips ahead, so that no text is read often."""
    return rb"(?:%s{0,900}?(?<!\S)%s|%s{0,300})" % (_IN_COMMAND, pattern, _IN_COMMAND)


# Kind, a sign, a string that must come soon after it (both in any case), what follows the sign, and a
# test for the value, which is what the groups span. Each distinct sign costs a pass over the text.
CONTEXTS: list[tuple[str, bytes, bytes, bytes, Callable[[bytes], bool]]] = [
    # URLs: user:password@host, the same with a slash in the password, and token@host
    ("url-password", b"://", b"@", rb"""[^\s/:"'<>\xff]{0,128}:([^\s/"<>\xff]{1,1000})@""", is_password),
    ("url-password", b"://", b"@", rb"[\w.-]{0,128}:(?!\d{1,5}/)([\w+/=]{8,128})@[\w-]", is_password),
    ("url-password", b"://", b"@", rb"([\w-]{20,128})(?::|:x-oauth-basic)?@", is_generated),
    ("url-signature", b"://", b"sig=", _QUERY + rb"[?&;]sig=" + _SIGNATURE, is_generated),
    ("url-signature", b"://", b"signature=", _QUERY + rb"[?&-]Signature=" + _SIGNATURE, is_generated),
    ("slack-webhook", b"://", b"hooks.", rb"hooks\.slack\.com/[a-z]{8,9}/([\w/]{30,})", is_credential),
    (
        "discord-webhook",
        b"://",
        b"/webhooks/",
        rb"[a-z.]{11,22}/api/webhooks/\d+/([\w-]{40,})",
        is_credential,
    ),
    # Headers
    ("authorization", b"auth", b"orization", _SCHEME + _BEARER, is_password),
    ("cookie", b"cookie", b"=", rb"""["'\xff]?: ?["'\xff]?([^\n\r\v"'\xff]{20,})""", holds_generated),
    ("authorization", b"bearer ", b"", _BEARER, is_generated),
    # Commands
    ("password", b"curl ", b":", _option(_USER_OPTION + _LOGIN), is_password),
    ("password", b"mysql", b" -p", rb"[a-z]{0,6} " + _option(rb"-p(?![\d:]+\s)" + _WORD), is_password),
    ("password", b"pass", b" -p", rb"(?<=sshpass) -p ?" + _WORD, is_password),
    ("password", b" login ", b"-p", _option(rb"-p ?" + _WORD), is_password),
    ("password", b"redis-cli ", b"-a ", _option(rb"-a " + _WORD), is_password),
    # .netrc, SQL, Python and talk
    ("password", b" login ", b" password ", rb"\S{1,200} password " + _WORD, is_password),
    ("password", b"identified by ", b"'", rb"'([^'\n\xff]{1,200})'", is_password),
    ("password", b"pass", b"word '", rb"WORD '([^\s'\xff]{1,200})'", is_password),
    ("password", b"pass", b"word '", rb"""word '([^\s'\xff]{1,200})'(?=[;"])""", is_password),
    (
        "password",
        b"auth",
        b"(",
        rb"""(?<=[aA]uth) ?=? ?\(["'][^\s"'\xff]{1,80}["'], ?(?=["'])""" + _WORD,
        is_strong,
    ),
    ("password", b"pass", b"word is", rb"word is:? `?" + _SPOKEN, is_strong),
    # Tokens whose fixed part is not at the start
    ("azure-key", b"q~", b"", rb"(?<=([\w.~-]{3}\dQ~))[\w.~-]{31,34}(?![\w~-])()", is_generated),
    ("telegram-token", b":aa", b"", rb"(?<=(\d{8}:AA))[\w-]{32,}()", is_credential),
    ("terraform-token", b".atlasv1.", b"", rb"(?<=(\w{14}\.atlasv1\.))[\w=-]{60,}()", is_generated),
]
