"""Find the secrets that their place gives away: in URLs, connection strings, headers and commands."""

import re
from collections.abc import Callable, Iterator

from pointgit.model.secrets.text import MARK, Find, Signs, Span, compiled
from pointgit.model.secrets.values import decoded_text, is_generated, is_noise, is_password, is_unmistakable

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
_HOST = rb"@(?<=[^\s/]@)(?=tcp\(|unix\(|local|[A-Z]{2}\w+\s|[\w.-]{0,99}(?::\d\d|/)|[\w-]+\.[\w.-]{1,99}\.\w)"
_USER = rb"""(?<![^\s"'`=:(\xff])(?!mailto|npm|sips?:)[A-Za-z][\w.-]{0,63}([:/])([^\s"'`:/\xff]{4,128})\Z"""


def _holds_session(cookies: bytes) -> bool:
    return any(is_generated(cookie.partition(b"=")[2]) for cookie in cookies.split(b";", 100))


# Kind, signs, what must be near the sign, the regex that follows it, and the judge of its groups' span.
_CONTEXTS: list[tuple[str, bytes, bytes, bytes, Callable[[bytes], bool]]] = [
    # URLs: user:password@host, the same with a slash in the password, and a token as the user
    ("url-password", b"://", b"@", _URL_USER + rb""":([^\s/"<>\xff]{1,1000})@""", is_password),
    ("url-password", b"://", b"@", rb"[\w.-]{0,128}:(?!\d{1,5}/)([!#$*-;=A-z]{8,128})@[\w-]", is_password),
    ("url-password", b"://", b"@", rb"([\w-]{20,128})(?::[\w-]{0,128})?@", is_generated),
    ("url-signature", b"://", b"sig", _PARAMETER % b"sig|[sS]ignature", is_generated),
    ("url-key", b"://", b"?", _PARAMETER % b"(?<!-)(?:key|code|appid)", is_generated),
    ("url-key", b"://", b"/v", _NODE, is_generated),
    ("slack-webhook", b"://", b"hooks.", rb"hooks\.slack\.com/[a-z]{8,9}/([\w/]{30,})", is_generated),
    ("discord-webhook", b"://", b"hooks/", rb"[a-z.]{11,22}/api/webhooks/\d+/([\w-]{40,})", is_generated),
    ("webhook", b"://", b"hook", _HOOK + _HOOK_PATH, lambda path: is_generated(path.replace(b"@", b""))),
    # Headers
    ("authorization", b"auth", b"orization", _SCHEME + _BEARER, is_password),
    ("authorization", b"bearer", b"", b" " + _BEARER, is_generated),
    ("authorization", b"basic", b"", rb" ([\w+/]{16,}=*)", lambda value: b":" in decoded_text(value)),
    ("secret", b"x-honeycomb-team", b"", rb"""["'\xff]?[=:] ?["'\xff]?(\w+)""", is_generated),
    ("cookie", b"cookie", b"=", _COOKIES, _holds_session),
    # Commands that are given a secret
    ("password", b"echo printf", b"|", b" " + _PIPED, is_password),
    ("secret", b"secret", b" --", _SET % _IN_COMMAND + _WORD, is_unmistakable),
    ("secret", b"securestring", b"", _SECURE + _WORD, is_unmistakable),
    ("password", b"pass", b"tpasswd -", rb"wd -\w{0,3}b\w{0,3} (?:\S{1,200} ){1,2}" + _WORD, is_unmistakable),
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
SIGNS = b" ".join(row[1] for row in _CONTEXTS).split()


def find_in_context(text: bytes, signs: Signs) -> Iterator[Find]:
    urls = [end for end in signs.ends[b"://"] if compiled(_TELLING_URL).match(text, end)]
    for kind, its_signs, needs, pattern, is_secret in _CONTEXTS:
        for sign in its_signs.split():
            done = 0
            for end in urls if sign == b"://" else signs.ends[sign]:
                may_match = end >= done and signs.has(needs, end - len(sign) - 1, end + 1000)
                if may_match and (match := compiled(pattern).match(text, end)):
                    done, (start, end) = match.end(), _value_span(match)
                    if is_secret(text[start:end]):
                        yield start, end, kind
    yield from _find_in_options(text)
    if (login := compiled(_ONLY_LOGIN).fullmatch(text)) and is_noise(login[1]):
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
