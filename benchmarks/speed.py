"""Times each feature through the library, the command line and HTTP, beside its baseline in the same run."""

import shutil
import sys
from functools import partial

import numpy as np
from timing import best, duration, emitprint, main, row, run, serving
from workloads import join_tesla, repeated

from emitprint import Identifier, Registry, load
from emitprint.inputs import Reading
from emitprint.io.frames_file import write_frames
from emitprint.simulate import Site

MANY = 100_000
BASELINE_FRAMES = 10_240  # a network's cost is linear in the frames, so it is timed on these and scaled
BATCH = 256


def compare(work, interface, seconds, baseline, baseline_seconds):
    ratio = baseline_seconds / seconds
    row(work, interface, duration(seconds), baseline, duration(baseline_seconds), f"{ratio:.3g}x")


def testbed(data):
    return (load(data / "testbed" / name).frames() for name in ("enroll.npz", "test.npz"))


def eager_encoder(recipe, frames):
    """A recipe's encoder in PyTorch, and a function that gives its inputs for some frames."""
    import torch

    from emitprint.encoders.intake import Intake
    from emitprint.training.examples import Examples
    from emitprint.training.hybrid import HybridEncoder
    from emitprint.training.networks import dpr_encoder, dpr_trunk

    if recipe == "dpr":
        network = dpr_encoder(dpr_trunk("resnet1d"), 128)
    else:
        network = HybridEncoder("small", 64, Examples.of(Intake.suiting(frames), frames))
    samples = torch.from_numpy(np.stack([frames.iq.real, frames.iq.imag], axis=1))
    network.eval()

    def forward(batch):
        with torch.inference_mode():
            for part in samples.split(batch):
                network(part)

    return forward


def start_up(data, scratch):
    small = next((data / "tesla" / "test").rglob("*.cu8"))
    emitprint("enroll", scratch / "site.db", data / "tesla" / "enroll")
    numpy = best(lambda: run(sys.executable, "-c", "import numpy"), 15)
    compare("`--help`", "command", best(lambda: emitprint("--help"), 15), "import numpy", numpy)
    seconds = best(lambda: emitprint("identify", scratch / "site.db", small), 15)
    compare("Identify one small recording", "command", seconds, "import numpy", numpy)
    with Registry(scratch / "site.db") as registry:
        compare("", "library", best(lambda: registry.identify(load(small)), 15), "", numpy)
    with serving(scratch / "site.db") as post:
        compare("", "HTTP", best(lambda: post("identify", small), 15), "", numpy)


def frames(data, scratch):
    enrolment, test = testbed(data)
    many, file, site, fresh = (
        repeated(test, MANY),
        scratch / "many.npz",
        scratch / "site.db",
        scratch / "fresh.db",
    )
    write_frames(file, many)
    identifier = Identifier(sample_rate=test.sample_rate).fit(enrolment)
    emitprint("enroll", site, data / "testbed" / "enroll.npz")
    forward = eager_encoder("dpr", many[:BASELINE_FRAMES])
    network = best(lambda: forward(BATCH)) * MANY / BASELINE_FRAMES

    def remembering():
        with Registry(fresh) as registry:
            registry.identify(many)

    seconds = best(lambda: identifier.predict(many.iq))
    compare("Identify 100,000 frames", "`Identifier`", seconds, "resnet1d forward pass", network)
    with Registry(site) as registry:
        compare(
            "",
            "`Registry`, not remembering",
            best(lambda: registry.identify(many, remember=False)),
            "",
            network,
        )
    compare("", "`Registry`", best(remembering, before=lambda: shutil.copy(site, fresh)), "", network)
    seconds = best(
        lambda: emitprint("identify", fresh, file, "--json"), before=lambda: shutil.copy(site, fresh)
    )
    compare("", "command", seconds, "", network)
    with serving(shutil.copy(site, fresh)) as post:
        compare("", "HTTP", best(lambda: post("identify", file), 1), "", network)

    count, singles = 300, [test[row : row + 1] for row in range(300)]
    forward = eager_encoder("dpr", test[:count])
    network = best(lambda: forward(1), 15) / count
    seconds = best(lambda: [identifier.predict(one.iq) for one in singles], 15) / count
    compare("Identify one frame", "`Identifier`", seconds, "resnet1d, batch of one", network)
    with Registry(site) as registry:
        seconds = best(lambda: [registry.identify(one, remember=False) for one in singles], 15) / count
        compare("", "`Registry`, not remembering", seconds, "", network)
        seconds = best(lambda: [registry.identify(one) for one in singles], 1) / count
        compare("", "`Registry`", seconds, "", network)


def enrolling(data, scratch):
    """The baseline trains a network, which takes minutes."""
    enrolment, _ = testbed(data)
    file, site = data / "testbed" / "enroll.npz", scratch / "site.db"

    def in_registry():
        with Registry(site) as registry:
            registry.enroll(load(file))

    def cleared():
        site.unlink(missing_ok=True)

    times = {
        "`Identifier`": best(lambda: Identifier().fit(enrolment)),
        "`Registry`": best(in_registry, before=cleared),
        "command": best(lambda: emitprint("enroll", site, file), before=cleared),
    }
    with serving(scratch / "served.db") as post:
        times["HTTP"] = best(lambda: post("enroll", file), 1)
    training = best(lambda: Identifier("dpr").fit(enrolment), 1)
    for number, (interface, seconds) in enumerate(times.items()):
        work, baseline = ("", "") if number else ("Enrol 5,400 frames", "training and fitting `dpr`")
        compare(work, interface, seconds, baseline, training)


def published(data, scratch):
    """Two epochs give a network of the same cost as a finished one."""
    enrolment, test = testbed(data)
    many = repeated(test, BASELINE_FRAMES)
    for recipe in ("vq", "dpr"):
        identifier, forward = Identifier(f"{recipe}:epochs=2").fit(enrolment), eager_encoder(recipe, many)
        seconds, network = best(partial(identifier.predict, many)), best(partial(forward, BATCH))
        compare(
            f"`{recipe}`, 10,240 frames", "`Identifier`", seconds, "its encoder in eager PyTorch", network
        )


def recordings(data, scratch):
    file = join_tesla(data, scratch / "joined_433.92M_250k.cu8", 10**9)
    site, fresh = scratch / "site.db", scratch / "fresh.db"
    emitprint("enroll", site, data / "tesla" / "enroll")
    decoder = best(lambda: run("rtl_433", "-r", file), 2)
    compare(
        "Detect in 1 GB",
        "command",
        best(lambda: emitprint("detect", file, "--json"), 2),
        "`rtl_433 -r`",
        decoder,
    )
    compare("", "library", best(lambda: sum(map(len, load(file).batches(Reading()))), 2), "", decoder)

    def in_library():
        with Registry(fresh) as registry:
            registry.identify(load(file))

    def restore():
        shutil.copy(site, fresh)

    seconds = best(lambda: emitprint("identify", fresh, file, "--json"), 2, restore)
    compare("Identify in 1 GB", "command", seconds, "`rtl_433 -r`", decoder)
    compare("", "library", best(in_library, 2, restore), "", decoder)
    with serving(shutil.copy(site, fresh)) as post:
        compare("", "HTTP", best(lambda: post("identify", file), 1), "", decoder)
    compare(
        "", "`scan`", best(lambda: emitprint("scan", site, file, "--out", scratch / "scan"), 1), "", decoder
    )


def packets(data, scratch):
    """Simulated traffic from ten devices, read from a SigMF file, identified and remembered."""
    for signal, rate, per_device, gap in (
        ("wifi:addresses=false", 20e6, 300, 0.55e-3),
        ("wifi", 20e6, 300, 0.55e-3),
        ("lora", 1e6, 10, 0.1),
        ("adsb", 2e6, 500, 1.3e-3),
        ("ble", 4e6, 200, 3.1e-3),
    ):
        name = signal.partition(":")[0]
        simulated, site, fresh = (
            Site(name, seed=11, sample_rate=rate),
            scratch / f"{signal[:6]}.db",
            scratch / "fresh.db",
        )
        enrolment = simulated.recording(10, 12).write(scratch / "enrolment")
        emitprint("enroll", site, enrolment, "--signal", signal, "--device-from", "annotation")
        traffic = simulated.recording(10, per_device, take=1, gap=gap)
        file, lasting = traffic.write(scratch / "traffic"), traffic.samples / rate

        def in_library(file=file, fresh=fresh):
            with Registry(fresh) as registry:
                registry.identify(load(file))

        def restore(site=site, fresh=fresh):
            shutil.copy(site, fresh)

        work = f"`{signal}`, {rate / 1e6:g} MS/s, {10 * per_device / lasting:.0f} packets a second"
        compare(work, "library", best(in_library, 2, restore), "real time", lasting)
        compare(
            "",
            "command",
            best(partial(emitprint, "identify", fresh, file, "--json"), 2, restore),
            "",
            lasting,
        )


if __name__ == "__main__":
    sections = [start_up, frames, published, recordings, packets, enrolling]
    main(__doc__, sections, "Work", "Through", "Time", "Baseline", "Its time", "Ratio")
