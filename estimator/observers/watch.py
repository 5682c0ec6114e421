"""What an observer expects of its measurements: intervals, which readings to skip, and alarms.

`gains.calibration` reads all of it off a healthy log. It is in the network's own units.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from estimator.nn.equations import Array, clip, split
from estimator.nn.network import Floats, Network, check_shape
from estimator.observers.gains import Memory

# By their codes. Where several apply, the last one is given.
ALARMS = ("", "drift", "bias", "stuck", "outlier")
OUTLIER = len(ALARMS) - 1
SPANS = (4, 32)  # the readings over which the residual is averaged
CALM = 10  # readings within the gate that must come before one is skipped
DISARMING = 10  # rows without alarms that a missing input brings
RECOVERY = 100  # and more than a start-up takes, if the residual shows that it mattered
NOVELTY, FADING = 5.0, 0.98  # the second is the share of it that is left after a row
NEVER = 1e30  # a limit that nothing passes; finite, for float32 and for C


@dataclass(frozen=True, eq=False)
class Watch:
    """Limits for each output, along the last axis.

    A reading is an outlier, and is skipped, if its residual passes `gate` after CALM that did not,
    so a lasting step gets through on its second row. One that passes `far` is skipped at any time,
    unless it is near the reading before it and yet another number: a marker repeats exactly.

    A model errs most where it has not been. So while the state is outside `visited`, and for a
    while after, `gate`, `bias` and `drift` are wider: by NOVELTY times the share by which it is.
    """

    widths: Floats  # (horizon, outputs): half of a 95% interval, 1, 2, … rows ahead
    startup: Floats  # (rows, outputs): the same on the first rows. Alarms wait for as many
    gap: Floats  # the most rows that usually pass without a reading
    gate: Floats
    far: Floats
    bias: Floats  # (SPANS, outputs): for the exponential means of the residual
    drift: Floats  # for the disturbance's integrators
    stuck: Floats  # for the number of times that a reading repeats
    visited: Floats  # (2, state): the least and greatest of each entry

    def check(self, network: Network) -> None:
        """Refuse limits for another number of outputs."""
        rows = {
            "widths": max(len(self.widths), 1),
            "startup": len(self.startup),
            "bias": len(SPANS),
        }
        for name, array in vars(self).items():
            shape = (rows[name], network.outputs) if name in rows else (network.outputs,)
            check_shape(
                f"the alarms' {name}", array, (2, network.size) if name == "visited" else shape
            )

    def half_widths(self, rows: Any, age: Floats, ahead: Any = 0) -> Floats:
        """After `rows` rows, `age` of them with no reading, for the output `ahead` + 1 rows on."""
        horizon = (ahead + (age - self.gap).clip(0)).clip(0, len(self.widths) - 1).astype(int)
        startup = np.vstack([self.startup, 0 * self.gap])[np.minimum(rows, len(self.startup))]
        return np.maximum(np.take_along_axis(self.widths, horizon, axis=0), startup)

    def memory(self) -> Memory:
        """What it adds to the observer's memory."""
        first = {"alarm": 0.0, "age": 0, "wait": len(self.startup), "calm": 0, "repeats": 0}
        first |= {"reading": NEVER, "novelty": 0} | {f"mean {span}": 0 for span in SPANS}
        return {name: np.full((1, len(self.gap)), float(value)) for name, value in first.items()}

    def screen(
        self, xp: Any, memory: Memory, u: Array, reading: Array, residual: Array, state: Array
    ) -> tuple[Array, Memory]:
        """Which readings to use, and the next memory. `residual` is 0 where one is missing."""
        low, high = self.visited
        x, integrators = split(state, [len(low), len(self.gap)])
        outside = abs(x - clip(xp, x, low, high)) @ (NOVELTY / (high - low))[:, None]
        novelty = xp.maximum(FADING * memory["novelty"], outside)
        present, size, room = xp.isfinite(reading), abs(residual), 1 + novelty
        lost = (~xp.isfinite(u)).any(axis=1, keepdims=True)
        wait = memory["wait"] + (DISARMING * lost + 2 * (memory["age"] > self.gap + CALM))
        reading = xp.where(present, reading, memory["reading"])
        change, large, armed = abs(reading - memory["reading"]), size > room * self.gate, wait < 1
        sudden, follows = large & (memory["calm"] > CALM - 1), (change > 0) & (change < self.far)
        outlier = (sudden & armed) | ((size > self.far) & ~follows)
        used, longest = present & ~outlier, len(self.startup) + RECOVERY
        after = {
            "age": (memory["age"] + 1) * ~used,
            "wait": xp.clip(xp.where(sudden & ~(armed | outlier), longest, wait - 1), 0, longest),
            "calm": (memory["calm"] + present) * ~large,
            "repeats": (memory["repeats"] + present) * ~(change > 0),
            "reading": reading,
            "novelty": novelty,
        }
        alarm = 1.0 * (abs(integrators) > room * self.drift) if integrators.shape[1] else 0.0
        for span, limit in zip(SPANS, self.bias, strict=True):
            mean = memory[f"mean {span}"]
            after[f"mean {span}"] = mean = ((residual - mean) / span * used + mean) * armed
            alarm = xp.where(abs(mean) > room * limit, 2.0, alarm)
        alarm = xp.where(after["repeats"] > self.stuck, 3.0, alarm * armed)
        return used, after | {"alarm": xp.where(outlier, float(OUTLIER), alarm)}
