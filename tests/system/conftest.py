import pytest

from tests.running import Cluster


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path, lease_seconds=2) as cluster:
        yield cluster
