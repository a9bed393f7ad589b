"""Draws the results of `grid.py --json` as the README's chart."""

import argparse
import json
from pathlib import Path

import matplotlib.pyplot as plt

SERIES = {"fbgemm": ("FBGEMM", "#9aa5b1"), "rowq": ("RowQ", "#1f6feb")}
TITLES = {"cache": "Table in cache", "dram": "Table in DRAM"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("image", type=Path, help="an .svg or .png file")
    options = parser.parse_args()
    results = json.loads(options.results.read_text())

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "rowq", "font.size": 9})
    summaries = [summary for summary in results["summary"] if summary["threads"] == 1]
    figure, panels = plt.subplots(
        1, len(summaries), figsize=(10, 3.4), layout="constrained", squeeze=False
    )
    for axes, summary in zip(panels[0], summaries):
        group = summary["group"]
        cases = [c for c in results["cases"] if c["threads"] == 1 and c["group"] == group]
        for side, (key, (label, color)) in enumerate(SERIES.items()):
            heights = [c["ns/row"] * c["seconds"][key] / c["seconds"]["rowq"] for c in cases]
            places = [index + 0.4 * side - 0.2 for index in range(len(cases))]
            bars = axes.bar(places, heights, 0.4, label=label, color=color)
        axes.bar_label(bars, [f"{case['speedup']:.1f}x" for case in cases], fontsize=8)
        names = [case["name"].split() for case in cases]
        axes.set_xticks(range(len(cases)), [f"{name[1]}\n{name[-1]}" for name in names])
        axes.set_title(f"{TITLES[group]}: {summary['mean']:.2f}x (geometric mean)")
        axes.set_ylabel("ns per row, lower is better")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0][0].legend(frameon=False)
    figure.supxlabel(f"Format and columns. One thread of {results['machine']['cpu']}.", fontsize=9)
    figure.savefig(options.image, facecolor="white", metadata={"Date": None})


if __name__ == "__main__":
    main()
