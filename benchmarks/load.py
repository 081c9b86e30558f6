"""Answer times with 1,000 studies and 200,000 trials stored, 50 clients polling and a study running.

python benchmarks/load.py [--seconds N]

It starts its own server, on SQLite and then on a private PostgreSQL. Each client asks once a second. A stored
study is picked at random.
"""

import argparse
import contextlib
import dataclasses
import gc
import random
import secrets
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
from timing import print_header, print_row

from service.store.database import Database
from service.store.studies import StudyStore
from service.store.trials import TrialStore

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from processes import Postgres, Server, eventually

STUDIES, CLIENTS = 1000, 50
STUDY = {  # 10 tuned arms of 10 seeds, each judged on 10,000 examples
    "dataset": {"name": "npz", "path": "data.npz"},
    "model": {"name": "mlp", "depth": 3, "width": 16},
    "placements": ["early", "late", "all"],
    "seeds": 10,
}


def fill(server, url):
    """Run one real study, and copy it."""
    x = np.random.default_rng(0).normal(size=(11_000, 8))
    y = (x[:, 0] * x[:, 1] > 0).astype(int)
    np.savez(server.data / "data.npz", x_train=x[:1000], y_train=y[:1000], x_test=x[1000:], y_test=y[1000:])
    first = server.client.submit(STUDY).wait(progress=False).id
    with contextlib.closing(Database(url)) as database:
        studies, trials = StudyStore(database), TrialStore(database)
        study, its_trials, ids = studies.get(first, whole=True), trials.of(first), [first]
        board = studies.leaderboard(first)
        copied = ("name", "priority", "submitted_by", "request_digest", "progress", "resources", "spec", "design")
        fields = {name: getattr(study, name) for name in (*copied, "sources", "execution")}
        for _ in range(STUDIES - 1):
            ids.append(studies.add(id=secrets.token_hex(6), owner="filler", lease_until=2**40, **fields).id)
            trials.record(ids[-1], 0, [dataclasses.replace(t, id=secrets.token_hex(10)) for t in its_trials], {})
            studies.move(ids[-1], "complete")
            # As the server does when a study ends.
            studies.keep_conclusions(ids[-1], studies.get(ids[-1]).version, study.recommendation, board)
    return ids


def poll(server, ids, running, seconds, seed):
    chance, samples = random.Random(seed), []
    with httpx.Client(base_url=f"{server.url}/api/v1", headers=server.http.headers, verify=False, timeout=60) as http:
        start = time.monotonic() + chance.random()
        for second in range(seconds):
            time.sleep(max(0, start + second - time.monotonic()))
            paths = {
                "a stored leaderboard": f"/studies/{chance.choice(ids)}/leaderboard",
                "the running study's leaderboard": f"/studies/{running}/leaderboard",
                "the running study": f"/studies/{running}",
                "50 studies": f"/studies?cursor={chance.randrange(60, STUDIES)}",
                "100 trials": f"/studies/{chance.choice(ids)}/trials",
            }
            kind, before = chance.choice(list(paths)), time.perf_counter()
            failed = not http.get(paths[kind]).is_success
            samples.append((kind, time.perf_counter() - before, failed))
    return samples


def measure(name, url, folder, seconds):
    with contextlib.redirect_stdout(None), Server(folder, guarded=False, ACTUNE_DATABASE_URL=url) as server:
        ids = fill(server, url)
        running = server.client.submit({**STUDY, "training": {"epochs": 300}, "seeds": 100})
        eventually(lambda: running.refresh().document["progress"]["finished"])
        gc.freeze()  # this process's own pauses would count as the server's
        with ThreadPoolExecutor(CLIENTS) as pool:
            clients = pool.map(lambda seed: poll(server, ids, running.id, seconds, seed), range(CLIENTS))
            samples = [sample for client in clients for sample in client]
        assert running.state == "running" and "locked" not in server.log.read_text()
    print_header(name, "requests", "errors", "median, ms", "95th percentile, ms")
    for kind in sorted({kind for kind, _, _ in samples}):
        times, failures = zip(*(sample[1:] for sample in samples if sample[0] == kind), strict=True)
        print_row(kind, len(times), sum(failures), *(f"{t * 1e3:.0f}" for t in np.percentile(times, [50, 95])))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=int, default=30)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory() as folder:
        measure("SQLite", f"sqlite:///{folder}/actune.db", Path(folder, "sqlite"), seconds)
        with contextlib.closing(Postgres()) as postgres:
            measure("PostgreSQL", postgres.new_database(), Path(folder, "postgres"), seconds)


if __name__ == "__main__":
    main()
