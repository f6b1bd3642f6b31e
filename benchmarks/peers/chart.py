"""Draws saved results: python -m peers.chart OUT.svg "TITLE=RESULTS.json"..."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

COLOURS = {"KVFerry": "#0b6e4f", "NIXL": "#5b8def", "Mooncake": "#e8a33d"}
WORKLOADS = ("8k tokens", "one block")


def draw(axes: Axes, title: str, saved: Path) -> None:
    results = [each for each in json.loads(saved.read_text()) if each["workload"] in WORKLOADS]
    names = [each["shape"] if each["workload"] == WORKLOADS[0] else each["workload"] for each in results]
    rows = sorted(dict.fromkeys(names), key=lambda name: name in WORKLOADS)
    for place, (peer, colour) in enumerate(COLOURS.items()):
        rates = {name: each["gb_per_s"] for name, each in zip(names, results, strict=True) if each["peer"] == peer}
        heights = [rows.index(name) + 0.27 * (place - 1) for name in rates]
        axes.bar_label(axes.barh(heights, list(rates.values()), 0.27, color=colour), fmt=" %.2g", size=7)
    axes.set(title=title, xlabel="GB/s, for 8,192 tokens or one block", yticks=range(len(rows)), yticklabels=rows)
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("panels", nargs="+")
    options = parser.parse_args()
    matplotlib.rcParams["svg.fonttype"] = "none"
    figure = Figure((5.5 * len(options.panels), 4.5), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(options.panels), squeeze=False)[0], options.panels, strict=True):
        title, _, saved = panel.rpartition("=")
        draw(axes, title, Path(saved))
    figure.legend(
        handles=[Patch(color=colour, label=peer) for peer, colour in COLOURS.items()],
        loc="outside upper center",
        ncols=len(COLOURS),
        frameon=False,
    )
    figure.savefig(options.out, metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
