import random
from types import SimpleNamespace

from pointgit.model import dag
from pointgit.model.dag import damaged


def loader(graph, reads=None):
    points = {}
    for id, parents in graph.items():
        generation = 1 + max((points[p].generation for p in parents if p in points), default=0)
        points[id] = SimpleNamespace(id=id, parents=tuple(parents), generation=generation)

    def load(id):
        if reads is not None:
            reads.append(id)
        if id not in points:
            raise damaged(id, "it is missing")
        return points[id]

    return load


def test_containment_agrees_with_a_full_walk_and_passes_over_damage():
    chance = random.Random(1)
    for _ in range(200):
        graph, below = {}, {"dead": set()}
        for id in map(str, range(15)):
            graph[id] = chance.sample(sorted(below), min(len(below), chance.randrange(3)))
            below[id] = {id}.union(*(below[parent] for parent in graph[id]))
        load, tips, ids = loader(graph), chance.sample(sorted(below), 3), chance.sample(sorted(graph), 5)
        expected = set(ids) & set().union(*(below[tip] for tip in tips))
        assert dag.contained(load, tips, [*ids, "dead"]) == expected
        assert {id for id in ids if dag.contains(load, tips, id)} == expected


def test_a_wide_join_is_not_walked_once_for_each_parent():
    tips, reads = [f"{number:040x}" for number in range(500)], []
    load = loader({**dict.fromkeys(tips, ()), "join": tips}, reads)
    assert dag.contained(load, ["join"], tips) == set(tips)
    assert all(dag.contains(load, ["join"], tip) for tip in tips)
    assert len(reads) < 10 * len(tips)


def test_a_new_diverged_name_passes_over_those_that_are_taken():
    taken = {"diverged/m/" + "f" * 12, "diverged/m/" + "0" * 12}
    assert dag.unused_name(max(taken), "f" * 40, taken) == "diverged/m/000000000001"
