from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from pointgit.render.log import on_a_page


def nodes(parents):
    return [SimpleNamespace(id=str(id), parents=list(map(str, of))) for id, of in enumerate(parents)]


@given(st.lists(st.lists(st.integers(1, 8), max_size=3, unique=True), max_size=9))
def test_the_lines_lead_from_each_point_to_exactly_its_parents(steps):
    parents = [[row + step for step in own if row + step < len(steps)] for row, own in enumerate(steps)]
    rows = list(on_a_page(nodes(parents)))
    for start, (column, _) in enumerate(rows):
        reached, lanes = set(), {column}
        for row in range(start, len(rows) - 1):
            lines = rows[row][1]
            lanes = {int(lines[at + 1]) for at in range(0, len(lines), 2) if int(lines[at]) in lanes}
            if rows[row + 1][0] in lanes:
                reached.add(row + 1)
                lanes.remove(rows[row + 1][0])
        assert reached == set(parents[start])


def test_the_main_line_stays_leftmost_after_a_fork():
    assert [lane for lane, _ in on_a_page(nodes([[2, 1], [3], [3], [4], []]))] == [0, 1, 0, 0, 0]


def test_a_very_wide_graph_is_drawn_in_ten_lanes():
    rows = list(on_a_page(nodes([[500 + row] for row in range(500)] + [[]] * 500)))
    assert max(lane for lane, _ in rows) == 9
    assert max(len(lines) for _, lines in rows) == 20
