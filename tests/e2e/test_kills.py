"""kill -9 at random moments under load, against a model. scripts/stress sets CENSUS_KILLS higher."""

import contextlib
import os
import random
import sqlite3
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import BIN, Server, children_of, eventually
from load import SEED, Load, kill

KILLS = int(os.environ.get("CENSUS_KILLS", "4"))
CLIENTS = 4


def test_nothing_is_lost_or_doubled(tmp_path):
    choose, killed, began = random.Random(SEED), Counter(), time.monotonic()
    folder, address = tmp_path / "server", f"unix:{tmp_path}/grpc"
    (tmp_path / "tmp").mkdir()
    environment = {"TMPDIR": str(tmp_path / "tmp")}

    def start():
        return Server(
            folder, "--workers", choose.choice([1, 2]), listen=address, environment=environment
        )

    server = start()
    load = Load(server)
    threading.Thread(target=load.watch_census, daemon=True).start()
    with ThreadPoolExecutor(CLIENTS) as pool, contextlib.ExitStack() as cleanup:
        cleanup.callback(lambda: server.__exit__())
        cleanup.callback(load.done.set)
        clients = [pool.submit(load.submit_until_done, client) for client in range(CLIENTS)]
        victims = ["server", "worker"] * (KILLS // 2)
        choose.shuffle(victims)
        for victim in victims:
            finished = len(load.streams)
            eventually(
                lambda finished=finished: (
                    len(load.streams) > finished or any(c.done() for c in clients)
                )
            )
            if choose.random() < 0.3 and (jobs := server.jobs()):
                kill(choose.choice(jobs))
                killed["jobs"] += 1
            time.sleep(choose.uniform(0, 0.4))
            killed[victim + "s"] += 1
            if victim == "worker":
                kill(
                    choose.choice(eventually(lambda server=server: children_of(server.process.pid)))
                )
                continue
            kill(server.process.pid)
            server.__exit__()
            if choose.random() < 0.2:
                command = [
                    BIN / "censusd",
                    "--workers=1",
                    "--listen",
                    address,
                    "--http",
                    "",
                    "--data",
                    folder / "data",
                ]
                with subprocess.Popen(
                    command,
                    env=os.environ | environment,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                ) as starting:
                    time.sleep(choose.choice([0.05, 0.2, 2]) * choose.random())
                    kill(starting.pid)
                killed["starting servers"] += 1
            server = start()
        load.done.set()
        for client in clients:
            client.result()
        with contextlib.closing(sqlite3.connect(folder / "data/census.db")) as store:
            load.check(server, lambda t: store.execute(f"SELECT count(*) FROM {t}").fetchone()[0])
            assert store.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    print(
        f"\nkilled {dict(killed)} in {time.monotonic() - began:.0f} s, under {len(load.streams)} submissions of 3 jobs"
    )
