"""Find the secrets that a known format gives away: tokens, private keys, URLs, headers and commands."""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from pointgit.model.secrets import values
from pointgit.model.secrets.text import ALNUM, EDGE, HEX, MARK, SMALL, Find, Signs, Span, compiled, is_uuid
from pointgit.model.secrets.values import is_generated, is_noise, is_password, is_unmistakable, words

# A row is a regex for a token's body, then each kind that has it, with its prefixes. In a regex, @ is a
# letter or digit, # a hex digit and $ the end of a word. A token has 20 of `[\w-]` in a row.
_TABLE = rb"""
    @{32,}  cloudflare-token cfut_ cfat_ cfk_, netlify-token nfp_ nfc_ nfo_ nfu_ nfb_, linear-key lin_api_
    @{32,}  notion-token ntn_, openai-key sk-, huggingface-token hf_ api_org_, groq-key gsk_, xai-key xai-
    @{32,}  perplexity-key pplx-, replicate-token r8_, cerebras-key csk-, tavily-key tvly- tvly-dev-
    @{32,}  apify-token apify_api_, npm-token npm_, neon-key napi_, posthog-key phx_, token FLWSECK- rootly_
    @{32,}  token FLWSECK_TEST- mlsn. dvc_server_ zpka_ s-s4t2ud- s-s4t2af- CLOJARS_ persona_production_
    @{26,}  render-key rnd_, postman-key PMAT-
    @{20,}  github-token ghp_ gho_ ghu_ ghs_ ghr_ github_pat_
    @{16,}  stripe-key sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_, token sm_aat_ sm_pat_ sm_sat_
    #{32}  digitalocean-token dop_v1_ doo_v1_ dor_v1_, pulumi-token pul-, sonar-token sqp_ squ_ sqa_
    #{32}  openrouter-key sk-or-v1-, langsmith-key lsv2_pt_ lsv2_sk_, jina-key jina_, e2b-key e2b_
    #{32}  rubygems-key rubygems_, brevo-key xkeysib-, databricks-token dapi
    #{32}  shopify-token shpat_ shpca_ shppa_ shpss_, token packagist_ort_ packagist_out_ packagist_acs_
    #{24}-#{34}  postman-key PMAK-, token v1.0-
    #{8}-[a-f0-9-]{27}  langfuse-key sk-lf-, token xaat- xapt- access-production-
    [\w-]{36,}  google-key AQ.Ab, vercel-token vcp_ vck_ vci_ vca_ vcr_, heroku-key HRKU-, figma-token figd_
    [\w-]{36,}  openshift-token sha256~, circleci-token CCIPAT_ CCIPRJ_, pinecone-key pcsk_, nvidia-key nvapi-
    [\w-]{36,}  buildkite-token bkua_ bkaa_ bkaj_ bkar_ bkct_ bkpt_ bkpat_ bkps_, together-key tgp_v1_
    [\w-]{36,}  wandb-key wandb_v1_, pypi-token pypi-AgE, contentful-token CFPAT-, token cnvca eyJtaXJv
    [\w-]{36,}  paddle-key pdl_live_apikey_ pdl_sdbx_apikey_
    [\w-]{22,}  google-key GOCSPX-, vault-token hvs. hvb. hvr., anthropic-key sk-ant-, slack-token xwfp-
    [\w-]{22,}  openai-key sk-proj- sk-svcacct- sk-admin-, docker-token dckr_pat_ dckr_oat_
    [\w-]{22,}  square-token sq0atp- sq0csp-, supabase-key sbp_ sb_secret_, newrelic-key NRAK- NRII-
    [\w%+/-]{32,}=*  fly-token fo1_ fm1a_ fm1r_ fm2_, 1password-token ops_eyJ, bitbucket-token BBDC-
    [\w%+/-]{32,}=*  docker-token SWMTKN-1- SWMKEY-1-, slack-token xoxd-, grafana-token glsa_ glc_ eyJrIjoi
    [\w+/=-]{60,}  aws-key ABSKQmVk bedrock-api-key- IQoJb3JpZ2lu FwoGZXIvYXdz, atlassian-token ATATT ATCTT
    [\w+/=-]{60,}  sentry-token sntrys_ sntryu_, token apk_
    [\w.=-]{29,}[\w=-]  google-token ya29., planetscale-token pscale_pw_ pscale_tkn_ pscale_oauth_
    [\w.=-]{29,}[\w=-]  mapbox-token sk.eyJ, dynatrace-token dt0c01., token api_live. api_live_us.
    [\w-]{20,}(?:\.\w{2,10}){0,2}  gitlab-token glpat- gldt- glrt- glrtr- glwt- glptt- glcbt- gloas- glft-
    [\w-]{20,}(?:\.\w{2,10}){0,2}  gitlab-token glffct- glimt- glsoat- glagent- GR1348941
    (?:[\w-]{1,35}\.)?@{40,}  doppler-token dp.pt. dp.st. dp.sa. dp.ct. dp.said. dp.scim. dp.audit.
    (?=[A-Za-z]{0,19}\d|[a-z]{0,9}[A-Z]{2})@{20,}  fireworks-key fw_, token p8e- rpa_ unkey_ ucat_ vtwn_ lip_
    @{20,}(?::#{64})?  token CCDB1_ AIK_CI_ AstraCS:
    @{32}$  bitbucket-token ATBB, crates-token cio
    @{43}$  notion-token secret_, nuget-key oy2
    @{54,70}$  artifactory-token AKCp cmVmdGtu, token EZAK EZTK
    [\w-]{35}$  google-key AIza
    [A-Z0-9]{16}$  aws-key AKIA ASIA ABIA ACCA
    @{16,21}$  alibaba-key LTAI
    [\w-]{80,}(?![\w+/=-])  google-token 1//0, dropbox-token sl. sl.u.
    [a-z]{3,8}-@{8,20}-@{20,}  tailscale-key tskey-
    [A-Z0-9]{6}-[A-Z0-9-]{11,12}(?:-[A-Z0-9]{5}){3}  1password-token A3-
    \d{1,12}_eyJ[\w.-]{30,}[\w-]  github-token ghs_
    #{48}  elevenlabs-key sk_
    (?<![A-Za-z][_-]key-)(?<![A-Za-z]key-)#{32}(?![\w.])  mailgun-key key-, firecrawl-key fc-
    (?:[abcdeoprs](?:\.xox[bp])?)?-\d[A-Za-z0-9-]{16,}  slack-token xox xapp
    @{22,24}\.[\w-]{6}\.[\w-]{27,}  discord-token MT Mj Mz ND NT Nj Nz OD OT
    [\w-]{20,24}\.[\w-]{39,}  sendgrid-key SG.
    [a-fA-F0-9]{32}$  twilio-key SK
    @{8}_(?=[A-Za-z]{0,23}\d)@{24}(?!\w)  resend-key re_
    [A-Za-z0-9+/]{24,}=*  stripe-key whsec_
    (?![\w-]{0,56}AAAA)[\w-]{60}(?![\w+/=-])  square-token EAAA
    [\w-]{19,}  aiven-password AVNS_
    @{14}\.#{64}  airtable-token pat
    \d-[a-f0-9-]{36}  hubspot-token pat-na pat-eu
    [\w.]{60,}=*  salesforce-token 5Aep
    (?:\w{5,16}_)?[a-fA-F0-9]{40}  token sgp_
    (?!@{0,96}AAAA)@{100,400}(?![\w+/=-])  token EAAC EAAM
    (?=[\w-]{0,30}[a-z]\d)[\w-]{28,38}(?![\w+/=-])  token AQVN BSA
    [\w-]{22}\.#{24}\.@{20}  token pat. sat.
    [A-Z0-9]{58}  private-key AGE-SECRET-KEY-1
    [\w=-]{12,400}\.(?:eyJ|\.[\w-]{8}|[\w-]{40})[\w=-]*(?:\.[\w=-]{8,}){0,3}  jwt eyJ
"""
TOKENS = [
    (kind.decode(), prefixes, body)
    for body, kinds in (row.split(None, 1) for row in _TABLE.strip().splitlines())
    for kind, *prefixes in map(bytes.split, kinds.split(b","))
]
_STARTS = {prefix[:2] for _, prefixes, _ in TOKENS for prefix in prefixes}

# Kind, a fixed part that need not start a long word, and what comes before and after it.
_INFIXED_TOKENS: list[tuple[str, bytes, bytes, bytes]] = [
    ("telegram-token", b":AA", rb"\d{8}", rb"[\w-]{32,}"),
    ("terraform-token", b".atlasv1.", rb"\w{14}", rb"[\w=-]{60,}"),
    ("azure-key", b"JQQJ99", rb"[A-Za-z0-9]{52}", rb"[A-Za-z0-9]{18,}"),
    ("token", b"::server:", rb"K10[a-f0-9]{64}", rb"[\w-]{20,}"),  # k3s
    ("salesforce-token", b"00D", rb"", rb"\w{12,15}(?:\\?!|%21)[\w.-]{60,}"),
    ("mailchimp-key", b"-us", rb"[a-f0-9]{32}", rb"\d{1,2}\b(?![.-]\w)"),
]
# What may stand between the first part of a token and its long word.
_JOINS, _LEAD_ENDS = (b".", b":", b"1//", b"%", b"~"), b".:/%~+"

_SECRET_PARTS = set(b"api apikey key oat oauth pat pw sec secret sk tkn tok token".split())
_STAGES = set(b"live prod production sandbox test".split())

_KEY_MARKER = rb"-----? ?(BEGIN|END) [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-----?"
_MAX_KEY = 16_000
# Between two lines of a key: line numbers, diff signs, quotes, or the comma of a JSON array.
_BREAK = rb"(?:[\n\v]\v?|\xff ?, ?\xff)"
_PRIVATE_MEMBER = rb"""[\s"'\xff](?:[dkpq]|d[pq]|qi)["'\xff]?: ?["'\xff]([\w-]{20,})"""
_CUT_LINE = _BREAK + rb"[^A-Za-z\n\v\xff]{0,20}[A-Za-z0-9+/=]{16,}"

_WORD = rb"""(?:["\xff]([^"\n\xff]{1,200})["\xff]|'([^'\n\xff]{1,200})'|([^\s"'`;|\xff]{1,200}))"""
_BEARER = rb"([\w.~+/:|-]{8,}=*)"
_SCHEME = (
    rb"""(?i:orization["'\]\xff]{0,2} {0,9}(?:=>|[:=,]| (?=["'])) {0,9}[bf]?["'`\xff]?"""
    rb"(?:basic|bearer|token|bot|api-?key) )"
)
_TELLING_URL = rb"""[^\s"<>@?\xff]{0,1000}[@?]|.{0,99}hook|.{0,60}/v[23]/"""
_PARAMETER = rb"""(?:[^\s"'<>:\xff]|:(?!//)){0,1000}?[?&;-](?:%s)=([\w%%+/-]{26,}=*)"""
_HOOK = rb"(?![a-z.]{0,7}discord)(?:[\w.-]{0,64}hooks?\.[\w.-]{1,80}/\w{1,20}|[\w./-]{1,80}?/(?:web)?hooks?)/"
_HOOK_PATH = rb"((?:[\w@-]{1,80}/){0,4}?(?![\da-f]{40}\b)[^\W_]{20,}[\w/-]*)"  # 40 digits are a commit
_COOKIES = rb"""["'\xff]?: ?["'\xff]?([^\n\r\v"'\xff]{20,})"""
# The colon in a mark does not end the user's name.
_URL_USER = rb"""(?:%s|(?!\[REDACTED:)[^\s/:"'<>\xff]{0,128})""" % MARK
_IN_COMMAND = rb"(?:[^\n\v|;\xff]|(?<=\\)[\n\v]|(?<= )\v)"  # nested JSON hides the backslash
_QUOTED = rb"""["']([^"'\n\xff]{0,99}[\d!#*@^-][^"'\n\xff]{0,99})["']"""
_AFTER_USER = rb"""\w{0,12} ?=? ?\([^()\n\xff]{0,120}?["'][^\s"'\xff]{1,80}["'], ?""" + _QUOTED
_PIPED = (
    rb"""(?:-n |["']%s["'] )?["']?(?:[\w-]+:(?=.{1,99}chpasswd))?([^\s"'`|\xff]{1,200})["']? ?\|"""
    rb"(?=[^|\n\v\xff]{0,200}?(?:sudo -S|passw|secret|token|login))"
)
_SET = rb"(?:s? (?:set|create|put|generic)\b|-value)%s{0,200}?--(?:value |body |from-literal=[\w.-]+=)"
_SECURE = rb"(?:\t| --value | (?:-String )?(?=.{1,200} -AsPlain))"
_SQL = rb"""(?:WORD '|word '(?=\S{1,200}'[;"]))([^\s'\xff]{1,200})'"""
_NODE = rb"[\w.-]{1,40}\.(?:alchemy|infura)[\w./]{4,9}v\d/([\w-]{20,})"
_PAIR = rb"\w{0,9}(?::| is| are| with| as|) [\w.@-]{1,80}(?: / |:)([^\s`'\"\xff]{5,99}[^\s`'\".,)\xff])"

# The programs that take a password after each short option. With -p, so does any that is given a user.
_PROGRAMS = {
    b"p": rb"mysql|mariadb|sshpass| login |7z|rar |-[uU]\W+[a-zA-Z]",
    b"P": rb"zip |-[uU]\W+[a-zA-Z]",
    b"a": rb"(?:redis|valkey)-cli",
    b"w": rb"ldap|security add-",
    b"k": rb"openssl enc",
    b"b": rb"curl |secret set",
}
_OPTION = (
    rb"""-(?<=[ "'\xff]-)(?:([pPawkb])(?: |["'\xff], ?)?(?!\W?[\d:]+[\s/"'\xff])"""
    rb"""|(?:[a-zA-Z]{0,4}[uU]|-user|-proxy-user)[ =]?["']?(?=\S{1,200}[:%]))"""
)
_COMMAND_END = rb"\n(?<!\\\n)|\v(?<! \v)|\||;|\xff:|&&"
_LOGIN = rb"""([^\s:%"'\xff]{0,200})[:%]([^\s"'`\xff]{0,200})(?![^\s"'`\xff])"""
_ONLY_LOGIN = rb"\xff(?!sha\d)[a-z][\w.@-]{1,80}:(\w{20,200})\xff"  # as base64 holds it
# `user:password@host` with no scheme, as Go's drivers, Oracle and proxies have it.
_HOST = rb"@(?<=[^\s/]@)(?!sha\d|v?\d+\.\d+(?:\.\d+)?(?![.\d]))"  # but no package's digest or version
_HOST += rb"(?=tcp\(|unix\(|local|[A-Z]{2}\w+\s|[\w.-]{0,99}(?::\d\d|/)|[\w-]+\.[\w.-]{1,99}\.\w)"
_USER = rb"""(?<![^\s"'`=:(\xff])(?!mailto|npm|sips?:)[A-Za-z][\w.-]{0,63}([:/])([^\s"'`:/\xff]{4,128})\Z"""


# Kind, signs, what must be near the sign, the regex that follows it, and the judge of its groups' span.
_CONTEXTS: list[tuple[str, bytes, bytes, bytes, Callable[[bytes], bool]]] = [
    # URLs: user:password@host, the same with a slash in the password, and a token as the user
    ("url-password", b"://", b"@", _URL_USER + rb""":([^\s/"<>\xff]{1,1000})@""", is_password),
    ("url-password", b"://", b"@", rb"[\w.-]{0,128}:(?!\d{1,5}/)([!#$*-;=A-z]{8,128})@[\w-]", is_password),
    ("url-password", b"://", b"@", rb"(?<!ssh://)([\w-]{20,128})(?::[\w-]{0,128})?@", is_generated),
    ("url-signature", b"://", b"sig", _PARAMETER % b"sig|[sS]ignature", is_generated),
    ("url-signature", b"amz-signature", b"=", rb"=(\w{64})", is_generated),  # RDS prints no scheme
    ("url-key", b"://", b"?", _PARAMETER % b"(?<!-)(?:key|code|appid)", is_generated),
    ("url-key", b"://", b"/v", _NODE, is_generated),
    ("slack-webhook", b"://", b"hooks.", rb"hooks\.slack\.com/[a-z]{8,9}/([\w/]{30,})", is_generated),
    ("discord-webhook", b"://", b"hooks/", rb"[a-z.]{11,22}/api/webhooks/\d+/([\w-]{40,})", is_generated),
    ("webhook", b"://", b"hook", _HOOK + _HOOK_PATH, lambda path: is_generated(path.replace(b"@", b""))),
    # Headers
    ("authorization", b"auth", b"orization", _SCHEME + _BEARER, is_password),
    ("authorization", b"bearer", b"", b" " + _BEARER, is_generated),
    ("authorization", b"basic", b"", rb" ([\w+/]{16,}=*)", lambda value: b":" in values.decoded_text(value)),
    ("secret", b"x-honeycomb-team", b"", rb"""["'\xff]?[=:] ?["'\xff]?(\w+)""", is_generated),
    ("cookie", b"cookie", b"=", _COOKIES, lambda cookies: _holds_session(cookies)),
    # Commands that are given a secret
    ("password", b"echo printf", b"|", b" " + _PIPED, is_password),
    ("secret", b"secret", b" --", _SET % _IN_COMMAND + _WORD, is_unmistakable),
    ("secret", b"securestring", b"", _SECURE + _WORD, is_unmistakable),
    ("password", b"pass", b"tpasswd -", rb"wd -\w{0,3}b\w{0,3} (?:\S{1,200} ){1,2}" + _WORD, is_unmistakable),
    ("secret", b"login", b"=", rb"=(\w{32,})", is_generated),  # a token in the place of the user
    ("secret", b"::add-mask::", b"", _WORD, is_password),
    # What follows a user's name: in a call, a sentence, .pgpass, .netrc and SQL
    ("password", b"auth login credential connect mysqli", b"(", _AFTER_USER, is_unmistakable),
    ("password", b"login credential creds", b" ", _PAIR, is_unmistakable),
    ("password", b":5432:", b"", rb"[\w*-]{1,63}:[\w*.-]{1,63}:" + _WORD, is_unmistakable),
    ("password", b"login", b" password ", rb"(?<= .{5}) \S{1,200} password " + _WORD, is_password),
    ("password", b"identified", b" by '", rb" (?i:by) '([^'\n\xff]{1,200})'", is_password),
    ("password", b"pass", b"word '", _SQL, is_password),
    ("password", b"pass", b"#password", rb"""word["'](?:, ?|\)\.fill\()""" + _QUOTED, is_unmistakable),
    ("secret", b"jwt.", b"(", rb"\w{4,6}\([^\n\xff]{1,200}?, ?" + _QUOTED, is_unmistakable),
    # Tokens that need not hold a long word
    ("azure-key", b"q~", b"", rb"(?<=([\w.~-]{3}\dQ~))[\w.~-]{31,34}(?![\w~-])()", is_generated),
    ("neon-password", b"npg_", b"", rb"(?<=(npg_))(?<![^\W_]npg_)(?![a-z]+\b)([^\W_]{12,})\b", is_password),
]
CONTEXT_SIGNS = b" ".join(row[1] for row in _CONTEXTS).split()


def find_tokens(text: bytes, long_words: Iterable[Span]) -> Iterator[Find]:
    found = list(_candidates(text, long_words))
    joined, candidates = b" ".join(word for _, word in found), b" ".join({word for _, word in found})
    offsets = [0, *accumulate(len(word) + 1 for _, word in found)]
    for kind, prefixes, body in TOKENS if candidates else ():
        for prefix in filter(candidates.__contains__, prefixes):
            at = done = -1
            while (at := joined.find(prefix, at + 1)) >= 0:
                start = found[index := bisect(offsets, at) - 1][0] + at - offsets[index]
                # A short or plain prefix also occurs inside words and base64. It may follow %20.
                is_inside = text[start - 1] in ALNUM and b"%" not in text[max(0, start - 3) : start]
                if start < done or (is_inside and (len(prefix) < 4 or prefix.isalnum())):
                    continue
                if match := _body(body).match(text, start + len(prefix)):
                    done = match.end()
                    if not values.is_stand_in(prefix + match[0]) and not _is_phrase(match[0]):
                        yield start, done, kind
    for kind, infix, before, after in _INFIXED_TOKENS:
        if infix in (text if infix.isalnum() else candidates):
            fixed = re.escape(infix)
            for match in re.finditer(b"%s(?<=(%s)%s)%s" % (fixed, before, fixed, after), text):
                if not values.is_stand_in(text[match.start(1) : match.end()]):
                    yield match.start(1), match.end(), kind


def _body(row: bytes) -> re.Pattern[bytes]:
    row = row.replace(b"@", b"[A-Za-z0-9]").replace(b"#", b"[a-f0-9]")
    return compiled(row.replace(b"$", b"(?![A-Za-z0-9+/])") + rb"[\w-]*")


def _candidates(text: bytes, long_words: Iterable[Span]) -> Iterator[tuple[int, bytes]]:
    """Yield the text in which a prefix can be, which spares hashes and the inside of base64 a search."""
    for start, end in long_words:
        word = text[start:end]
        lead = text[max(0, start - 44) : start] if text[start - 1] in _LEAD_ENDS else b""
        # A prefix may also be cut off from a body in base64.
        if lead and not (lead.endswith(_JOINS) or b"_" in lead or b"-" in lead):
            lead = b""
        if not (is_plain := word.isalnum()) or lead or word[:2] in _STARTS:
            yield start - len(lead), lead + (word[:12] if is_plain else word)


def _is_phrase(body: bytes) -> bool:
    """Recognise a name such as `sk-proj-button-primary-large`, which only starts like a token."""
    parts = body[:100].replace(b"_", b"-").split(b"-")
    return len(parts) > 2 and all(part.isalpha() and part.islower() and len(part) < 15 for part in parts)


def unlisted_token(text: bytes, start: int, end: int) -> Span | None:
    """Find an unknown provider's token in a word: a short prefix and a long random body."""
    if text.endswith(b".", 0, start):
        lead = text[max(0, start - 8) : start - 1]
        if (before := lead.rstrip(SMALL)) != lead and before[-1:] not in ALNUM + b"./_-":
            start -= len(lead) - len(before) + 1
    prefix, body = split_prefix(text[start:end])
    if not prefix or end - start > 400 or not values.OTHER_THINGS.isdisjoint(words(b" ".join(prefix))):
        return None
    if _says_secret(prefix):
        is_token = _is_secret_body(prefix, body, text[end - len(body) - 1 : end - len(body)])
    else:
        # A string that holds nothing else and has no name may be the id of a Session in a manifest.
        is_whole = text.endswith(EDGE, 0, start) and b":" not in text[max(0, start - 3) : start]
        is_token = _outgrows_ids(prefix, body) and not (is_whole and text.startswith(EDGE, end))
    if not is_token or is_used_as_id(text, start, end):
        return None
    rest = compiled(rb"(?:[+/][\w+/-]{0,300})?=*").match(text, end)
    is_base64 = rest and (b"+" in rest[0] or rest[0].endswith(b"=") or values.is_random(rest[0], 8))
    return start, rest.end() if rest and is_base64 else end


def split_prefix(word: bytes) -> tuple[list[bytes], bytes]:
    """Split a word into up to four short parts, in small letters, and the body that follows them."""
    prefix: list[bytes] = []
    for part in word.replace(b"-", b"_").replace(b".", b"_").split(b"_", 4)[:-1]:
        is_word = part[:1].isalpha() and (part[1:].lower() == part[1:] or part.isupper())
        if not is_word or len(part) > 12 or len(word) - len(part) <= 20 or is_uuid(word):
            break
        prefix.append(part.lower())
        word = word[len(part) + 1 :]
    return prefix, word


def _says_secret(prefix: list[bytes]) -> bool:
    parts = words(b" ".join(prefix))
    ends_as_secret_key = prefix[0].endswith(b"sk") and prefix[0][-3:-2] not in b"aeiou"  # gsk, but not disk
    has_stage = len(prefix) > 1 and prefix[-1] in _STAGES
    is_telling = ends_as_secret_key or has_stage or not _SECRET_PARTS.isdisjoint(parts)
    return is_telling and values.HARMLESS.isdisjoint(parts)


def _is_secret_body(prefix: list[bytes], body: bytes, joint: bytes) -> bool:
    if is_uuid(body):  # more often the name of a job or a file, as in `key-<UUID>`
        return prefix[0].endswith(b"sk")
    # Images and test databases have names such as `api-<commit>` and `shop_test_<UUID in hex>`.
    only_hints = (_SECRET_PARTS - {b"api"}).isdisjoint(prefix) and not prefix[0].endswith(b"sk")
    is_build = prefix[-1] == b"test" if len(body) == 32 else len(body) in (40, 64) and joint == b"-"
    if only_hints and is_build and not body.strip(HEX):
        return False
    return len(body) >= 32 and is_generated(body) if values.is_hex(body) else is_noise(body)


def _outgrows_ids(prefix: list[bytes], body: bytes) -> bool:
    """Tell whether the body is longer than an id, and no hash."""
    if len(prefix) > 3 or len(prefix[0]) < 2 or not values.HARMLESS.isdisjoint(prefix) or values.is_hex(body):
        return False
    # A few letters and a dash begin some strings of URL-safe base64 by chance.
    is_word = len(prefix[0]) > 2 and prefix[0].isalpha()
    shortest = 32 if body.lower() != body != body.upper() else 40  # ids have up to about 30
    return (is_word or len(prefix) > 1 or body.isalnum()) and len(body) >= shortest and is_noise(body)


def is_used_as_id(text: bytes, start: int, end: int) -> bool:
    """Recognise a part of a path or a file name, a word cut short, and the value of `user_id`."""
    before, after = text[max(0, start - 40) : start], text[end : end + 2]
    if before.endswith((b"/", b"+", b"#", b"@")) and before[-2:-1].isalnum():
        return not before.endswith((b"/token/", b"/secret/"))
    if after == b".." or (after[:1] == b"." and after[1:].isalpha()) or before.endswith(b" h1:"):  # go.sum
        return True
    name = before.rstrip(b" \"'\xff")
    return name.endswith((b":", b"=")) and not values.OTHER_THINGS.isdisjoint(words(name)[-1:])


def find_web_keys(text: bytes, signs: Signs) -> Iterator[Find]:
    """Find the private members of a JSON Web Key, which stand on either side of its `kty`."""
    done = 0
    for end in signs.ends[b"kty"]:
        if end > done:
            start = max(done, text.rfind(b"{", done, end))
            done = text.find(b"}", end) + 1 or len(text)
            for member in compiled(_PRIVATE_MEMBER).finditer(text, start, done):
                if is_generated(member[1]):
                    yield *member.span(1), "private-key"


def find_key_blocks(text: bytes) -> Iterator[Find]:
    """Find whole keys, and keys of which `head` or `tail` left only one end."""
    markers, done = compiled(_KEY_MARKER), 0
    marker = markers.search(text)
    while marker:
        following = markers.search(text, marker.end())
        if marker[1] == b"BEGIN":
            stop = following.start() if following else len(text)
            if length := _key_length(text[marker.end() : min(stop, marker.end() + _MAX_KEY)]):
                done = marker.end() + length
                if following and following[1] == b"END" and _key_goes_on(text[done:stop]):
                    done = following.end()
                yield marker.start(), done, "private-key"
        elif length := _key_length(text[max(done, marker.start() - _MAX_KEY) : marker.start()][::-1]):
            yield marker.start() - length, marker.end(), "private-key"
        done = max(done, marker.end())
        marker = following


def _key_length(text: bytes) -> int:
    """Measure how far the lines of a key reach from the start of `text`."""
    end = 0
    for line in re.finditer(rb"[A-Za-z0-9+/=]{40,}", text):
        gap = text[end : line.start()]
        if not _key_goes_on(gap, lines=2 if end else 6):
            break
        if values.is_random(line[0]) or b"AAAA" in line[0]:
            end = line.end()
    last = end and compiled(_CUT_LINE).match(text, end)
    return last.end() if last else end


def _key_goes_on(gap: bytes, lines: int = 6) -> bool:
    pieces = re.split(_BREAK, gap[: 200 * lines])
    return len(gap) <= 200 * lines and len(pieces) <= lines and not any(EDGE in piece for piece in pieces)


def _holds_session(cookies: bytes) -> bool:
    return any(is_generated(cookie.partition(b"=")[2]) for cookie in cookies.split(b";", 100))


def find_in_context(text: bytes, signs: Signs) -> Iterator[Find]:
    urls = [end for end in signs.ends[b"://"] if compiled(_TELLING_URL).match(text, end)]
    for kind, its_signs, needs, pattern, is_secret in _CONTEXTS:
        for sign in its_signs.split():
            done = 0
            for end in urls if sign == b"://" else signs.ends[sign]:
                reach = 1000 if sign == b"://" else 220
                may_match = end >= done and signs.has(needs, end - len(sign) - 1, end + reach)
                if may_match and (match := compiled(pattern).match(text, end)):
                    done, (start, end) = match.end(), _value_span(match)
                    if is_secret(text[start:end]):
                        yield start, end, kind
    yield from _find_in_options(text)
    if len(text) < 300 and (login := compiled(_ONLY_LOGIN).fullmatch(text)) and is_noise(login[1]):
        yield *login.span(1), "password"
    for host in compiled(_HOST).finditer(text) if b"@" in text else ():
        if login := compiled(_USER).search(text, max(0, host.start() - 100), host.start()):
            is_sure = text.startswith((b"tcp(", b"unix("), host.end())
            if (is_password if is_sure else is_unmistakable)(login[2]):
                yield *login.span(2), "url-password"


def _value_span(match: re.Match[bytes]) -> Span:
    spans = [span for span in map(match.span, range(1, match.re.groups + 1)) if span[0] >= 0]
    return spans[0][0], spans[-1][1]


def _find_in_options(text: bytes) -> Iterator[Find]:
    """Find the passwords after short options, and in `-u user:password`."""
    for option in compiled(_OPTION).finditer(text):
        command = compiled(_COMMAND_END).split(text[max(0, option.start() - 400) : option.start()])[-1]
        program = compiled(_PROGRAMS.get(option[1], b"curl ")).search(command)
        if not (match := compiled(_WORD if option[1] else _LOGIN).match(text, option.end())):
            continue
        start, end = _value_span(match) if option[1] else match.span(2)
        if start == end and is_generated(match[1]):  # a key in the place of the user
            yield *match.span(1), "secret"
        elif option[1] == b"b" and b"curl " in command:
            yield from [(start, end, "cookie")] if _holds_session(text[start:end]) else []
        elif program or not option[1]:
            # `mysql -p shop` asks for the password, and opens the database shop.
            doubtful = (b"-", b"m") if option[0].endswith(b" ") else b"-"
            is_sure = program and not program[0].startswith(doubtful)
            if (is_password if is_sure else is_unmistakable)(text[start:end]):
                yield start, end, "password"
