from contextlib import closing

from pointgit.cache.database import Database
from pointgit.cache.graph import GraphCache
from pointgit.model.dag import Point


def test_a_run_of_misses_asks_rarely_and_then_finds_what_is_cached(repo, tmp_path, monkeypatch):
    points = [Point(f"{n:040x}", (), n, 0, "", "", b"{}", "0" * 40, bytes) for n in range(3000)]
    asked, run = [], Database.run
    monkeypatch.setattr(Database, "run", lambda self, work: asked.append(work) or run(self, work))
    with repo.open() as git, closing(GraphCache(tmp_path, git.files)) as cache:
        cache.add(points[:2000])
        first = next(point for point in reversed(points) if cache.nearby(point.id, bytes))
        assert first.generation > 1900 and len(asked) < 100
        assert cache.nearby(points[5].id, bytes)[0] == points[5]
