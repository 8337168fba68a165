"""Learning curves, in the SVG coordinates of the report's template."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from nmt_baselines.records import TrainingSummary

_MAX_CURVE_POINTS = 150
_MAX_TICK_INTERVALS = 6
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 400, 10, 220  # the plot area within a 420 × 260 view box

Curve = list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x_ticks: list[tuple[float, str]]  # coordinate, label
    y_ticks: list[tuple[float, str]]
    curves: list[Curve]  # one per run, last point first


def build_learning_charts(trainings: Sequence[TrainingSummary], validation_name: str) -> list[Chart]:
    validations = [training["validations"] for training in trainings]
    bleu_curves = [[(record["seconds"] / 60, record["bleu"]) for record in records] for records in validations]
    loss_curves = [[(record["seconds"] / 60, record["loss"]) for record in records] for records in validations]
    training_curves: list[Curve] = [
        [(record["step"], record["loss"]) for record in training["losses"]] for training in trainings
    ]
    return [
        _build_chart(f"Greedy BLEU on {validation_name}", "minutes", bleu_curves),
        _build_chart(f"Loss on {validation_name}", "minutes", loss_curves),
        _build_chart("Training loss", "steps", training_curves),
    ]


def _build_chart(title: str, x_label: str, curves: list[Curve]) -> Chart:
    x_ticks, y_ticks = (_compute_ticks(max(point[axis] for curve in curves for point in curve)) for axis in (0, 1))

    def scale_x(x: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * x / x_ticks[-1], 1)

    def scale_y(y: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * y / y_ticks[-1], 1)

    # Downsampling from the end always keeps the last point.
    downsampled_curves = (curve[:: -math.ceil(len(curve) / _MAX_CURVE_POINTS)] for curve in curves)
    return Chart(
        title=title,
        x_label=x_label,
        x_ticks=[(scale_x(tick), f"{tick:,g}") for tick in x_ticks],
        y_ticks=[(scale_y(tick), f"{tick:g}") for tick in y_ticks],
        curves=[[(scale_x(x), scale_y(y)) for x, y in curve] for curve in downsampled_curves],
    )


def _compute_ticks(max_value: float) -> list[float]:
    """Return ticks from 0 to at least `max_value`, at an interval of 1, 2 or 5 times a power of 10."""
    max_value = max_value if max_value > 0 else 1
    min_interval = max_value / _MAX_TICK_INTERVALS
    magnitude = 10 ** math.floor(math.log10(min_interval))
    interval = next(magnitude * factor for factor in (1, 2, 5, 10) if magnitude * factor >= min_interval)
    return [interval * index for index in range(math.ceil(max_value / interval) + 1)]
