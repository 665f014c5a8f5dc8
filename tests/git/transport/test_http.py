import base64
import os
import select
import subprocess
import sys
import traceback
from urllib.parse import quote

import pytest

import pointgit
from pointgit.model.errors import PointError
from servers import PASSWORD, USER, Proxy

ANSWER = f"echo username={USER}; echo 'password={PASSWORD}'"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


@pytest.fixture
def server(start):
    return start("http")


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def failure(repo, url, env=None, **options):
    with pytest.raises(PointError) as caught:
        repo.fetch(url, env, **options)
    printed = "".join(traceback.format_exception(caught.value)) + caught.value.hint
    assert not [secret for secret in ("s3cret", "wrong-word", BASIC[6:]) if secret in printed]
    return caught.value


def test_a_token_serves_as_argument_or_variable(server, ours):
    assert ours.fetch(server.plain_url, {"POINT_TOKEN": PASSWORD + "\n"}) == {}
    assert ours.fetch(server.plain_url, {"POINT_TOKEN": "stale"}, token=PASSWORD) == {}


def test_a_token_goes_to_the_first_push_urls_host_alone(server, start, ours):
    mirror = start("http")
    for url in (server.plain_url, mirror.plain_url):
        ours.git("config", "--add", "remote.origin.url", url)
    with pointgit.open(ours.path) as opened, pytest.raises(PointError, match="needs a credential"):
        opened.session().stash([{"type": "message"}])
        opened.push("origin", token=PASSWORD)
    assert server.seen("Authorization")
    assert not mirror.seen("Authorization")


def test_a_wrong_or_missing_password_shows_the_servers_words(server, ours):
    error = failure(ours, server.plain_url.replace("://", "://dev:wrong-word@"))
    assert (error.kind, "refused the credential from the URL" in error.message) == ("auth", True)
    assert "Who goes there?" in error.message and "password in the URL" in error.hint
    error = failure(ours, server.plain_url, {"POINT_TOKEN": "wrong-word"})
    assert "refused the token" in error.message and "nothing else is tried" in error.hint
    assert "needs a credential" in failure(ours, server.plain_url).message
    assert "needs" in failure(ours, server.plain_url, {"GIT_TERMINAL_PROMPT": 0}, interactive=True).message


@pytest.mark.parametrize("form", ["shell", "absolute", "path", "exec-path", "scoped"])
def test_each_form_of_helper_is_asked(form, server, ours, home):
    helper = script(
        home / "git-credential-mine",
        f'echo "$@" >> ~/asked; PATH=/usr/bin:/bin grep host >> ~/asked; {ANSWER}',
    )
    value = {"shell": f"!f() {{ {helper} $1; }}; f", "absolute": helper}.get(form, "mine")
    ours.git("config", f"credential.{server.base}.helper" if form == "scoped" else "credential.helper", value)
    path = f"{home}:{os.environ['PATH']}"
    ours.grow()
    env = {"GIT_EXEC_PATH": home} if form == "exec-path" else {"PATH": path}
    assert ours.push(server.plain_url, env) == {"master": None}
    assert (home / "asked").read_text() == "get\n{0}\nstore\n{0}\n".format(f"host=127.0.0.1:{server.port}")


def test_helpers_that_were_reset_or_are_for_other_urls_are_not_asked(server, ours):
    for key, value in [
        ("", f"!{ANSWER} #"),
        ("", ""),
        ("http://127.0.0.1:1.", f"!{ANSWER} #"),
        ("", "absent"),
    ]:
        ours.git("config", "--add", f"credential.{key}helper", value)
    assert "a credential helper was not found" in failure(ours, server.plain_url).message


def test_a_helper_hears_that_its_password_was_refused(server, ours, home):
    ours.git("config", "credential.helper", "!f() { echo $1 >> ~/asked; echo password=wrong-word; }; f")
    ours.git("config", "credential.username", USER)
    assert failure(ours, server.plain_url).kind == "auth"
    assert (home / "asked").read_text() == "get\nerase\n"


def test_a_line_break_in_the_url_never_reaches_a_helper(server, ours, home):
    ours.git("config", "credential.helper", "!cat > ~/asked #")
    assert failure(ours, server.plain_url.replace("://", "://a%0ahost=b@")).kind == "config"
    assert not (home / "asked").exists()


@pytest.mark.parametrize(
    ("helper", "file"),
    [("store", ".git-credentials"), ("store --file ~/a", "a"), ('store --file="$HOME/a b"', "a b")],
)
def test_the_store_is_read_with_no_git(helper, file, server, ours, home):
    entry = f"http://{USER}:{quote(PASSWORD, safe='')}@127.0.0.1:{server.port}"
    content = f"\ufeffhttp://dev:wrong@127.0.0.1:1\r\n\r\nhttp://:bad:\r\n{entry}".encode()
    (home / file).write_bytes(content)
    ours.git("config", "credential.helper", helper)
    assert ours.fetch(server.plain_url) == {}
    assert (home / file).read_bytes() == content


def test_netrc_is_read(server, ours, home):
    server.accepted = {("dev", "plain")}
    (home / ".netrc").write_bytes(b"machine 127.0.0.1\r\n login dev\r\n password plain")
    assert ours.fetch(server.plain_url) == {}


@pytest.mark.parametrize("setting", ["GIT_ASKPASS", "SSH_ASKPASS", "core.askPass"])
def test_askpass_is_asked(setting, server, ours, home):
    program = script(home / "ask", f"case $1 in Username*) echo {USER};; *) echo '{PASSWORD}';; esac")
    if "." in setting:
        ours.git("config", setting, program)
    assert ours.fetch(server.plain_url, {setting: program}) == {}


@pytest.mark.parametrize("interactive", [True, False])
def test_the_terminal_is_asked_only_when_interactive(interactive, server, ours):
    program = f"""if True:
        import fcntl, os, pathlib, termios
        from pointgit.git.repository import GitRepository
        from pointgit.git.transport import remotes
        from pointgit.git.transport.connection import connect
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        git = GitRepository(pathlib.Path("."), os.environ)
        remote = remotes.resolve(git, {server.plain_url!r}, "fetch")
        with connect(git, remote, interactive={interactive}) as link:
            print("listed", link.fetch("refs/", dict.values, []))
    """
    keyboard, terminal = os.openpty()
    streams = dict.fromkeys(["stdin", "stdout", "stderr"], terminal)
    with subprocess.Popen([sys.executable, "-c", program], cwd=ours.path, start_new_session=True, **streams):
        screen = b""
        steps = {"Username for": USER, "Password for": PASSWORD, "listed {}": ""}
        for awaited, typed in (steps if interactive else {"needs a credential": ""}).items():
            while awaited.encode() not in screen:
                assert select.select([keyboard], [], [], 30)[0], screen
                screen += os.read(keyboard, 4096)
            os.write(keyboard, f"{typed}\n".encode())
    os.close(keyboard)
    os.close(terminal)
    assert b"s3cret" not in screen
    assert (b"Username for" in screen) == interactive


def test_extra_headers_follow_their_urls(server, ours):
    for scope, header in [
        ("", "X-Dropped: 1"),
        ("", ""),
        (f"http://*.0.0.1:{server.port}/.", f"AUTHORIZATION: {BASIC}"),
        (f"{server.base}/theirs.", "X-Other: 1"),
    ]:
        ours.git("config", "--add", f"http.{scope}extraHeader", header)
    assert ours.fetch(server.plain_url) == {}
    assert not server.seen("X-Dropped") | server.seen("X-Other")


@pytest.mark.parametrize("source", ["url", "token", "header", "helper", "askpass", "netrc"])
def test_no_credential_follows_a_redirect_to_another_server(source, server, start, ours, home):
    target = start("http")
    server.redirect = target.base
    env = {"token": {"POINT_TOKEN": PASSWORD}, "askpass": {"GIT_ASKPASS": script(home / "ask", "echo x")}}
    if source == "header":
        ours.git("config", "http.extraHeader", f"Authorization: {BASIC}")
    if source == "helper":
        ours.git("config", "credential.helper", f"!{ANSWER} #")
    if source == "netrc":
        (home / ".netrc").write_text("default login dev password plain\n")
    error = failure(ours, server.url if source == "url" else server.plain_url, env.get(source))
    assert target.plain_url in error.hint
    assert target.requests
    assert not target.seen("Authorization")


def test_a_redirect_is_followed_with_the_new_servers_own_credential(server, start, ours):
    target = start("http")
    server.redirect = target.base
    ours.git("config", f"credential.{target.base}.helper", f"!{ANSWER} #")
    ours.grow()
    assert ours.push(server.plain_url) == {"master": None}
    server.redirect = server.base
    assert "HTTP 302" in failure(ours, server.plain_url).message


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        ((403, "text/plain", f"Enable SSO for {PASSWORD}\x1b[2J"), "auth", "Enable SSO for ***"),
        (
            (502, "text/html", "<style>p {}</style><p>Down for repairs</p>"),
            "transport",
            "\n  Down for repairs",
        ),
        (
            (200, "text/plain", "1" * 40 + "\trefs/heads/main\n"),
            "unsupported",
            "cannot use the dumb protocol",
        ),
        ((200, "text/html", "<p>Sign in</p>"), "transport", "a web page, not as a Git repository"),
        ((200, "application/x-git-upload-pack-advertisement", "hello"), "transport", "it sent 'hell'"),
    ],
)
def test_what_the_server_says_is_shown(reply, kind, words, server, ours):
    server.reply = reply
    error = failure(ours, server.url)
    assert (error.kind, error.message.endswith(words)) == (kind, True), error.message


@pytest.mark.parametrize(
    ("transport", "setting"),
    [("http", "http_proxy"), ("http", "HTTP_PROXY"), ("https", "HTTPS_PROXY"), ("https", "http.proxy")],
)
def test_proxies_and_their_exceptions_are_honoured(transport, setting, start, ours):
    server = start(transport)
    with Proxy(server) as proxy:
        url = proxy.url.replace("://", "://me:word@")
        env = {**server.env, setting: url}
        if "." in setting:
            ours.git("config", setting, url)
        for exception in [{"no_proxy": "a.test, 127.0.0.1"}, {"NO_PROXY": "127.0.0.0/8"}]:
            ours.fetch(server.url, env | exception)
        assert not proxy.heads
        ours.fetch(server.url, env | {"no_proxy": "27.0.0.1"})
        assert "Proxy-Authorization: Basic bWU6d29yZA==" in proxy.heads[0]


@pytest.mark.filterwarnings("error::urllib3.exceptions.InsecureRequestWarning")
def test_certificates_are_checked_against_the_authority_that_is_set(start, ours):
    server = start("https")
    assert "http.sslCAInfo" in failure(ours, server.url).hint
    assert failure(ours, server.url, {"GIT_SSL_CAINFO": "absent.pem"}).kind == "config"
    assert ours.fetch(server.url, {"GIT_SSL_NO_VERIFY": 1}) == {}
    assert ours.fetch(server.url, {"SSL_CERT_FILE": server.certificate}) == {}
    ours.git("config", f"http.{server.base}.sslCAInfo", server.certificate)
    ours.git("config", "http.sslCAInfo", "less-specific.pem")
    assert ours.fetch(server.url) == {}


def test_a_client_certificate_is_presented(start, ours):
    server = start("https", client_certificates=True)
    assert failure(ours, server.url, server.env).kind == "transport"
    ours.git("config", "http.sslCert", server.certificate)
    assert ours.fetch(server.url, {**server.env, "GIT_SSL_KEY": server.key}) == {}


@pytest.mark.parametrize("value", ["false", "no"])
def test_redirects_can_be_turned_off(value, server, start, ours):
    server.redirect = (second := start("http", auth=False)).base
    ours.git("config", "http.followRedirects", value)
    with pytest.raises(PointError, match="HTTP 302"):
        ours.fetch(server.url)
    assert not second.requests
