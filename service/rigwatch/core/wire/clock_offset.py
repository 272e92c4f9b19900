"""Estimates the clock offset, device time − nominal time, from stamps that jitter."""

import math
from dataclasses import dataclass

MEMORY = 1000.0  # stamps
MIN_STAMPS_FOR_SCATTER = 8
OUTLIERS_FOR_STEP = 3


@dataclass(slots=True)
class ClockOffsetEstimator:
    """Recursive least squares for the line offset(t) = level + slope · (t − latest_time).

    Each new point has the weight 1 / min(n, `MEMORY`), so that old ones are forgotten. Outliers
    are skipped, and `OUTLIERS_FOR_STEP` in a row are a step of the clock, which starts a new line.
    """

    level: float = 0.0
    slope: float = 0.0  # covariance / variance
    latest_time: float = 0.0
    points: float = 0.0  # min(n, MEMORY)
    mean_time: float = 0.0
    mean_offset: float = 0.0
    variance: float = 0.0  # of time
    covariance: float = 0.0  # of time and offset
    mean_absolute_error: float = 0.0  # of the line's prediction of each new point
    outliers: int = 0  # in a row
    restarts: int = 0  # new lines that were started with a known `mean_absolute_error`

    def at(self, time: float) -> float:
        return self.level + self.slope * (time - self.latest_time)

    @property
    def standard_error(self) -> float:
        """Of `level`: 2σ / √n at the end of a fitted line, where σ ≈ 1.25 · mean absolute error."""
        return 2.5 * self.mean_absolute_error / math.sqrt(self.points or 1)

    @property
    def _knows_scatter(self) -> bool:
        return bool(self.restarts) or self.points >= MIN_STAMPS_FOR_SCATTER

    def restarted(self) -> "ClockOffsetEstimator":
        """A new line from the same level, which expects the same jitter."""
        if not self._knows_scatter:
            return ClockOffsetEstimator(self.level)
        return ClockOffsetEstimator(
            self.level, mean_absolute_error=self.mean_absolute_error, restarts=self.restarts + 1
        )

    def add(self, time: float, offset: float) -> None:
        error = abs(offset - self.at(time))
        if self._knows_scatter and error > 8 * self.mean_absolute_error:
            self.outliers += 1
            if self.outliers < OUTLIERS_FOR_STEP:
                return
            self.points, self.restarts = 0.0, self.restarts + 1
        self.outliers = 0
        self.points = min(self.points + 1, MEMORY)
        gain = 1 / self.points
        if self.points > 1:
            self.mean_absolute_error += gain * (error - self.mean_absolute_error)
        dt, dy = time - self.mean_time, offset - self.mean_offset
        self.mean_time += gain * dt
        self.mean_offset += gain * dy
        self.variance = (1 - gain) * (self.variance + gain * dt * dt)
        self.covariance = (1 - gain) * (self.covariance + gain * dt * dy)
        self.slope = self.covariance / self.variance if self.variance else 0.0
        self.level = self.mean_offset + self.slope * (time - self.mean_time)
        self.latest_time = time
