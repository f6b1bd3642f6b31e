"""A host's sidecar and engine, which can be started again, and what the engine has reported."""

import contextlib
import http.client
import json
import os
import random
import secrets
import socket
import subprocess
import sys
import threading
from collections import Counter

from sidecar import LAUNCHER

TOKEN = secrets.token_hex(16)
QUICK_START_JAVA_OPTS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms256m -Xmx256m"
# Any other, such as blocks_in_use or internal, is a fault of the product's whatever was done to it.
EXPECTED_OUTCOMES = {
    *("done", "released", "cancelled", "expired", "timeout", "draining", "fabric_failed"),
    *("offer_cancelled", "offer_expired", "offer_released", "offer_closed", "pool_closed", "pool_detached"),
    *("peer_lost", "peer_restarted", "peer_unreachable"),
}


class Process:
    def __init__(self, name, host, folder):
        self.name, self.host = name, host
        self.log = folder / f"{name}.log"
        self.running = None

    def _launch(self, command, stdout=None):
        environment = {"KVFERRY_JAVA_OPTS": QUICK_START_JAVA_OPTS, **os.environ, "KVFERRY_TOKEN": TOKEN}
        environment["KVFERRY_WARM_UP"] = "false"
        with self.log.open("ab") as log:
            self.running = subprocess.Popen(
                [*self.host.enter, *command], stdout=stdout or log, stderr=log, env=environment
            )

    @property
    def has_died(self):
        """By itself, since whoever ends it on purpose disowns it first."""
        return self.running is not None and self.running.poll() is not None

    def disown(self):
        process, self.running = self.running, None
        return process

    def close(self):
        if process := self.disown():
            process.kill()
            process.wait()


class Sidecar(Process):
    def __init__(self, role, host, folder):
        super().__init__(f"{role}-sidecar", host, folder)
        self.port = _free_port()
        self.url = f"http://{host.address}:{self.port}"

    def start(self):
        where = [f"--server.address={self.host.address}", f"--server.port={self.port}"]
        attach = f"--kvferry.attach-socket={self.log.with_suffix('.sock')}"
        self._launch([LAUNCHER, "serve", *where, attach, "--kvferry.fabric.provider=tcp"])

    def is_ready(self):
        with contextlib.suppress(OSError):
            return self._get("/actuator/health/readiness").get("status") == "UP"
        return False

    def pools(self):
        return self._get("/v1/pools")["pools"]

    def _get(self, path):
        with contextlib.closing(http.client.HTTPConnection(self.host.address, self.port, timeout=60)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {TOKEN}"})
            return json.load(connection.getresponse())


class Engine(Process):
    def __init__(self, role, sidecar, folder, device, seed):
        super().__init__(f"{role}-engine", sidecar.host, folder)
        self.sidecar = sidecar
        self.outcomes = Counter()
        self.violations = []
        self.started = 0
        """How many transfers it has started, in all its lives. That is also each transfer's number."""
        self.open = {}
        self.latest_done = []
        self._arguments = [role, sidecar.url, device, folder / "mailbox"]
        self._seeds = random.Random(f"{seed} {role}")
        self._listener = None

    def start(self):
        if self._listener:
            self._listener.join()
        self.open = {}
        seed = str(self._seeds.getrandbits(64))
        self._launch([sys.executable, "-m", "chaos.engine", *self._arguments, seed], stdout=subprocess.PIPE)
        self._listener = threading.Thread(target=self._listen, args=(self.running.stdout,), daemon=True)
        self._listener.start()

    def open_among_first(self, count):
        return [id for id, number in self.open.copy().items() if number < count]

    def done_after_first(self, count):
        return sum(number >= count for number in self.latest_done)

    def _listen(self, lines):
        with lines:
            for line in lines:
                self._note(json.loads(line))

    def _note(self, news):
        match news:
            case {"started": id}:
                self.open[id] = self.started
                self.started += 1
            case {"ended": id, "outcome": outcome}:
                number = self.open.pop(id)
                self.outcomes[outcome] += 1
                if outcome == "done":
                    self.latest_done = [*self.latest_done[-99:], number]
                elif outcome not in EXPECTED_OUTCOMES:
                    self.violations.append(f"transfer {id} ended with {outcome}")
            case {"violation": violation}:
                self.violations.append(violation)


def _free_port():
    """Below the ephemeral ports, so that no connection takes it while its sidecar is down."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", random.randrange(10_000, 30_000)))
            return probe.getsockname()[1]
