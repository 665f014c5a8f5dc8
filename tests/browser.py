"""Headless Chromium, driven through its DevTools pipe."""

import json
import os
import shutil
import subprocess

from support import OUTER_ENV

CHROMIUM = shutil.which("chromium", path=os.defpath + os.pathsep + OUTER_ENV.get("PATH", ""))
_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
]
_CODES = {"Enter": 13, "Escape": 27, "Tab": 9, "PageDown": 34}
_DRAWN = """async () => {
  do await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
  while (document.body.ariaBusy === "true");
}"""


class Browser:
    """One tab. `events` holds all that it has reported since the page was opened."""

    def __init__(self, home):
        flags = [*_FLAGS, f"--user-data-dir={home}/profile", *["--no-sandbox"] * (os.geteuid() == 0)]
        # Chromium reads commands from descriptor 3 and answers on 4.
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >&2', "sh", CHROMIUM, *flags],
            env={"HOME": str(home), "PATH": os.defpath, "LANG": "C.UTF-8", "TZ": "UTC"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self._unread, self._session, self.events = b"", {}, []
        tab = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log", "Network"):
            self.call(f"{domain}.enable")
        self.call("Emulation.setFocusEmulationEnabled", enabled=True)

    def call(self, method, **params):
        command = {"id": 1, "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(command).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (answer := self._receive()):
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, url, width=1280, height=800, scheme="light", scale=1):
        size = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        for address in ("about:blank", url):  # or a change of only the fragment would load nothing
            self._load("Page.navigate", url=address)

    def reload(self):
        self._load("Page.reload")

    def back(self):
        self.evaluate(
            "new Promise(done => (addEventListener('popstate', done, {once: true}), history.back()))"
        )

    def _load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not self.reported("Page.loadEventFired"):
            self._receive()

    def reported(self, *methods):
        return [event["params"] for event in self.events if event["method"] in methods]

    def evaluate(self, expression):
        """The value, once what was done before has been drawn."""
        drawn = f"({_DRAWN})().then(() => {expression})"
        answer = self.call("Runtime.evaluate", expression=drawn, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def texts(self, selector):
        """The text of each element that matches and can be seen."""
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.filter(n => n.checkVisibility()).map(n => n.textContent.trim())")

    def click(self, selector):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).click()")

    def press(self, *keys):
        for key in keys:
            self.evaluate("null")
            text = key if len(key) == 1 else "\r" if key == "Enter" else ""
            for kind in ("keyDown", "keyUp"):
                code = _CODES.get(key, 0)
                self.call("Input.dispatchKeyEvent", type=kind, key=key, text=text, windowsVirtualKeyCode=code)

    def close(self):
        """Chromium leaves when its pipe closes."""
        self._process.communicate(timeout=60)

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has gone"
            self._unread += chunk
        data, _, self._unread = self._unread.partition(b"\0")
        message = json.loads(data)
        if "method" in message:
            self.events.append(message)
        return message
