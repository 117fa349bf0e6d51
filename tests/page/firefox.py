"""Drives a headless Firefox through Marionette, the protocol that is built into it."""

import contextlib
import json
import os
import socket
import subprocess
import time

START_SECONDS = 120

# It opens only local files, so all that would use the network is off.
PREFERENCES = {
    "marionette.port": 0,  # any that is free
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "browser.newtab.preload": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    "browser.startup.page": 0,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
}


class Marionette:
    """Each message is its length, a colon, and JSON."""

    def __init__(self, stream):
        self.stream = stream
        self.receive()
        self.send("NewSession", timeouts={"implicit": 1000 * START_SECONDS})

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1).strip(b":"), b""))
        return json.loads(self.stream.read(int(length)))

    def send(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        if error:
            raise RuntimeError(error["message"])
        return result

    def __call__(self, method, argument):
        """Takes those methods of browser.py that driver.py needs to read a page and press keys."""
        if method == "evaluate":
            return self.send("ExecuteScript", script=f"return ({argument})")["value"]
        assert method == "keyboard.press"
        key = {"ArrowDown": "\ue015"}.get(argument, argument)
        strokes = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        return self.send("PerformActions", actions=[{"type": "key", "id": "k", "actions": strokes}])

    def open(self, path):
        self.send("Navigate", url=path.as_uri())
        self.send("FindElement", using="css selector", value="#latency h2")

    def wait_for_paint(self):
        self("evaluate", "new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))")


def wait_for_port(process, path):
    deadline = time.monotonic() + START_SECONDS
    while not (path.exists() and path.read_text().strip()):
        assert process.poll() is None and time.monotonic() < deadline, "Firefox did not start"
        time.sleep(0.05)
    return int(path.read_text())


@contextlib.contextmanager
def firefox(program, profile):
    (profile / "user.js").write_text("".join(
        f"user_pref({json.dumps(name)}, {json.dumps(value)});\n"
        for name, value in PREFERENCES.items()))
    command = [program, "--headless", "--offline", "--marionette", "--no-remote", "--profile",
               profile]
    with subprocess.Popen(command, env={**os.environ, "HOME": str(profile)},
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            port = wait_for_port(process, profile / "MarionetteActivePort")
            with socket.create_connection(("127.0.0.1", port), START_SECONDS) as connection:
                yield Marionette(connection.makefile("rwb"))
        finally:
            process.kill()
