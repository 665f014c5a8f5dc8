"""A runtime in a terminal, on a tmux server of its own."""

import os
import signal
import time

from support import run


class Terminal:
    def __init__(self, runtime, repo):
        self._runtime, self._repo = runtime, repo

    def __enter__(self):
        self._tmux("new-session", "-d", "-x", 150, "-y", 50, *self._runtime.interactive())
        self._pid = int(self._tmux("display-message", "-p", "#{pane_pid}"))
        self.wait(lambda: self._runtime.ready in self.screen())
        return self

    def __exit__(self, *_):
        self._tmux("kill-server", check=False)

    def screen(self):
        return self._tmux("capture-pane", "-p", check=False)

    def type(self, text):
        """Pause first, since a runtime takes what comes while it is busy, or all at once, differently."""
        time.sleep(2)
        self._tmux("send-keys", "-l", text)
        self.wait(lambda: text[-10:] in self.screen())
        time.sleep(1)
        self._tmux("send-keys", "Enter")

    def wait(self, condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, self.screen()
            time.sleep(0.5)

    def compact(self):
        command, done = self._runtime.compaction
        self.type(command)
        self.wait(lambda: done in self.screen().lower())

    def kill(self):
        os.killpg(self._pid, signal.SIGKILL)

    def _tmux(self, *args, **options):
        command = ["tmux", "-S", self._runtime.home.path / "tmux", *args]
        return run(
            command, self._repo.path, {**self._runtime.env, "TERM": "xterm-256color"}, **options
        ).stdout
