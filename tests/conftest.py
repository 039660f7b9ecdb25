import pytest
from hypothesis import HealthCheck, settings

from tests.running import running_service

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def service():
    with running_service() as running:
        yield running


@pytest.fixture
def client(service):
    return service.client
