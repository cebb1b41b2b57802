"""The topology heatmap: buses coloured by how likely each is the source, and arrows for the flow of energy."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

import plotly.graph_objects as go

from oscweb.charts.theme import MUTED, figure

# Weaker flows, as shares of the strongest, would only clutter the drawing.
WEAKEST_FLOW = 0.05
MOST_ARROWS = 60
# Up to this many buses, all are labelled; beyond it, only the likeliest sources.
LABEL_ALL_UP_TO = 45
MOST_LABELS, CALLOUT_PX = 5, 36
ARROW_COLOUR = "#3A9AD9"
PROBABILITY_COLOURS = [[0, "#C9CED4"], [0.1, "#FDD49E"], [0.5, "#EF6548"], [1, "#A50F15"]]

Row = Mapping[str, Any]


def topology_figure(
    topology: Row,
    bus_scores: Mapping[str, float] | None = None,
    flows: Sequence[Row] = (),
    metered_buses: Collection[str] = (),
) -> go.Figure:
    """`topology` is what the job `inspect-grid` gives, and the rest comes from an event's localization."""
    buses = {bus["bus"]: bus for bus in topology["buses"]}
    scores, metered = bus_scores or {}, set(metered_buses)
    size = max(4.0, min(15.0, 110 / math.sqrt(len(buses))))
    # One trace for all branches keeps a large grid quick to draw.
    ends = [(buses[branch["from"]], buses[branch["to"]]) for branch in topology["branches"]]
    x, y = ([value for first, second in ends for value in (first[axis], second[axis], None)] for axis in "xy")
    line = {"color": MUTED, "width": 0.8}
    traces = [go.Scatter(x=x, y=y, mode="lines", line=line, opacity=0.55, hoverinfo="skip", showlegend=False)]
    traces += _arrows(buses, flows, size)

    if metered:
        groups = [("Unmetered bus", "circle", buses.keys() - metered), ("Metered bus", "square", metered)]
    else:
        plants = {name for name, bus in buses.items() if bus["generator"]}
        groups = [("Bus", "circle", buses.keys() - plants), ("Generator bus", "diamond", plants)]
    likeliest = sorted((bus for bus in scores if scores[bus] >= 0.05), key=lambda bus: -scores[bus])[:MOST_LABELS]
    labelled = buses.keys() if len(buses) <= LABEL_ALL_UP_TO else ()
    for name, symbol, members in groups:
        # The likeliest are drawn last, so on top.
        shown = sorted((bus for bus in buses if bus in members), key=lambda bus: scores.get(bus, 0))
        traces.append(_markers(name, symbol, [buses[bus] for bus in shown], bus_scores, labelled, size))

    hidden = {"visible": False}
    return figure(
        *traces,
        x="",
        y="",
        height=420 if len(buses) <= LABEL_ALL_UP_TO else 620,
        xaxis=hidden,
        yaxis=hidden,
        legend={"orientation": "h", "yref": "paper", "y": 0, "yanchor": "top", "itemsizing": "constant"},
        margin={"l": 8, "r": 8, "t": 24, "b": 40},
        hovermode="closest",
        annotations=[
            _callout(buses[bus], rank) for rank, bus in enumerate(likeliest) if bus in buses.keys() - labelled
        ],
    )


def _callout(bus: Row, rank: int) -> dict[str, Any]:
    """Sources often lie side by side among other buses, so each one's name stands off in a direction of its own."""
    angle = 2 * math.pi * rank / MOST_LABELS
    place = {"x": bus["x"], "y": bus["y"], "ax": -CALLOUT_PX * math.cos(angle), "ay": CALLOUT_PX * math.sin(angle)}
    return place | {"text": bus["bus"], "arrowwidth": 1, "arrowhead": 0, "bgcolor": "#FFF", "font": {"color": "#000"}}


def _markers(
    name: str,
    symbol: str,
    buses: Sequence[Row],
    scores: Mapping[str, float] | None,
    labelled: Collection[str],
    size: float,
) -> go.Scatter:
    names = [bus["bus"] for bus in buses]
    marker: dict[str, Any] = {
        "symbol": symbol,
        "line": {"color": "#5C6670", "width": 1.2 if symbol == "square" else 0.4},
    }
    details = [_details(bus) for bus in buses]
    if scores is None:
        marker |= {"size": size, "color": "#E69F00" if symbol == "diamond" else PROBABILITY_COLOURS[0][1]}
    else:
        shares = [scores.get(bus, 0.0) for bus in names]
        marker |= {
            "size": [size + 16 * math.sqrt(share) for share in shares],
            "color": shares,
            "colorscale": PROBABILITY_COLOURS,
            "cmin": 0,
            "cmax": 1,
            "showscale": True,
            "colorbar": {
                "title": {"text": "Source probability", "side": "right"},
                "tickformat": ".0%",
                "thickness": 12,
            },
        }
        details = [f"{text}\nSource probability {share:.1%}" for text, share in zip(details, shares, strict=True)]
    return go.Scatter(
        x=[bus["x"] for bus in buses],
        y=[bus["y"] for bus in buses],
        name=name,
        mode="markers+text",
        marker=marker | {"opacity": 1},
        text=[bus if bus in labelled else "" for bus in names],
        textposition="top center",
        cliponaxis=False,
        hovertext=details,
        hoverinfo="text+name",
        customdata=[[bus, urlencode({"bus": bus})] for bus in names],
    )


def _details(bus: Row) -> str:
    facts = [bus["kv"] and f"{bus['kv']:g} kV", bus["generator"] and "generator"]
    facts.append(bus["load_mw"] and f"{bus['load_mw']:,.0f} MW of load")
    return f"Bus {bus['bus']} {bus['name']}\n{', '.join(filter(None, facts))}".strip()


def _arrows(buses: Mapping[str, Row], flows: Sequence[Row], size: float) -> list[go.Scatter]:
    """Parallel circuits add up to one arrow. A line that is metered at both ends counts once."""
    by_meter: dict[tuple[str, str], float] = {}
    for flow in flows:
        if flow["bus"] in buses and flow["far_bus"] in buses:
            by_meter[flow["bus"], flow["far_bus"]] = by_meter.get((flow["bus"], flow["far_bus"]), 0) + flow["flow"]
    along = {pair if share > 0 else pair[::-1]: abs(share) for pair, share in by_meter.items()}
    strongest = sorted(along, key=lambda pair: -along[pair])[:MOST_ARROWS]
    traces: list[go.Scatter] = []
    for sender, receiver in strongest:
        share = along[sender, receiver] / (along[strongest[0]] or 1)
        if share < WEAKEST_FLOW:
            break
        x, y = ([buses[sender][axis] * (1 - at) + buses[receiver][axis] * at for at in (0, 0.8, 1)] for axis in "xy")
        head = {"symbol": "arrow", "angleref": "previous", "size": [0, size * (0.9 + share), 0], "opacity": 1}
        traces.append(
            go.Scatter(
                x=x,
                y=y,
                mode="lines+markers",
                name="Energy flow",
                legendgroup="flows",
                showlegend=not traces,
                line={"color": ARROW_COLOUR, "width": 1 + 2.5 * share},
                marker=head | {"line": {"width": 0}},
                # An arrow that answered the pointer would take the hover and the click from the buses at its ends.
                hoverinfo="skip",
            )
        )
    return traces
