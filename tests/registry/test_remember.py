from radios import bursts, many

from emitprint.registry.sightings import Judged


def test_verdicts_stored_after_a_purge_leave_no_trace_of_the_device(registry):
    theirs = bursts(0, 4, take=1)
    judged = [Judged.of(*registry.judge(), frames) for frames in (theirs, many([0, 1], 4, take=2))]
    registry.forget("r0", purge=True)
    registry.remember(judged)
    assert [sighting.nearest for sighting in registry.sightings()] == ["r1"] * 4
    assert theirs.iq[0, :8].tobytes() not in registry.path.read_bytes()


def test_activity_counts_each_device_by_time_and_follows_merges(registry):
    registry.identify(bursts(0, 4, take=1, timestamp=[990, 1000, 1009, 1010]))
    registry.identify(bursts(1, 2, take=1, timestamp=[1001, 1035]))
    registry.identify(bursts(6, 1, timestamp=1002))
    registry.merge("r0", "r1")
    cells = {(cell.start, cell.device): cell.bursts for cell in registry.activity(1000, 10)}
    assert cells == {(1000, "r0"): 3, (1000, None): 1, (1010, "r0"): 1, (1030, "r0"): 1}
