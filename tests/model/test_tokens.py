import pytest
from hypothesis import given
from hypothesis import strategies as st

from pointgit.model.recall.tokens import estimate


@pytest.mark.parametrize(
    ("text", "gpt2"),
    [
        ("Keep the retries bounded, and tell me why the upload failed.", 14),
        ("    def retry(self, n=3):\n        return [f(x) for x in range(n)]\n", 35),
        ("fd3feb3c9250b7974a9b528b69636321a461b55ef55b7beafd809a9a9e925b79", 39),
        ("pjQvoP24spTZf8YQPZIImyX6XgOfUqjoqV9k1licH3hEBmVC7DgAjTMd/TsnJBYxdpTi/oYDl7d0MGN4", 62),
        ("请把重试次数限制为三次", 25),
        ("リトライの回数を制限する", 17),
        ("🧪🚀👩\u200d🔬✅", 15),
        ("Die Wiederholungsversuche müssen begrenzt bleiben.", 22),
        ("Keep the retries of the qzvrtkwmxa upload bounded, and tell me why lomifupeda failed.", 27),
    ],
)
def test_the_estimate_is_above_what_a_real_tokenizer_counts(text, gpt2):
    assert gpt2 <= estimate(text) <= 2.5 * gpt2


@given(st.lists(st.text("abkst AZ09.é\n")))
def test_the_estimates_of_lines_add_up(texts):
    lines = [text + "\n" for text in texts]
    assert sum(map(estimate, lines)) == estimate("".join(lines))
