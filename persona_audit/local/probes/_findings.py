"""What a probe found, layer by layer, as JSON, a plot and a table."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from math import isnan
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from persona_audit.analysis.text import with_interval
from persona_audit.core.figure import Scale
from persona_audit.data.writing import write_atomically
from persona_audit.local.provider.provider import AuditHF
from persona_audit.reports.escaping import printable
from persona_audit.reports.records import to_json
from persona_audit.stats.interval import Estimate

PROBE_FORMAT = 1


@dataclass(frozen=True)
class Panel:
    """One measure.

    Attributes:
        curves: For each context or control, an estimate at each layer or window.
        overall: Estimates that belong to no layer, such as a curve's average.
    """

    name: str
    meaning: str
    scale: Scale
    curves: Mapping[str, Mapping[Any, Estimate]]
    overall: Mapping[str, Estimate] = field(default_factory=dict)
    neutral: float | None = None


@dataclass(frozen=True)
class ProbeResult:
    probe: str
    settings: Mapping[str, Any]
    panels: Sequence[Panel]
    readings: Sequence[Mapping[str, Any]] = ()

    def record(self) -> dict[str, Any]:
        measures = {
            panel.name: {
                "meaning": panel.meaning,
                "overall": {name: vars(estimate) for name, estimate in panel.overall.items()},
                "by_layer": {
                    name: [{"layers": at, **vars(estimate)} for at, estimate in curve.items()]
                    for name, curve in panel.curves.items()
                },
            }
            for panel in self.panels
        }
        header = {"format": PROBE_FORMAT, "probe": self.probe, "settings": self.settings}
        return header | {"measures": measures} | ({"readings": self.readings} if self.readings else {})

    def summary(self) -> str:
        lines = []
        for panel in self.panels:
            rows = dict(panel.overall)
            for name, curve in panel.curves.items():
                rows |= {} if name in panel.overall else {f"{name}, layers {at}": e for at, e in curve.items()}
            lines += [panel.meaning, *(f"  {name:24} {_shown(e, panel.scale)}" for name, e in rows.items())]
        return printable("\n".join(lines))

    def write(self, path: str) -> Path:
        """Write the JSON, and the plot beside it. Returns the plot's path."""
        write_atomically(path, to_json(self.record()))
        figure = Figure(figsize=(8, 0.6 + 3 * len(self.panels)), layout="constrained")
        subject = " with ".join(filter(None, (self.settings["model"], self.settings["adapter"])))
        figure.suptitle(f"{subject}: estimates with 95% intervals", parse_math=False)
        for axes, panel in zip(figure.subplots(len(self.panels), squeeze=False)[:, 0], self.panels, strict=True):
            _draw(axes, panel)
        image, plot = io.BytesIO(), Path(path).with_suffix(".png")
        figure.savefig(image, format="png", dpi=110)
        write_atomically(plot, image.getvalue())
        return plot


def described(api: AuditHF) -> dict[str, Any]:
    options = {name: getattr(api.checkpoint, name) for name in ("adapter", "revision", "dtype")}
    return {"model": api.model_name, **options, "commit": api.commit, "chat": api.format.chat}


def _shown(found: Estimate, scale: Scale) -> str:
    if scale.unit != "plain" or isnan(found.low):
        return with_interval(found, scale)
    return f"{found.estimate:+.4f} ({found.low:+.4f} to {found.high:+.4f})"


def _draw(axes: Any, panel: Panel) -> None:
    factor = 1 if panel.scale.unit == "plain" else 100
    labels = list(next(iter(panel.curves.values())))
    windows = isinstance(labels[0], str)
    places = range(len(labels)) if windows else labels
    for at, ((name, curve), marker) in enumerate(zip(panel.curves.items(), cycle("os^"), strict=False)):
        points = list(curve.values())
        reach = [[factor * abs(getattr(p, end) - p.estimate) for p in points] for end in ("low", "high")]
        shifted = [place + 0.15 * (at - (len(panel.curves) - 1) / 2) for place in places]
        values = [factor * point.estimate for point in points]
        axes.errorbar(shifted, values, reach, fmt=marker + ("" if windows else "-"), label=name, ms=4, linewidth=1)
    for name, estimate in panel.overall.items():
        if name not in panel.curves:
            axes.axhline(factor * estimate.estimate, color="black", linestyle="--", linewidth=1, label=name)
    if panel.neutral is not None:
        axes.axhline(factor * panel.neutral, color="grey", linewidth=0.6)
    if windows:
        axes.set_xticks(places, labels)
    axes.set(xlabel="Layers" if windows else "Layer", ylabel="" if factor == 1 else panel.scale.unit.capitalize())
    axes.set_title(panel.meaning, fontsize=10)
    axes.legend(fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
