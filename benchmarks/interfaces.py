"""What users wait for besides training, on a server of its own, with studies of 100, 1,000 and 5,000 trials.

python benchmarks/interfaces.py
"""

import contextlib
import functools
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from timing import print_header, print_row

from service.exports import FORMATS

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from processes import BROWSER_ARGUMENTS, Server, eventually

SIZES, WORKERS = (100, 1000, 5000), 2
TINY = {"dataset": "digits", "model": {"name": "mlp", "depth": 2, "width": 32}, "placements": ["all"], "folds": 1}
REFUSED = {
    "a 10 MB body": b"a" * 10**7,
    "deep nesting": b"[" * 100_000,
    "aliases that multiply": "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
    "too many trials": "{dataset: digits, seeds: 1000, placements: [each], activations: [gelu, silu, mish, elu]}",
    "too large a model": "{dataset: cifar10, model: {name: resnet110, width: 512}}",
}


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run(server, trials):
    """A study of four arms, four fifths of it tuning, and how its time was spent."""
    training = {"epochs": 3, "lr": {"low": 0.003, "high": 0.3, "log": True}, "momentum": {"low": 0.5, "high": 0.95}}
    spec = {**TINY, "training": training, "search": {"trials_per_arm": trials // 5}, "seeds": trials // 20}
    submitted, study = time.perf_counter(), server.client.submit(spec)

    def when(count):
        finished = eventually(lambda: (n := study.refresh().document["progress"]["finished"]) >= count and n, 900)
        return time.perf_counter(), finished

    (first, _), (start, before), (end, _) = when(1), when(10), when(trials)
    each = (end - start) * WORKERS / (trials - before)
    return study, {
        "submission to the first result": first - submitted,
        "a worker's time for each trial": each,
        "of which not training": each - study.wait(progress=False).trials().train_seconds[before:].mean(),
    }


def open_page(browser, server, study):
    with contextlib.closing(browser.new_context(base_url=server.url)) as context:
        context.request.post("/sign-in", form={"token": server.token})
        page = context.new_page()
        return seconds(lambda: (page.goto(f"/#/studies/{study.id}"), page.wait_for_selector(".board td")))


def reading(browser, server, study, folder):
    calls = {
        **{f"REST {name}": functools.partial(study.get, name) for name in ("leaderboard", "placement", "search")},
        "Python: all trials": study.trials,
        "`actune leaderboard`": lambda: server.cli("leaderboard", study.id).check_returncode(),
        **{f"export {name}": functools.partial(study.export, name, folder / name) for name in FORMATS},
    }
    return {name: seconds(call) for name, call in calls.items()} | {"page": open_page(browser, server, study)}


def refuse(server, body):
    assert server.http.post("/api/v1/studies", content=body).status_code in (413, 422)


def main():
    with tempfile.TemporaryDirectory() as name, contextlib.redirect_stdout(None), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_ARGUMENTS)
        start = time.perf_counter()
        with Server(name, guarded=False) as server:
            once = {"`actune serve` answers": time.perf_counter() - start}
            eventually(lambda: server.client.cluster()["ready"])
            once["its cluster is ready"] = time.perf_counter() - start
            for preset in ("demo", "zamora_imagenet"):
                once[f"REST validate, `{preset}`"] = seconds(functools.partial(server.client.validate, preset))
            once["`actune validate demo`"] = seconds(lambda: server.cli("validate", "demo").check_returncode())
            once |= {f"refusing {k}": seconds(functools.partial(refuse, server, body)) for k, body in REFUSED.items()}
            columns = []
            for size in SIZES:
                study, times = run(server, size)
                columns.append(times | reading(browser, server, study, Path(name)))
                print(f"timed {size:,} trials", file=sys.stderr)
    print_header("", "seconds")
    for label, value in once.items():
        print_row(label, f"{value:.2f}")
    print_header("seconds", *(f"{size:,} trials" for size in SIZES))
    for label in columns[0]:
        print_row(label, *(f"{column[label]:.3f}" for column in columns))


if __name__ == "__main__":
    main()
