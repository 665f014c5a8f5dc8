from importlib.resources import files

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


@pytest.mark.parametrize(
    ("text", "gpt2"),
    [
        ("Rename the helper in module 731\nRenamed it in module 731.", 17),
        ("payment_order = self.account_validation(customer_subscription)", 17),
        ("documentation/implementation/repository/dependencies", 12),
        ("notification.inventory.authentication=true", 9),
        ("deprecated\tparameter\tdependencies\trepository", 12),
        ("SUBSCRIPTION_INVENTORY_NOTIFICATION=true", 14),
    ],
)
def test_a_common_word_costs_more_in_a_form_that_takes_several_tokens(text, gpt2):
    assert gpt2 <= estimate(text) <= 1.3 * gpt2


@pytest.mark.parametrize(
    ("text", "gpt2"),
    [
        ("Merchants complained that weekly payouts arrived late because of bank holidays.", 15),
        ("Doctors prescribed antibiotics and monitored kidney function throughout the weekend.", 11),
        ("I don't think it's the courier's fault, and we'll refund the parcel.", 18),
    ],
)
def test_english_on_any_subject_is_estimated_closely(text, gpt2):
    assert gpt2 <= estimate(text) <= gpt2 / 0.9


def test_each_listed_entry_is_one_token_and_other_words_are_spelt_from_them():
    rows = files("pointgit.model.recall").joinpath("common.txt").read_text("ascii").partition("\n\n")[2]
    listed = [entry for row in rows.splitlines() for entry in row.split("\t") if entry]
    assert listed == sorted(listed)
    assert set(map(estimate, listed)) == {estimate("a")}
    assert 2 * estimate("a") < estimate(" hospitalthrough") < 3 * estimate("a")


@given(st.lists(st.text("abkst AZ09.é\n")))
def test_the_estimates_of_lines_add_up(texts):
    lines = [text + "\n" for text in texts]
    assert sum(map(estimate, lines)) == estimate("".join(lines))
