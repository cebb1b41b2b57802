"""Makes a release's fixture: its data folder, its backup, a dataset's exports, and what its REST API said of them.

Run it from a checkout of that release, whose code it uses: `PYTHONPATH=. python THIS_FILE RELEASE.tar.xz`.
"""

import io
import json
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.trial.server import Server
from benchmarks.trial.services import wait_until
from tests.pmu import BRANCH_LIST, pmu_csv, table_csv, zipped

PARTS = {
    "projects": [],
    "members": [],
    "uploads": [],
    "recordings": ["diagnosis/", "waveforms/?channels=0&start_s=21&end_s=22", "match/"],
    "events": [],
    "labels": ["history/"],
    "datasets": [],
    "sample-sets": [],
    "grids": [],
    "runs": ["curves/", "snapshot/"],
    "sweeps": [],
    "comments": [],
    "models": [],
}


def swings(count):
    chance, time_s = np.random.default_rng(0), np.arange(300) / 15
    steady = np.arange(count) % 2
    x = np.exp(-np.outer(0.4 * (1 - steady), time_s)) * np.sin(np.outer(chance.uniform(3, 9, count), time_s))
    return (x + chance.normal(0, 0.05, x.shape)).round(2), steady


def fill(server):
    def post(path, **body):
        return server.api("POST", path, json=body).json()

    def settle():
        wait_until(lambda: not any(q["queued"] + q["running"] for q in server.api("GET", "status/").json()["queues"]))

    def upload(name, content, **choices):
        receipt = server.api("POST", "uploads/", data=choices, files={"files": (name, content)}).json()
        settle()
        return server.api("GET", f"uploads/{receipt['uploads'][0]['id']}/").json()

    def run(kind, **settings):
        started = post("runs/", kind=kind, settings=settings)
        settle()
        finished = server.api("GET", f"runs/{started['id']}/").json()
        assert finished["state"] == "succeeded", finished["error"]
        return finished

    grid = server.api("POST", "grids/", files={"files": ("chain.csv", BRANCH_LIST)}).json()["id"]
    post("grids/", built_in="kundur")
    (forced,) = upload("forced.csv", pmu_csv(duration_s=45), grid=grid)["recordings"]
    time_s = np.arange(600) / 15
    decay = (500 + 30 * (time_s > 8) * np.exp(-time_s / 12) * np.sin(4 * time_s)).round(2)
    archive = zipped({"ringdown.csv": table_csv("Time (s),P (MW)", time_s.round(4), decay), "empty.csv": b""})
    (natural,) = upload("two.zip", archive)["recordings"]
    server.api("PATCH", f"recordings/{natural}/", json={"options": {"base_mva": 200}})
    server.api("PATCH", f"recordings/{forced}/", json={"conclusions": "A governor at 101, 0.8 Hz."})
    upload("notes.csv", b"no,numbers\nat,all\n")

    label = post("labels/", recording=forced, start_s=20, end_s=44, verdict="forced", note="Seen by Zoë")
    server.api("PATCH", f"labels/{label['id']}/", json={"source_bus": "101", "version": label["version"]})
    post("labels/", recording=natural, start_s=8, end_s=39, verdict="natural")
    labelled = post("datasets/", name="Labelled", recordings=[forced, natural])["id"]

    x, y = swings(48)
    np.savez(packed := io.BytesIO(), x=x, y=y, event=np.arange(48) % 24, rate_hz=15)
    windows = upload("windows.npz", packed.getvalue())
    post(f"datasets/{labelled}/add/", sample_sets=windows["sample_sets"])
    small = {"datasets": [windows["dataset"]], "widths": [4, 4, 4]}
    (training,) = post("sweeps/", kind="train-detector", settings=small, grid={"epochs": [1]})["runs"]
    settle()
    detector = server.api("PATCH", f"runs/{training}/", json={"tags": ["small"]}).json()["trained_model"]
    post("comments/", run=training, text="Good enough.")
    zip_file = server.api("GET", f"models/{detector}/download/").content
    server.api("POST", "models/", files={"file": ("imported.zip", zip_file)})
    run("evaluate-detector", datasets=[windows["dataset"]], candidate=detector)
    run("classify-batch", datasets=[labelled], model=detector)
    run("simulate", grid="kundur", events=2, terminals=1, duration_s=20, rate_hz=10)
    run("simulate-wind", count=30)
    wind = server.api("GET", "datasets/").json()["results"][0]["id"]
    generator = run("train-generator", datasets=[wind], rounds=2, hidden=4, width=16)["trained_model"]
    run("sample-generator", generator=generator, count=4)
    narrow = {"channel_width": 4, "bus_width": 4, "head_width": 8, "head_blocks": 1}
    run("train-localizer", preset="wideband-quick", samples=60, epochs=1, **narrow)
    question = {"rate_hz": 15, "windows": swings(4)[0].tolist(), "model": detector}
    return {"question": question, "answer": post("classify/", **question)}, labelled


def answers(server):
    said = {}
    for collection, parts in PARTS.items():
        for row in server.api("GET", f"{collection}/").json()["results"]:
            for path in (
                [] if collection == "members" else [f"{collection}/{row['id']}/{part}" for part in ["", *parts]]
            ):
                if not (path.endswith("match/") and not row["grid"]):
                    said[path] = json.loads(server.api("GET", path).text.replace(server.url, ""))
    return said


def anonymous(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if Path(member.name).name.startswith("secret-key") else member


def main(fixture):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with Server(folder / "data", "--no-demo") as server:
            classified, dataset = fill(server)
            for suffix in ("parquet", "npz"):
                export = server.api("GET", f"datasets/{dataset}/export/", params={"format": suffix})
                (folder / f"dataset.{suffix}").write_bytes(export.content)
            facts = {"token": server.token, "classify": classified, "answers": answers(server)}
        with Server(folder / "data", "--no-demo", command="web") as server:
            waiting = {"kind": "classify-batch", "settings": {"datasets": [dataset]}}
            facts["queued_run"] = server.api("POST", "runs/", json=waiting).json()["id"]
        server.command("backup", folder / "backup.tar")
        (folder / "facts.json").write_text(json.dumps(facts))
        with tarfile.open(fixture, "w:xz", preset=9) as tar:
            for path in sorted(folder.iterdir()):
                tar.add(path, path.name, filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
