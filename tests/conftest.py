import gc

import pytest
from hypothesis import settings

from benchmarks.report import public_data

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")

# The tests of each of these folders share a server and a browser, and so a process.
TOGETHER = ("tests/browser/", "tests/web/pages/")


def pytest_itemcollected(item):
    group = next((folder for folder in TOGETHER if item.nodeid.startswith(folder)), item.nodeid.partition("::")[0])
    item.add_marker(pytest.mark.xdist_group(group))


def pytest_collection_finish():
    """Or each full garbage collection would go through torch and every other library again."""
    gc.freeze()


@pytest.fixture(scope="session")
def shared_data():
    return public_data() or pytest.skip("OSCWEB_TEST_DATA does not name the folder of public recordings")
