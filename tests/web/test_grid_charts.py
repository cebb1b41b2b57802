import json

from engine.context import Context
from engine.grids import load_grid
from engine.grids.layout import topology
from engine.jobs import find_job
from engine.simulation.electromechanical.settings import SimulateSettings
from oscweb.charts import Outcome, simulation
from oscweb.charts.theme import figure_json
from oscweb.charts.topology import topology_figure


def test_the_heatmap_tells_meters_apart_and_points_along_the_energy():
    drawn = topology(load_grid("kundur"))
    flows = [{"bus": "6", "far_bus": "5", "flow": -0.5}] * 2 + [{"bus": "7", "far_bus": "8", "flow": 0.01}]
    _, arrow, unmetered, metered = topology_figure(drawn, {"1": 0.9}, flows, ["6", "7"]).data
    x_of = {bus["bus"]: bus["x"] for bus in drawn["buses"]}
    assert (arrow.x[0], arrow.x[-1]) == (x_of["5"], x_of["6"])
    assert [row[0] for row in metered.customdata] == ["6", "7"] and metered.marker.symbol != unmetered.marker.symbol
    assert (list(unmetered.customdata[-1]), unmetered.marker.color[-1]) == (["1", "bus=1"], 0.9)


def test_a_large_grid_is_a_few_traces_and_its_names_stay_text(tmp_path):
    (tmp_path / "ring.csv").write_text("from,to\n" + "".join(f"<b>{n},<b>{(n + 1) % 500}\n" for n in range(500)))
    drawn = figure_json(topology_figure(topology(load_grid(tmp_path / "ring.csv"))))
    assert len(json.loads(drawn)["data"]) == 3 and "<b>" not in str(json.loads(drawn))


def test_the_simulation_page_shows_each_kind_and_opens_any_event(tmp_path):
    kinds = ("load", "ringdown", "quiet")
    settings = SimulateSettings(grid=("kundur",), events=4, terminals=3, kinds=kinds, layout="windows")
    find_job("simulate").execute(settings, Context(tmp_path))
    outcome = Outcome(tmp_path)
    assert [trace.name.split(",")[0] for trace in simulation.event_examples(outcome).data] == [
        "Load",
        "Ringdown",
        "Quiet",
    ]
    forced, _ = simulation.event_map(outcome).data
    assert forced.customdata == ("index=0", "index=3")
    assert simulation.one_event(outcome, 3).data[0].name == forced.hovertext[1]
