"""How far a device's clock is ahead of its count of samples, through the jitter of its stamps."""

import math
from dataclasses import dataclass

MEMORY = 1000.0  # stamps
SETTLED = 8
OUTLIERS_THAT_CONFIRM = 3


@dataclass(slots=True)
class Trend:
    """A least-squares line that forgets slowly, skips outliers, and starts afresh after a step."""

    level: float = 0.0  # at the latest stamp
    slope: float = 0.0
    latest: float = 0.0
    weight: float = 0.0
    mean_time: float = 0.0
    mean_lag: float = 0.0
    variance: float = 0.0
    covariance: float = 0.0
    scatter: float = 0.0
    outliers: int = 0
    steps: int = 0  # how often it has started afresh

    def at(self, time: float) -> float:
        return self.level + self.slope * (time - self.latest)

    @property
    def doubt(self) -> float:
        """The standard error at the end of the line, from the mean absolute `scatter`."""
        return 2.5 * self.scatter / math.sqrt(self.weight or 1)

    def afresh(self) -> "Trend":
        """A new line from this level. The stamps will scatter as they did."""
        is_known = self.steps or self.weight >= SETTLED
        if not is_known:
            return Trend(self.level)
        return Trend(self.level, scatter=self.scatter, steps=self.steps + 1)

    def expect_step(self) -> None:
        """After a gap, a step is likely: take the next outlier for one."""
        self.outliers = OUTLIERS_THAT_CONFIRM - 1

    def add(self, time: float, lag: float) -> None:
        error = abs(lag - self.at(time))
        if (self.steps or self.weight >= SETTLED) and error > 8 * self.scatter + 2e-6:
            self.outliers += 1
            if self.outliers < OUTLIERS_THAT_CONFIRM:
                return
            self.weight, self.steps = 0.0, self.steps + 1
        self.outliers = 0
        self.weight = min(self.weight + 1, MEMORY)
        gain = 1 / self.weight
        self.scatter += max(gain, 0.02) * (error - self.scatter) if self.weight > 1 else 0.0
        later, higher = time - self.mean_time, lag - self.mean_lag
        self.mean_time += gain * later
        self.mean_lag += gain * higher
        self.variance = (1 - gain) * (self.variance + gain * later * later)
        self.covariance = (1 - gain) * (self.covariance + gain * later * higher)
        self.slope = (
            max(-0.05, min(0.05, self.covariance / self.variance)) if self.variance else 0.0
        )
        self.level, self.latest = self.mean_lag + self.slope * (time - self.mean_time), time
