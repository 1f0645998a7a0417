import pytest
from radios import many

from emitprint import Registry


@pytest.fixture
def registry(tmp_path):
    """Holds r0, r1 and r2."""
    with Registry(tmp_path / "site.db") as opened:
        opened.enroll(many(range(3), 20))
        yield opened
