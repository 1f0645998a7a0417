"""Synthetic radios with known flaws: `ook` and `fsk` sensors, `wifi`, `lora`, `adsb` and `ble`.

A `Site` is a population of transmitters of one model. A device's hardware depends only on the seed and
its number, so separate calls make an enrolment and a later test with strangers:

    site = Site("wifi", seed=1, snr_db=20)
    enrolment = site.frames(devices=10, packets=30, receivers=3, equalised=True)  # tx00-tx09, rx00-rx02
    later = site.frames(devices=15, packets=10, receivers=[3], days=[1], equalised=True)
    later.iq, later.device, later.receiver, later.day, later.claimed, later.group

A count stands for `range(count)`. The same call gives the same samples; `take=1` gives fresh packets.
A recording is an `emitprint.io.sources.Recording`, made as it is read:

    site = Site("ook:code=ppm,repeats=3", seed=1, sample_rate=1e6, offset=150e3, level_dbfs=3)  # it clips
    recording = site.recording(devices=[0, 1, 7], packets=5, day=1, temperature=5, spoofers={7: 0})
    samples = np.concatenate([block.samples for block in recording.blocks()])
    recording.annotations, recording.claimed  # each packet's start, length and true device; its address
    recording.write("today")  # today.sigmf-meta and today.sigmf-data

There tx07 sends the exact bits of tx00. `site.transmitters(range(10))` gives the true traits, and
`Site(traits={"carrier_ppm": Spread(unit=2)})` replaces one.
"""

from emitprint.simulate.hardware import Spread
from emitprint.simulate.recording import SimulatedRecording
from emitprint.simulate.site import Site

__all__ = ["SimulatedRecording", "Site", "Spread"]
