"""Put the user's name on unpublished Points that were saved with no identity, which a strict host refuses."""

from collections.abc import Iterable

from pointgit.git.config import identity
from pointgit.model import dag
from pointgit.model.dag import NO_AUTHOR, Point
from pointgit.operations.project import Project
from pointgit.operations.rewrite import scan
from pointgit.operations.rewrite.points import Replaced, Replacements, Unchecked
from pointgit.operations.rewrite.refs import Relocation, Scrubber
from pointgit.store.lookup import ReplacedLog

SET_IDENTITY = (
    "some of these Points were saved with no Git identity. If that is the cause: "
    "git config user.name NAME && git config user.email ADDRESS, and the next push puts it on them"
)


def lacks_author(project: Project, tips: Iterable[str]) -> bool:
    """Tell whether the unpublished history of `tips` has a Point that was saved with no identity."""
    return any(map(_is_nameless, dag.newest_first(project.load, tips, project.branches.tracking().values())))


def give_author(project: Project) -> bool:
    """Replace those Points, and all that builds on them. Return False if there is still no identity."""
    name, email = identity("author", project.git.config, project.env)
    if not (name and email):
        return False
    unchecked = Unchecked()
    with scan.guard(project):
        points = _Signed(project, f"{name} <{email}>", unchecked)
        Relocation(project, points, Scrubber(project.git, project.redactor, False), unchecked).run()
    return bool(points.replaced)


class _Signed(Replacements):
    """Replace Points for their author alone. Unlike a secret, that can change after a refused push."""

    def __init__(self, project: Project, person: str, unchecked: Unchecked) -> None:
        super().__init__(project, project.redactor, unchecked, False, None)
        self._person = person

    def scan(self, tips: Iterable[str]) -> None:
        project, pairs = self._project, {}
        for id in self._walk.parents_first(tips):
            if id in self._published or not dag.is_readable(project.load, id):
                continue
            point = project.load(id)
            if _is_nameless(point) or any(parent in self.replaced for parent in point.parents):
                author = project.git.objects.commit(id).author
                author = author._replace(person=self._person) if _is_nameless(point) else author
                parents = list(dict.fromkeys(map(self.id_for, point.parents)))
                manifest = {**point.manifest, "parents": parents, "replaces": id}
                pairs[id] = project.points.write(manifest, point.segment_id, point.message, author)
                self.replaced[id] = Replaced(id, pairs[id], point.title, [])
        ReplacedLog(project.git).add(pairs, ())


def _is_nameless(point: Point) -> bool:
    return point.author.startswith(f"{NO_AUTHOR[0]} <") or point.author.endswith(f"<{NO_AUTHOR[1]}>")
