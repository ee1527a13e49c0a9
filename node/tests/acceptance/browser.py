"""Headless Chromium, driven by its DevTools protocol over a pipe."""

import base64
import json
import subprocess

from nodes import eventually

# It reaches nothing but 127.0.0.1. Its sandbox does not start as root.
FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--remote-debugging-pipe", "--no-first-run",
         "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-extensions",
         "--disable-default-apps", "--disable-domain-reliability", "--disable-breakpad", "--no-pings", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1440,1100"]


class Browser:
    """One tab. `errors` has what its scripts threw, and what its security policy blocked."""

    def __init__(self, home):
        self.home, self.calls, self.unread, self.session, self.errors = home, 0, b"", {}, []
        # Chromium reads descriptor 3 and writes descriptor 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 1>&2 </dev/null', "sh", "chromium", *FLAGS, f"--user-data-dir={home}/chromium"]
        with open(home / "chromium-output", "ab") as output:
            self.process = subprocess.Popen([*command, "about:blank"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=output)
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        self.call("Runtime.enable")
        self.call("Log.enable")

    def close(self):
        self.process.terminate()
        self.process.communicate(timeout=60)

    def call(self, method, **params):
        self.calls += 1
        self.process.stdin.write(json.dumps({"id": self.calls, "method": method, "params": params} | self.session).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.receive()).get("id") != self.calls:
            is_blocked = message.get("params", {}).get("entry", {}).get("source") == "security"
            if is_blocked or message.get("method") == "Runtime.exceptionThrown":
                self.errors.append(message)
        assert "result" in message, message
        return message["result"]

    def receive(self):
        while b"\0" not in self.unread:
            received = self.process.stdout.read1()
            assert received, (self.home / "chromium-output").read_text()[-2000:]
            self.unread += received
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def run(self, script):
        outcome = self.call("Runtime.evaluate", expression=script, returnByValue=True)
        assert "exceptionDetails" not in outcome, outcome
        return outcome["result"].get("value")

    def each(self, selector, value="it.textContent"):
        return self.run(f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {value})")

    def wait_for(self, selector, text):
        eventually(lambda: any(text in found for found in self.each(selector)), what=f"{text!r} in {selector}")

    def screenshot(self, name, scheme="light"):
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        picture = self.call("Page.captureScreenshot", captureBeyondViewport=True)
        (self.home / f"{name}.png").write_bytes(base64.b64decode(picture["data"]))
