import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from django.urls import reverse

from oscweb.library.grids import add_grid
from oscweb.library.models import Grid
from tests.web.library.conftest import file
from tests.web.working import work

CASES = Path(find_spec("andes").origin).parent / "cases/kundur"
DYR = (CASES / "kundur_full.dyr").read_bytes()


@pytest.fixture
def grid(project, owner):
    add_grid(project, owner, [file("two-area.raw", (CASES / "kundur.raw").read_bytes())])
    work()
    return Grid.objects.get()


def test_a_dyr_joins_a_stored_raw_and_a_second_one_makes_another_grid(browser, grid):
    url = reverse("grid-read", args=[grid.pk])
    assert "Add machine data" in browser.get(grid.get_absolute_url()).text
    assert "Give one PSS/E .dyr file" in browser.post(url, {"files": file("notes.txt", b"x")}, follow=True).text
    browser.post(url, {"files": file("machines.dyr", DYR)})
    work()
    page = browser.get(grid.get_absolute_url()).text
    assert "4 were read exactly, 0 approximated and 0 left out" in page and "Swing modes" in page

    browser.post(url, {"files": file("machines.dyr", DYR.replace(b"TGOV1", b"TGOV9"))})
    work()
    other, same = Grid.objects.all()
    assert same.pk == grid.pk and same.sources[1].read_bytes() == DYR
    assert other.topology["units"] == {"exact": 0, "approximated": 4, "left_out": 0}


def test_rest_adds_a_dyr_too(api, owner, grid):
    url = f"/api/v1/grids/{grid.pk}/"
    assert api(owner).post(f"{url}read/", {"dyr": file("m.dyr", DYR)}, format="multipart").status_code == 202
    work()
    assert len(api(owner).get(url).json()["topology"]["modes"]) == 3


def test_a_grid_that_an_earlier_release_read_opens_and_can_be_read_again(browser, grid):
    stored = next(Path(grid.sources[0]).parents[2].rglob("result.json"))
    earlier = {key: value for key, value in json.loads(stored.read_text()).items() if key not in ("modes", "units")}
    stored.write_text(json.dumps(earlier))
    assert "Read it again" in browser.get(grid.get_absolute_url()).text
    browser.post(reverse("grid-read", args=[grid.pk]))
    work()
    assert "modes" in Grid.objects.get().topology
