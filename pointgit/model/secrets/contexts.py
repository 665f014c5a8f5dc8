"""Secrets that are known by the text around them: in URLs, headers, commands and their output."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from pointgit.model.secrets.signs import MARK, Find, Signs, compiled
from pointgit.model.secrets.values import (
    holds_session,
    is_credential,
    is_generated,
    is_password,
    is_strong,
    is_unmistakable,
)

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
_USER_ARGUMENT = rb"""\(["'][^\s"'\xff]{1,80}["'], ?(?=["'])"""
# The colon in a mark does not end the user's name.
_URL_USER = rb"""(?:%s|(?!\[REDACTED:)[^\s/:"'<>\xff]{0,128})""" % MARK
_FAR = 1000
_USER_OPTION = rb"(?:-[a-zA-Z]{0,4}[uU]|--(?:proxy-)?user)"


def _option(pattern: bytes) -> bytes:
    """An option later in the same command. Without one it skips ahead, so that no text is read often."""
    return rb"(?:%s{0,900}?(?<!\S)%s|%s{0,300})" % (_IN_COMMAND, pattern, _IN_COMMAND)


class Context:
    """A secret that is known by the text before it. Each distinct sign costs a pass over the text.

    `sign` and `needs` match in any case, `needs` at the sign or within `reach` of it. `pattern` is what
    follows the sign, with groups that span the value.
    """

    def __init__(
        self,
        kind: str,
        sign: bytes,
        needs: bytes,
        pattern: bytes,
        is_secret: Callable[[bytes], bool] = is_password,
        reach: int = 24,
    ) -> None:
        self.kind, self.sign, self.needs, self.reach = kind, sign, needs, reach
        self.pattern, self.is_secret = pattern, is_secret

    def find(self, text: bytes, signs: Signs) -> Iterator[Find]:
        done = 0
        for end in signs.ends_near(self.sign, self.needs, self.reach):
            if end >= done and (match := compiled(self.pattern).match(text, end)):
                done = match.end()
                spans = [span for span in map(match.span, range(1, match.re.groups + 1)) if span[0] >= 0]
                if spans and self.is_secret(text[spans[0][0] : spans[-1][1]]):
                    yield spans[0][0], spans[-1][1], self.kind


def _command(sign: bytes, needs: bytes, pattern: bytes) -> Context:
    return Context("password", sign, needs, pattern, reach=_FAR)


def _url(
    kind: str, needs: bytes, pattern: bytes, is_secret: Callable[[bytes], bool], reach: int = _FAR
) -> Context:
    return Context(kind, b"://", needs, pattern, is_secret, reach)


_CONTEXTS = [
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
    Context("cookie", b"cookie", b"=", _COOKIES, holds_session, _FAR),
    # Commands
    _command(b"curl", b":", b" " + _option(_USER_OPTION + _LOGIN)),
    Context("cookie", b"curl", b" -b ", b" " + _option(rb"-b " + _WORD), holds_session, _FAR),
    _command(b"mysql", b" -p", rb"[a-z]{0,6} " + _option(rb"-p(?![\d:]+\s)" + _WORD)),
    _command(b"login", b"-p", rb"(?<= login) " + _option(rb"-p ?" + _WORD)),
    _command(b"redis-cli", b"-a ", b" " + _option(rb"-a " + _WORD)),
    _command(b"securestring", b"-asplaintext", rb" (?:-String )?" + _WORD + rb" -AsPlainText"),
    Context("password", b"pass", b"hpass -p", rb"(?<=sshpass) -p ?" + _WORD),
    Context(
        "password",
        b"pass",
        b"tpasswd -",
        rb"wd -[a-zA-Z]{0,3}b[a-zA-Z]{0,3} (?:\S{1,200} ){1,2}" + _WORD,
        is_unmistakable,
    ),
    Context(
        "password",
        b"-u",
        b"%",
        rb"""(?<= -U) ["']?[\w\\/.-]{1,80}%([^\s"'\xff]{1,200})""",
        is_unmistakable,
        90,
    ),
    Context("password", b"-u", b" -p ", rb"(?<= -.) \S{1,80} -[pP] " + _WORD, is_unmistakable, 91),
    Context("secret", b"-u", b" -u ", rb"""(?<= -u) ["']?([\w-]{20,200}):["'\s\xff]""", is_generated, 1),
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
    Context("password", b"auth", b"(", rb"(?<=[aA]uth) ?=? ?" + _USER_ARGUMENT + _WORD, is_strong, 4),
    Context("password", b"auth", b"auth(", _USER_ARGUMENT + _WORD, is_unmistakable, 1),
    Context("password", b"login", b"login(", _USER_ARGUMENT + _WORD, is_unmistakable, 1),
    Context(
        "password", b"pass", b"#password", rb"""(?<=#pass)word["'](?:, ?|\)\.fill\()""" + _WORD, is_strong
    ),
    Context("password", b"pass", b"word is", rb"word is:? `?" + _SPOKEN, is_strong),
    Context(
        "password", b"pass", b"word for ", rb"word for [\w .@-]{1,40}?(?::| is) `?" + _SPOKEN, is_unmistakable
    ),
    # Tokens that need not hold a long word
    Context("azure-key", b"q~", b"", rb"(?<=([\w.~-]{3}\dQ~))[\w.~-]{31,34}(?![\w~-])()", is_generated),
    Context(
        "neon-password", b"npg_", b"", rb"(?<=(npg_))(?<![A-Za-z0-9]npg_)(?![a-z]+\b)([A-Za-z0-9]{12,})\b"
    ),
]

_ECHO = rb"""echo (?:-n )?["']?"""
_PIPED = rb"""([^\s"'`|\xff]+)["']? """
# Kind, a sign that follows the secret, and the text up to that sign.
_LEADS = [
    ("url-password", b"@tcp(", rb""":(?<=\w:)([^\s"'`:\xff]+)"""),  # Go's MySQL driver
    ("password", b"| sudo -s", _ECHO + _PIPED),
    ("password", b"--password-stdin", _ECHO + _PIPED + rb"\|[^|\n\v\xff]*"),
    ("password", b"chpasswd", _ECHO + rb"[\w-]+:" + _PIPED + rb"\| (?:sudo )?"),
]


def find_in_context(text: bytes, signs: Signs) -> Iterator[Find]:
    for context in _CONTEXTS:
        if signs.ends(context.sign):  # most are absent, and a generator takes time to make
            yield from context.find(text, signs)
    for kind, sign, pattern in _LEADS:
        done = 0
        for end in signs.ends(sign):
            match = compiled(pattern + rb"\Z").search(text, max(done, end - 300), end - len(sign))
            if match and is_password(match[1]):
                yield match.start(1), match.end(1), kind
            done = end
