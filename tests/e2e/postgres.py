"""A real PostgreSQL from the environment, in a folder of its own, with no TCP port.

As a program, it runs a command with the URL of one in CENSUS_TEST_POSTGRES.
"""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Self

PROGRAMS = Path(sys.executable).parent
NOBODY = 65534
# PostgreSQL won't run as root. Another user must still reach an environment in root's home.
AS_NOBODY = (
    f"setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups --securebits=+no_setuid_fixup "
    "--inh-caps=+dac_override --ambient-caps=+dac_override"
).split()


class Postgres:
    def __init__(self, parent: Path | None = None, *, durable: bool = False) -> None:
        self._data = Path(tempfile.mkdtemp(prefix="census-postgres-", dir=parent))
        # A socket's path must be short.
        self._sockets = Path(tempfile.mkdtemp(prefix="census-socket-", dir="/tmp"))
        self._user = AS_NOBODY if os.geteuid() == 0 else []
        self._settings = [] if durable else ["-F"]
        if self._user:
            os.chown(self._data, NOBODY, NOBODY)
        # A language's collation, as most databases have, which is not the order of the bytes.
        options = "-N -U census -A trust -E UTF8 --locale=C --locale-provider=icu --icu-locale=en"
        initdb = [*self._user, f"{PROGRAMS}/initdb", *options.split(), str(self._data)]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, cwd="/")
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.crash()
        shutil.rmtree(self._data)
        shutil.rmtree(self._sockets)

    def start(self) -> None:
        options = ["-D", str(self._data), "-k", str(self._sockets), "-h", "", *self._settings]
        log = self._sockets / "log"
        with log.open("a") as file:
            self._process = subprocess.Popen(
                [*self._user, "setpriv", "--pdeathsig=QUIT", PROGRAMS / "postgres", *options],
                stderr=file,
                cwd="/",
            )
        while subprocess.call([PROGRAMS / "pg_isready", "-q", "-d", self.url()]) != 0:
            if self._process.poll() is not None:
                raise RuntimeError(f"PostgreSQL did not start: {log.read_text()}")
            time.sleep(0.05)

    def crash(self) -> None:
        """Ends it without a checkpoint, so that the next start has to recover."""
        self._process.send_signal(signal.SIGQUIT)
        self._process.wait()

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://census@/{database}?host={self._sockets}"


def query(url: str, statement: str) -> str:
    command = [str(PROGRAMS / "psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statement, url]
    return subprocess.check_output(command, text=True).strip()


def database(url: str, name: str) -> str:
    """The URL of the database of that name beside the one at `url`. It is made if need be."""
    if not query(url, f"SELECT 1 FROM pg_database WHERE datname = '{name}'"):
        query(url, f"CREATE DATABASE {name}")
    return url.replace("/postgres?", f"/{name}?")


if __name__ == "__main__":
    with Postgres() as running:
        environment = os.environ | {"CENSUS_TEST_POSTGRES": running.url()}
        status = subprocess.call(sys.argv[1:], env=environment)
    sys.exit(status)
