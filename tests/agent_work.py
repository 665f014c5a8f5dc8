"""Sessions and commits at chosen times, for the tests of links."""

import time
from itertools import count

from support import message

START = 1_700_000_000
TOP = "/home/someone/shop/"
BASE = "import time\n\n\ndef fetch(url):\n    return download(url, timeout=30)\n"
RETRY = (
    "\n\ndef retry(task, attempts=3):\n"
    "    for attempt in range(attempts):\n"
    "        if (result := task('polite', attempt)) is not None:\n"
    "            return result\n"
    "        time.sleep(2**attempt + jitter())\n"
    "    raise TimeoutError(task)\n"
)
OTHER = "\n\ndef upload(path, bucket):\n    handle = bucket.open(path)\n    handle.write(path.read())\n"
LAST_LINE = "    return download(url, timeout=30)\n"

_ids = count()


def call(name, output="ok", failed=False, **arguments):
    """A call and its result."""
    id = f"call-{next(_ids)}"
    result = {
        "type": "tool_result",
        "call_id": id,
        "content": output,
        **({"is_error": True} if failed else {}),
    }
    return [{"type": "tool_call", "call_id": id, "name": name, "arguments": arguments}, result]


def edit(old, new, path="net.py", **more):
    return call("Edit", file_path=TOP + path, old_string=old, new_string=new, **more)


def append(text, path="net.py", **more):
    return edit(LAST_LINE, LAST_LINE + text, path, **more)


def write(content, path="net.py"):
    return call("Write", file_path=TOP + path, content=content)


def shell(command, output="", **more):
    return call("Bash", output, command=command, **more)


class Team:
    """A repository that starts with net.py. Each event and commit is a minute after the last."""

    def __init__(self, repo, api):
        self.repo, self.api, self.now = repo, api, START
        repo.git("update-ref", "-d", "HEAD")
        self.base = self.commit({"net.py": BASE})

    def tick(self):
        self.now += 60
        return self.now

    def events(self, request, *calls, answer="Done."):
        events = [
            message(request),
            *(event for pair in calls for event in pair),
            message(answer, "assistant"),
        ]
        stamps = (time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.tick())) for _ in events)
        return [{**event, "timestamp": stamp} for event, stamp in zip(events, stamps, strict=True)]

    def turn(self, session, request, *calls, **options):
        return self.api.session(session).stash(self.events(request, *calls, **options)).point

    def dates(self):
        return dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), f"{self.tick()} +0000")

    def commit(self, files, title="Work"):
        return self.repo.commit(title, files, env=self.dates())

    def git(self, *arguments):
        return self.repo.git(*arguments, env=self.dates())

    def sessions(self, target="HEAD"):
        return [linked.point.manifest["source"]["session"] for linked in self.api.why(target).points]
