import os

import pytest

from pointgit.operations.workers import share_out
from pointgit.system import HAS_FORK

pytestmark = pytest.mark.skipif(not HAS_FORK, reason="there are no workers without fork")


@pytest.fixture(autouse=True)
def _no_threads(monkeypatch):
    monkeypatch.setattr("threading.active_count", lambda: 1)  # a test runner may have some


def test_a_worker_that_dies_while_it_sends_leaves_its_items_to_the_caller(monkeypatch):
    def send_half(line, data):
        os.write(line.fileno(), data[: len(data) // 2])
        os._exit(1)

    def work(item, claim):
        claim(())
        if item == 2:
            monkeypatch.setattr("multiprocessing.connection.Connection._send", send_half)
        return "done"

    results = [result for _, result in share_out(range(5), work, 2)]
    assert results == ["done", "done", None, "done", None]


def test_a_failure_to_find_the_items_is_not_taken_for_a_workers():
    def items():
        yield 0
        raise ConnectionError("the disk has gone")

    with pytest.raises(ConnectionError):
        list(share_out(items(), lambda item, claim: item, 2))
