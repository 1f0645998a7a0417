"""Writes simulated samples of the present formats: python tests/formats/write_samples.py NEW_FOLDER

Run it once, when a format is released. The samples are never written again.
"""

import hashlib
import json
import sys
from pathlib import Path

import numpy as np

from emitprint import Registry, load
from emitprint.encoders.model import Model
from emitprint.io.frames_file import write_frames
from emitprint.recipes.fitting import prepare
from emitprint.recipes.recipe import Enrolment
from emitprint.simulate import Site


def contents(registry):
    """What must be the same in every later version."""
    frames = registry.frames()
    return {
        "devices": [[one.device, one.bursts, one.confirmed, one.addresses] for one in registry.devices()],
        "samples": hashlib.sha256(b"".join(row.tobytes() for row in frames.rows())).hexdigest(),
        "labels": frames.device.tolist(),
        "history": [change.summary for change in registry.history()],
        "sightings": len(registry.sightings(1000)),
        "unknown": registry.unknown_count(),
    }


def accuracy(metrics):
    return {"closed": metrics.closed, "h_score": metrics.h_score}


def main(folder):

    folder.mkdir()
    sites = {
        "beacons": (Site("ble", seed=2, snr_db=30, sample_rate=2e6), 20),
        "sensors": (Site("fsk:chip_rate=40000", seed=4, snr_db=30, spread=5), 5),
    }
    expected = {}
    for name, (site, packets) in sites.items():
        write_frames(folder / f"{name}.npz", site.frames([0, 1, 2, 5], packets // 2 + 1, take=9))
        with Registry(folder / f"{name}.db") as registry:
            registry.enroll(site.frames(3, packets))
            registry.identify(site.frames([3], 6))
            registry.discover()
            registry.confirm("new-1")
            registry.identify(site.frames([0, 4], 2, take=1))
            metrics = registry.evaluate(load(folder / f"{name}.npz")).metrics
            expected[name] = {"contents": contents(registry), "accuracy": accuracy(metrics)}

    frames = sites["beacons"][0].frames(3, 60)
    recipe, settings = prepare("dpr:encoder=tiny", 0.03, 0, None)
    labels = np.unique(frames.device, return_inverse=True)[1]
    recipe.train(Enrolment(frames, labels), settings).write(folder / "beacons.model")
    probe = load(folder / "beacons.npz").frames()[:2]
    expected["model"] = Model.read(folder / "beacons.model").embed(probe).round(5).tolist()
    (folder / "expected.json").write_text(json.dumps(expected) + "\n", "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
