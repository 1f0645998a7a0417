import shutil
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from scene import TUNING, enrol

from emitprint import Registry
from emitprint.monitor import Monitor, Watch


@pytest.fixture(scope="session")
def enrolled(tmp_path_factory):
    return enrol(tmp_path_factory.mktemp("enrolled") / "site.db")


@pytest.fixture
def site(enrolled, tmp_path):
    """The path of a registry that holds the scene's enrolled devices."""
    return shutil.copy(enrolled, tmp_path / "site.db")


@pytest.fixture
def watching(site):
    """Watches a source on a thread, and collects its verdicts and events."""

    @contextmanager
    def start(source, discover=False, on_verdicts=(), **options):
        seen = SimpleNamespace(verdicts=[], events=[])
        listeners = {"on_verdicts": [seen.verdicts.extend, *on_verdicts], "on_event": [seen.events.append]}
        with Registry(site) as registry, Monitor(registry, discover=discover, **listeners) as monitor:
            seen.registry, seen.monitor = registry, monitor
            seen.watch = Watch(monitor, source, **TUNING | options)
            seen.thread = threading.Thread(target=seen.watch.run)
            seen.thread.start()
            try:
                yield seen
            finally:
                seen.watch.stop()
                seen.thread.join()

    return start
