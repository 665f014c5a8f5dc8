"""Tokens that their own form gives away."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from pointgit.model.secrets.signs import DASH, UNDERSCORE, Find, Span
from pointgit.model.secrets.values import is_stand_in

_LONGEST_PLAIN_PREFIX = 12
# What may stand between the first part of a token and its long word.
_JOINS = (b".", b":", b"1//", b"%", b"~")
_LEAD_ENDS = b".:/%~+"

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
    ("vercel-token", b"vcp_ vck_ vci_ vca_ vcr_", rb"[\w-]{40,}"),
    ("render-key", b"rnd_", rb"[A-Za-z0-9]{28,}"),
    ("alibaba-key", b"LTAI", rb"[A-Za-z0-9]{16,21}(?![A-Za-z0-9+/])"),
    ("digitalocean-token", b"dop_v1_ doo_v1_ dor_v1_", rb"[a-f0-9]{64}"),
    ("fly-token", b"fo1_ fm1a_ fm1r_ fm2_", rb"[\w+/-]{43,}=*"),
    ("heroku-key", b"HRKU-", rb"[\w-]{36,}"),
    ("netlify-token", b"nfp_ nfc_ nfo_ nfu_ nfb_", rb"[A-Za-z0-9]{36,}"),
    ("tailscale-key", b"tskey-", rb"[a-z]{3,8}-[A-Za-z0-9]{8,20}-[A-Za-z0-9]{20,}"),
    ("vault-token", b"hvs. hvb. hvr.", rb"[\w-]{24,}"),
    (
        "doppler-token",
        b"dp.pt. dp.st. dp.sa. dp.ct. dp.said. dp.scim. dp.audit.",
        rb"(?:[\w-]{1,35}\.)?[A-Za-z0-9]{40,}",
    ),
    ("pulumi-token", b"pul-", rb"[a-f0-9]{40}"),
    ("1password-token", b"ops_eyJ", rb"[\w+/-]{100,}=*"),
    ("1password-token", b"A3-", rb"[A-Z0-9]{6}-[A-Z0-9-]{11,12}(?:-[A-Z0-9]{5}){3}"),
    ("docker-token", b"SWMTKN-1- SWMKEY-1-", rb"[\w+/-]{40,}"),
    ("openshift-token", b"sha256~", rb"[\w-]{43}"),
    # Git hosts and trackers
    ("github-token", b"ghp_ gho_ ghu_ ghs_ ghr_", rb"[A-Za-z0-9]{20,}"),
    ("github-token", b"github_pat_", rb"[A-Za-z0-9]{20}\w*"),
    ("github-token", b"ghs_", rb"\d{1,12}_eyJ[\w.-]{30,}[\w-]"),
    (
        "gitlab-token",
        b"glpat- gldt- glrt- glptt- glcbt- gloas- glft- glffct- glimt- glsoat- glagent- GR1348941",
        rb"[\w-]{20,}(?:\.[0-9a-z]{2}[0-9a-z.]{7,10})?",
    ),
    ("atlassian-token", b"ATATT3 ATCTT3", rb"[\w=-]{60,}"),
    ("bitbucket-token", b"ATBB", rb"[A-Za-z0-9]{32}(?![A-Za-z0-9+/])"),
    ("bitbucket-token", b"BBDC-", rb"[A-Za-z0-9+/]{32,}=*"),
    ("linear-key", b"lin_api_", rb"[A-Za-z0-9]{40,}"),
    ("notion-token", b"ntn_", rb"[A-Za-z0-9]{40,}"),
    ("notion-token", b"secret_", rb"[A-Za-z0-9]{43}(?![A-Za-z0-9+/])"),
    ("circleci-token", b"CCIPAT_ CCIPRJ_", rb"\w{50,}"),
    ("buildkite-token", b"bkua_ bkaa_ bkaj_ bkar_ bkct_ bkpt_ bkpat_ bkps_", rb"[\w-]{40,}"),
    ("sonar-token", b"sqp_ squ_ sqa_", rb"[a-f0-9]{40}"),
    ("figma-token", b"figd_", rb"[\w-]{38,}"),
    # Model APIs
    ("anthropic-key", b"sk-ant-", rb"[\w-]{24,}"),
    ("openrouter-key", b"sk-or-v1-", rb"[a-f0-9]{64}"),
    ("openai-key", b"sk-proj- sk-svcacct- sk-admin-", rb"[\w-]{24,}"),
    ("openai-key", b"sk-", rb"[A-Za-z0-9]{32,}"),
    ("huggingface-token", b"hf_ api_org_", rb"[A-Za-z0-9]{34,}"),
    ("groq-key", b"gsk_", rb"[A-Za-z0-9]{48,}"),
    ("xai-key", b"xai-", rb"[A-Za-z0-9]{60,}"),
    ("perplexity-key", b"pplx-", rb"[A-Za-z0-9]{40,}"),
    ("replicate-token", b"r8_", rb"[A-Za-z0-9]{37,}"),
    ("langsmith-key", b"lsv2_", rb"(?:pt|sk)_[a-f0-9]{32}"),
    ("pinecone-key", b"pcsk_", rb"\w{50,}"),
    ("nvidia-key", b"nvapi-", rb"[\w-]{60,}"),
    ("cerebras-key", b"csk-", rb"[a-z0-9]{48}"),
    ("fireworks-key", b"fw_", rb"(?:3|(?=[A-Za-z]{0,21}\d))[A-Za-z0-9]{22,}"),
    ("together-key", b"tgp_v1_", rb"[\w-]{40,}"),
    ("elevenlabs-key", b"sk_", rb"[a-f0-9]{48}"),
    ("tavily-key", b"tvly-", rb"(?:dev-|prod-)?[A-Za-z0-9]{32,}"),
    ("firecrawl-key", b"fc-", rb"[a-f0-9]{32}(?![\w.])"),
    ("jina-key", b"jina_", rb"[a-f0-9]{32}"),
    ("langfuse-key", b"sk-lf-", rb"[a-f0-9-]{36}"),
    ("wandb-key", b"wandb_v1_", rb"\w{60,}"),
    ("e2b-key", b"e2b_", rb"[a-f0-9]{40}"),
    ("apify-token", b"apify_api_", rb"[A-Za-z0-9]{34,}"),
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
    ("slack-token", b"xoxd-", rb"[\w%+/-]{60,}=*"),
    ("discord-token", b"MT Mj Mz ND NT Nj Nz OD OT", rb"[A-Za-z0-9]{22,24}\.[\w-]{6}\.[\w-]{27,}"),
    ("sendgrid-key", b"SG.", rb"[\w-]{20,24}\.[\w-]{39,}"),
    ("twilio-key", b"SK", rb"[a-fA-F0-9]{32}(?![A-Za-z0-9+/])"),
    ("mailgun-key", b"key-", rb"(?<![A-Za-z][_-]key-)(?<![A-Za-z]key-)[a-f0-9]{32}(?![\w.])"),
    ("brevo-key", b"xkeysib-", rb"[a-f0-9]{64}"),
    ("resend-key", b"re_", rb"[A-Za-z0-9]{8}_(?=[A-Za-z]{0,23}\d)[A-Za-z0-9]{24}(?!\w)"),
    # Payments and shops
    ("stripe-key", b"sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_", rb"[A-Za-z0-9]{16,}"),
    ("stripe-key", b"whsec_", rb"[A-Za-z0-9+/]{24,}=*"),
    ("square-token", b"sq0atp- sq0csp-", rb"[\w-]{22,}"),
    ("square-token", b"EAAA", rb"(?![\w-]{0,56}AAAA)[\w-]{60}(?![\w+/=-])"),
    ("paddle-key", b"pdl_live_ pdl_sdbx_", rb"apikey_\w{50,}"),
    ("shopify-token", b"shpat_ shpca_ shppa_ shpss_", rb"[a-fA-F0-9]{32}"),
    # Databases and monitoring
    ("planetscale-token", b"pscale_", rb"(?:pw|tkn|oauth)_[\w.=-]{31,}[\w=-]"),
    ("supabase-key", b"sbp_ sb_secret_", rb"[\w-]{30,}"),
    ("neon-key", b"napi_", rb"[A-Za-z0-9]{60,}"),
    ("aiven-password", b"AVNS_", rb"[\w-]{19,}"),
    ("databricks-token", b"dapi", rb"[a-f0-9]{32}"),
    ("grafana-token", b"glsa_ glc_ eyJrIjoi", rb"[\w+/]{32,}=*"),
    ("sentry-token", b"sntrys_ sntryu_", rb"[\w+/=]{60,}"),
    ("newrelic-key", b"NRAK- NRII-", rb"[\w-]{27,}"),
    ("postman-key", b"PMAK-", rb"[a-f0-9]{24}-[a-f0-9]{34}"),
    ("postman-key", b"PMAT-", rb"[A-Za-z0-9]{26}"),
    ("posthog-key", b"phx_", rb"(?:[A-Za-z0-9]{40}|(?=[a-z_-]{0,9}[A-Z])[\w-]{41})"),
    ("dynatrace-token", b"dt0c01.", rb"[A-Z0-9]{24}\.[A-Z0-9]{64}"),
    # Content and customers
    ("airtable-token", b"pat", rb"[A-Za-z0-9]{14}\.[a-f0-9]{64}"),
    ("hubspot-token", b"pat-na pat-eu", rb"\d-[a-f0-9-]{36}"),
    ("dropbox-token", b"sl.", rb"(?:u\.)?[\w-]{100,}"),
    ("contentful-token", b"CFPAT-", rb"[\w-]{40,}"),
    ("mapbox-token", b"sk.eyJ", rb"[\w-]{40,400}\.[\w-]{20,}"),
    # Others that `unlisted` would take for an id or a hash
    (
        "token",
        b"FLWSECK- FLWSECK_TEST- mlsn. rootly_ dvc_server_ zpka_ s-s4t2ud- s-s4t2af-",
        rb"[a-z0-9]{32,}",
    ),
    ("token", b"packagist_", rb"(?:ort|out|acs)_[a-f0-9]{64}"),
    ("token", b"sgp_", rb"(?:\w{5,16}_)?[a-fA-F0-9]{40}"),
    ("token", b"CLOJARS_", rb"[a-f0-9]{60}"),
    ("token", b"xaat- xapt- access-production-", rb"[a-f0-9]{8}-[a-f0-9-]{27}"),
    (
        "token",
        b"p8e- rpa_ unkey_ ucat_ vtwn_ lip_ CCDB1_ AIK_CI_ AstraCS:",
        rb"(?=[A-Za-z]{0,19}\d|[a-z]{0,9}[A-Z]{2})[A-Za-z0-9]{20,}(?::[a-f0-9]{64})?",
    ),
    ("token", b"EZAK EZTK", rb"[A-Za-z0-9]{54}(?![A-Za-z0-9+/])"),
    ("token", b"EAAC EAAM", rb"(?![A-Za-z0-9]{0,96}AAAA)[A-Za-z0-9]{100,400}(?![\w+/=-])"),
    ("token", b"AQVN", rb"[\w-]{35,38}(?![\w+/=-])"),
    ("token", b"v1.0-", rb"[a-f0-9]{24}-[a-f0-9]{146}"),
    ("token", b"pat. sat.", rb"[\w-]{22}\.[a-f0-9]{24}\.[A-Za-z0-9]{20}"),
    ("token", b"api_live. api_live_us. api_live_ca.", rb"[\w-]{11}\.?[\w-]{20,}"),
    # Standard formats
    ("private-key", b"AGE-SECRET-KEY-1", rb"[A-Z0-9]{58}"),
    (
        "private-key",
        b"LS0tLS1CRUdJ",
        rb"TiB(?:QUklW|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[A-Za-z0-9+/]{60,}=*",
    ),  # PEM in base64
    ("jwt", b"eyJ", rb"[\w=-]{12,400}\.(?:eyJ|\.[\w-]{8}|[\w-]{40})[\w=-]*(?:\.[\w=-]{8,}){0,3}"),
]

_STARTS = {prefix[:2] for _, prefixes, _ in TOKENS for prefix in prefixes.split()}

# Kind, a fixed part that is not at the start of the token, and what comes before and after it.
_INFIXED_TOKENS: list[tuple[str, bytes, bytes, bytes]] = [
    ("telegram-token", b":AA", rb"\d{8}", rb"[\w-]{32,}"),
    ("terraform-token", b".atlasv1.", rb"\w{14}", rb"[\w=-]{60,}"),
    ("azure-key", b"JQQJ99", rb"[A-Za-z0-9]{52}", rb"[A-Za-z0-9]{18,}"),
    ("token", b"::server:", rb"K10[a-f0-9]{64}", rb"[\w-]{20,}"),  # k3s
    ("mailchimp-key", b"-us", rb"[a-f0-9]{32}", rb"\d{1,2}\b(?![.-]\w)"),
]


def find_tokens(text: bytes, long_words: Iterable[Span]) -> Iterator[Find]:
    if candidates := b" ".join(set(_candidates(text, long_words))):
        yield from _prefixed(text, candidates)
    yield from _infixed(text, candidates)


def _candidates(text: bytes, long_words: Iterable[Span]) -> Iterator[bytes]:
    """Where a prefix can be. Hashes and the inside of base64 would be searched for each one in vain."""
    for start, end in long_words:
        word = text[start:end]
        lead = _lead(text, start) if text[start - 1] in _LEAD_ENDS else b""
        if not word.isalnum():
            yield lead + word
        elif lead or word[:2] in _STARTS:
            yield lead + word[:_LONGEST_PLAIN_PREFIX]


def _prefixed(text: bytes, candidates: bytes) -> Iterator[Find]:
    for kind, prefixes, body in TOKENS:
        for prefix in prefixes.split():
            if prefix not in candidates:
                continue
            pattern = re.escape(prefix)
            if len(prefix) < 4 or prefix.isalnum():
                # So short or plain a prefix also occurs inside words and base64. It may follow %20.
                if not _may_start_word(prefix, candidates):
                    continue
                pattern += rb"(?:(?<![A-Za-z0-9]%s)|(?<=%%..%s))" % (pattern, pattern)
            for match in re.finditer(pattern + body + rb"[\w-]*", text):
                if not is_stand_in(match[0]) and not _is_phrase(match[0][len(prefix) :]):
                    yield match.start(), match.end(), kind


def _infixed(text: bytes, candidates: bytes) -> Iterator[Find]:
    for kind, infix, before, after in _INFIXED_TOKENS:
        if infix in (text if infix.isalnum() else candidates):
            fixed = re.escape(infix)
            for match in re.finditer(b"%s(?<=(%s)%s)%s" % (fixed, before, fixed, after), text):
                if not is_stand_in(text[match.start(1) : match.end()]):
                    yield match.start(1), match.end(), kind


def _lead(text: bytes, start: int) -> bytes:
    """The text before a word, where that may be the start of the same token."""
    lead = text[start - 44 if start > 44 else 0 : start]
    if lead.endswith(_JOINS):
        return lead
    # A prefix may be cut off from a body in base64.
    return lead if UNDERSCORE in lead or DASH in lead else b""


def _may_start_word(prefix: bytes, text: bytes) -> bool:
    return any(not before[-1:].isalnum() or b"%" in before[-3:] for before in text.split(prefix)[:-1])


def _is_phrase(body: bytes) -> bool:
    """Is it a name such as `sk-proj-button-primary-large`, which only starts like a token?"""
    parts = body[:100].replace(b"_", b"-").split(b"-")
    return len(parts) > 2 and all(part.isalpha() and part.islower() and len(part) < 15 for part in parts)
