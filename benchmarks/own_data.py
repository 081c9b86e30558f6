"""From a user's own file to a first result through each interface, at a usual size and at ten times that.

python benchmarks/own_data.py
"""

import contextlib
import functools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from interfaces import seconds
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from timing import print_header, print_row
from torch import nn

import actune

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from processes import BROWSER_ARGUMENTS, Server, eventually

ROWS, CHARACTERS, PIXELS = 20_000, 1_000_000, 1_000_000
BRIEF = {"activations": [], "training": {"steps": 20, "lr": 0.01}, "seeds": 1}
FORMULA = {"name": "formula", "f": "x * sigmoid(a * x)", "parameters": {"a": 1.0}}


def table(count):
    random = np.random.default_rng(count)
    frame = pd.DataFrame(random.normal(size=(count, 16)).round(3)).add_prefix("x")
    frame["town"], frame["patient"] = random.choice(list("abcdefgh"), count), np.arange(count) // 4
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(1500, size=count), "D")
    return frame.assign(target=frame.x0 * frame.x1)


def files(folder, times):
    """Each kind's data set, as a study names it once it is uploaded."""
    random, side = np.random.default_rng(times), int((PIXELS * times) ** 0.5)
    table(ROWS * times).to_csv(folder / f"table{times}.csv", index=False)
    (folder / f"text{times}.txt").write_bytes(random.integers(97, 123, CHARACTERS * times, np.uint8).tobytes())
    Image.fromarray(random.integers(256, size=(side, side, 3), dtype=np.uint8)).save(folder / f"pixels{times}.jpg")
    return {
        "table": {"name": "table", "path": f"uploads/table{times}.csv", "group": "patient"},
        "text": {"name": "text", "path": f"uploads/text{times}.txt"},
        "pixels": {"name": "pixels", "path": f"uploads/pixels{times}.jpg"},
    }


def in_the_form(browser, server, file):
    with contextlib.closing(browser.new_context(base_url=server.url)) as context:
        context.request.post("/sign-in", form={"token": server.token})
        page = context.new_page()
        page.goto("/#/new")
        chooser = page.locator("input[type=file]")
        chooser.wait_for(state="attached")

        def choose():
            chooser.set_input_files(file)
            expect(page.get_by_role("region", name="How the data was read")).to_contain_text("x15", timeout=300_000)

        return seconds(choose)


def over_rest(server, folder, kind, dataset):
    spec, client = BRIEF | {"dataset": dataset}, server.client
    (file := folder / "study.json").write_text(
        json.dumps(spec | {"dataset": dataset | {"path": local(folder, dataset)}})
    )
    calls = {
        "upload": functools.partial(client.upload, local(folder, dataset), progress=False),
        "validate over REST": functools.partial(client.validate, spec),
        "again, with a formula": functools.partial(client.validate, spec | {"activations": [FORMULA]}),
        "a study of 20 steps": lambda: client.submit(spec).wait(progress=False),
        "`actune validate`": lambda: server.cli("validate", file).check_returncode(),
    }
    return {f"{kind}: {name}": seconds(call) for name, call in calls.items()}


def local(folder, dataset):
    return str(folder / Path(dataset["path"]).name)


def in_python(frame):
    def make_model():
        return nn.Sequential(nn.LazyLinear(32), nn.ReLU(), nn.Linear(32, 1))

    results = []
    took = seconds(lambda: results.append(actune.compare(make_model, frame, target="target", progress=False, **BRIEF)))
    return {"table: `compare`": took, "table: `predict`": seconds(functools.partial(results[0].model().predict, frame))}


def megabytes(server):
    return (
        sum(process.memory_full_info().pss for process in [psutil.Process(server.process.pid), *server.family()]) / 1e6
    )


def memory(server):
    idle = megabytes(server)
    study = server.client.submit({"dataset": "digits", "seeds": 1000, "training": {"lr": 0.05}})
    eventually(lambda: study.refresh().document["progress"]["finished"] > 6)
    running = megabytes(server)
    study.delete()
    print(f"An idle server holds {idle:,.0f} MB, and a study on two workers {running - idle:,.0f} MB more.")


def main():
    columns = [{}, {}]
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_ARGUMENTS)
        with contextlib.redirect_stdout(sys.stderr), Server(folder, guarded=False) as server:
            server.client.submit(BRIEF | {"dataset": "digits"}).wait(progress=False)
            with contextlib.redirect_stdout(sys.__stdout__):
                memory(server)
            for column, times in zip(columns, (1, 10), strict=True):
                for kind, dataset in files(folder, times).items():
                    column |= over_rest(server, folder, kind, dataset)
                table(ROWS * times + 1).to_csv(other := folder / f"other{times}.csv", index=False)
                column["table: from choosing it in the form to its columns"] = in_the_form(browser, server, other)
        os.environ["ACTUNE_HOME"] = str(folder / "own")
        print(f"The first `compare` takes {in_python(table(100))['table: `compare`']:.1f} s, as it starts a cluster.")
        for column, times in zip(columns, (1, 10), strict=True):
            column |= in_python(table(ROWS * times))
        actune.shutdown()
    print_header("seconds", "usual size", "ten times that")
    for label in columns[0]:
        print_row(label, *(f"{column[label]:.2f}" for column in columns))


if __name__ == "__main__":
    main()
