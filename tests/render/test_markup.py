from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointgit.render import article
from pointgit.render.article import Prose

TAGS = """p br a em strong s code pre ul ol li hr blockquote span h1 h2 h3 h4 h5 h6
table thead tbody tr th td"""
PIECES = [
    *(
        "<script>",
        "</script>",
        "<!--",
        "<img src=x onerror=alert(1)>",
        "<style>",
        '"',
        "'",
        "\n",
        "\n\n",
        " ",
    ),
    *("[a](", "![a](", ")", "[a]: ", "[a]", "<", ">", "```", "`", "*", "__", "|a|\n|-:|\n", "# ", "- ", "\\"),
    *(
        "javascript:alert(1)",
        "JaVa&#115;cript:x",
        "data:image/png;base64,AA",
        "//example.invalid",
        "file:///x",
    ),
    *("https://example.invalid/", '" onclick="x', "&#x202e;", "\u202e", "\ud800", "\0", "\x1b[31m"),
]


class Inspector(HTMLParser):
    def handle_starttag(self, tag, attributes):
        assert tag in TAGS.split()
        for name, value in attributes:
            assert name in ("class", "title", "href", "target", "rel", "start")
            assert name != "href" or value.startswith(("http://", "https://"))


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), min_size=10, max_size=10))
def test_no_message_gives_markup_that_could_run_or_load(texts):
    for html in map(Prose(), texts):
        Inspector().feed(html)
        assert not [piece for piece in ("</script", "<!--", "\u202e", "\0", "\x1b") if piece in html]
        html.encode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("**a** in __init__.py", "<strong>a</strong> in __init__.py"),
        ("[ERROR]: timeout", "[ERROR]: timeout"),
        ("1. a\n2. b", "<li>b</li>"),
        ("a\n===", "<h1>a</h1>"),
        ("|a|\n|-:|\n|1|", '<td class="right">1</td>'),
        ("[a](src/a.py)", '<a title="src/a.py">a</a>'),
        ("![chart](https://example.invalid/a.png)", "[image: chart]"),
        ("  two\n    lines <b>", '<p class="plain">  two\n    lines &lt;b&gt;</p>'),
        ("\x1b[31mred\x1b[0m", ">red<"),
    ],
)
def test_a_message_is_set_as_its_writer_meant(text, expected):
    assert expected in Prose()(text)


@pytest.mark.parametrize(
    "text",
    ["|a" * 200 + "\n" + "|-" * 200 + "\n" + "a\n" * 200, "> " * 30 + "deep " * 20, "*a* " * 13_000],
    ids=["swells", "too deep", "too long"],
)
def test_markdown_that_the_parser_would_set_badly_stays_plain(text):
    prose = Prose()
    assert len(prose(text)) < 2 * len(text)
    assert prose.left_plain == 1


def test_messages_stay_plain_once_the_room_for_markdown_is_used(monkeypatch):
    monkeypatch.setattr(article, "MAX_MARKDOWN", 4)
    prose = Prose()
    assert [prose("*a*"), prose("*b*")] == ["<p><em>a</em></p>\n", '<p class="plain">*b*</p>']
    assert prose.left_plain == 1
