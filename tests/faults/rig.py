"""A real `ryvna serve`, a writer of each kind, and the verdict after a fault."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event, Semaphore, Thread

import httpx2

from ..support.process import Installation
from ..support.server import NO_CERTIFICATES
from .ledger import NEW_CONTENT, TIDYING, Ledger

_NAMES = count()


class Writer:
    """Goes through one story after another. A call that fails is repeated, unchanged, as the next step."""

    def __init__(self, rig, kind):
        self.rig, self.kind, self.chance = rig, kind, random.Random(rig.chance.random())
        self.call = self.failure = None

    def step(self):
        if self.call is None:
            self.story = self.kind(self.rig.ledger, f"{self.kind.__name__} {next(_NAMES)}", self.chance)
            self.call = next(self.story)
        repeated = self.failure is not None
        try:
            response = self.rig.send(self.call)
        except httpx2.TransportError as error:
            self.failure = type(error).__name__
            return False
        if response.status_code in (500, 507):
            self.failure = response.json()["error"]["code"]
            return False
        assert response.status_code == 200 or (repeated and "has its bytes already" in response.text), (
            response.text
        )
        self.failure = None
        if self.call.method != "GET":
            self.rig.answered.append(self.call.method)
        try:
            self.call = self.story.send(response.json().get("data"))
        except StopIteration:
            self.call = None
        return True

    def finish(self):
        while self.call:
            assert self.step(), (self.failure, self.call.path, self.rig.log[-20:])

    def whole_story(self):
        """Whether one went through without a failure."""
        while (answered := self.step()) and self.call:
            pass
        return answered


class Rig(Installation):
    def __init__(self, folder, keys, chance):
        super().__init__(folder)
        self.environment |= {"RYVNA_RATE_LIMIT": "0", "PYTHONDONTWRITEBYTECODE": ""}
        self.keys, self.chance, self.ledger = keys, chance, Ledger()
        self.answered = []
        self.creators = [Writer(self, kind) for kind in NEW_CONTENT]
        self.tidiers = [Writer(self, kind) for kind in TIDYING]
        self.writers = self.creators + self.tidiers
        self.http = httpx2.Client(timeout=60, verify=NO_CERTIFICATES)

    def start(self):
        self.server, self.log = self.serve(), []
        self.http.base_url = f"{self.server.url}/api/v1"
        self._listener = Thread(target=self.log.extend, args=[self.server.stderr], daemon=True)
        self._listener.start()

    def kill(self):
        self.server.kill()
        self.server.wait()
        self._listener.join()

    def send(self, call):
        options = {"headers": {"authorization": f"Bearer {self.keys[call.who]}"}} | call.options
        return self.http.request(call.method, call.path, **options)

    def get(self, who, path, **params):
        headers = {"authorization": f"Bearer {self.keys[who]}"}
        response = self.http.get(path, params=params or None, headers=headers)
        assert response.status_code == 200, response.text
        return response

    @contextmanager
    def busy(self, calls=None, only=None):
        """The writers are at work inside this, which begins once they have made some calls."""
        progress, enough = Semaphore(0), Event()

        def work(writer):
            while not enough.is_set():
                writer.step()
                progress.release()

        with ThreadPoolExecutor(len(self.writers)) as pool:
            runs = [pool.submit(work, writer) for writer in only or self.writers]
            try:
                for _ in range(calls or self.chance.randint(20, 150)):
                    assert progress.acquire(timeout=60)
                yield
            finally:
                enough.set()
                for run in runs:
                    run.result()

    def work(self, calls=None):
        with self.busy(calls):
            pass

    def settle(self):
        for writer in self.writers:
            writer.finish()

    def require_clean(self):
        done = self.run("check", "--json", check=False, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    def verify(self):
        with ThreadPoolExecutor(1) as pool:
            checked = pool.submit(self.require_clean)
            self.settle()
            self.ledger.compare(self.get)
            checked.result()

    def recover(self):
        self.start()
        self.verify()

    def __exit__(self, *_):
        self.http.close()
        for process in self._started:
            process.kill()
        super().__exit__()
