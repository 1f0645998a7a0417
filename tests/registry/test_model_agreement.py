"""Any sequence of changes leaves the registry as it leaves a few dicts."""

import copy
import tempfile
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from radios import bursts

from emitprint import Registry

RADIOS = st.integers(0, 6)
has_devices = precondition(lambda self: self.devices)


def rows(frames):
    return {row.tobytes() for row in frames.iq}


class RegistryAndDicts(RuleBasedStateMachine):
    @initialize()
    def open(self):
        self.folder = tempfile.TemporaryDirectory()
        self.registry = Registry(Path(self.folder.name, "site.db"))
        self.devices = {}  # name: its bursts
        self.unconfirmed = set()
        self.unknown = set()
        self.past = []
        self.enroll(0, 0, "a")

    def teardown(self):
        self.registry.close()
        self.folder.cleanup()

    def changing(self, leaving_unknown=frozenset()):
        self.past.append((copy.deepcopy(self.devices), set(self.unconfirmed), leaving_unknown))
        self.unknown -= leaving_unknown

    def held(self, names):
        return set().union(*(self.devices[name] for name in names))

    def pick(self, data):
        return data.draw(st.sampled_from(sorted(self.devices)))

    @rule(radio=RADIOS, take=st.integers(0, 1), name=st.sampled_from("abcd"))
    def enroll(self, radio, take, name):
        frames = bursts(radio, 6, take, device=name)
        self.registry.enroll(frames)
        if fresh := rows(frames) - self.held(self.devices.keys() - self.unconfirmed):
            self.changing(fresh & self.unknown)
            self.devices = {other: own - fresh for other, own in self.devices.items() if own - fresh}
            self.devices[name] = self.devices.get(name, set()) | fresh
            self.unconfirmed &= self.devices.keys() - {name}

    @has_devices
    @rule(radio=RADIOS, take=st.integers(0, 1))
    def identify(self, radio, take):
        frames = bursts(radio, 6, take)
        verdicts = self.registry.identify(frames)
        for verdict in verdicts[verdicts.accepted]:
            assert verdict.device in self.devices
            assert (verdict.verdict == "unconfirmed") == (verdict.device in self.unconfirmed)
        self.unknown -= rows(frames[verdicts.accepted])
        self.unknown |= rows(frames[verdicts.verdict == "unknown"]) - self.held(self.devices)

    @has_devices
    @rule()
    def discover(self):
        found = {new.device: rows(self.registry.frames(new.device)) for new in self.registry.discover()}
        if found:
            grouped = set().union(*found.values())
            assert grouped <= self.unknown
            assert min(map(len, found.values())) >= 5
            self.changing(grouped)
            self.devices |= found
            self.unconfirmed |= found.keys()

    @has_devices
    @rule(data=st.data())
    def rename(self, data):
        name, new_name = self.pick(data), f"renamed {len(self.past)}"
        self.registry.rename(name, new_name)
        self.changing()
        self.devices[new_name] = self.devices.pop(name)
        self.unconfirmed -= {name}

    @precondition(lambda self: len(self.devices) > 1)
    @rule(data=st.data())
    def merge(self, data):
        pair = data.draw(st.permutations(sorted(self.devices)))[:2]
        kept, absorbed = sorted(pair, key=lambda name: name in self.unconfirmed)
        assert self.registry.merge(*pair) == kept
        self.changing()
        self.devices[kept] |= self.devices.pop(absorbed)
        self.unconfirmed -= {absorbed}

    @has_devices
    @rule(data=st.data())
    def split(self, data):
        name = self.pick(data)
        if len(self.devices[name]) > 1:
            parts = {part: rows(self.registry.frames(part)) for part in self.registry.split(name, parts=2)}
            assert set().union(*parts.values()) == self.devices[name]
            self.changing()
            self.devices |= parts
            self.unconfirmed |= parts.keys() - {name}

    @has_devices
    @rule(data=st.data())
    def forget(self, data):
        name = self.pick(data)
        self.registry.forget(name)
        self.changing()
        del self.devices[name]
        self.unconfirmed -= {name}

    @precondition(lambda self: self.past)
    @rule()
    def undo(self):
        self.registry.undo()
        self.devices, self.unconfirmed, returning = self.past.pop()
        self.unknown = (self.unknown | returning) - self.held(self.devices)

    @invariant()
    def they_agree(self):
        stored = self.registry.frames()
        assert {
            name: rows(stored[stored.device == name]) for name in self.registry.roster.names
        } == self.devices
        assert len(stored) == sum(map(len, self.devices.values()))
        assert {one.device for one in self.registry.devices() if not one.confirmed} == self.unconfirmed
        assert self.registry.unknown_count() == len(self.unknown)
        assert len(self.registry.history()) == len(self.past)


TestRegistryAndDicts = RegistryAndDicts.TestCase
TestRegistryAndDicts.settings = settings(max_examples=20, stateful_step_count=20, phases=[Phase.generate])
