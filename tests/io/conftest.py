import numpy as np
import pytest

from emitprint.io.opening import open_file
from emitprint.io.sources import Overrides


@pytest.fixture(autouse=True, scope="module")
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EMITPRINT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def opened():
    """Open a file that holds one source."""

    def open_one(path, **overrides):
        (source,) = open_file(path, Overrides(**overrides))
        return source

    return open_one


@pytest.fixture(scope="session")
def noise():
    """Complex samples that every format holds exactly: multiples of 1/128."""

    def make(*shape, seed=0):
        counts = np.random.default_rng(seed).integers(-128, 128, (*shape, 2))
        return (counts / 128).astype(np.float32).view(np.complex64)[..., 0]

    return make
