import pytest
from hypothesis import settings

from benchmarks.report import public_data

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    return public_data() or pytest.skip("OSCWEB_TEST_DATA does not name the folder of public recordings")
