"""The namespace that `equations` runs on when it is compiled: functions of one number."""

from numba import njit

minimum, maximum = min, max


@njit(fastmath={"contract"}, error_model="numpy")
def tanh(a: float) -> float:
    """tanh to within 1e-15, without a call or a branch, so that loops over it vectorise.

    The [7/6] Padé fraction gives tanh(a / 8), and tanh 2y = 2 tanh y / (1 + tanh² y) is applied
    to it three times.
    """
    y = max(-2.5, min(2.5, 0.125 * a))
    square = y * y
    top = y * (135135.0 + square * (17325.0 + square * (378.0 + square)))
    bottom = 135135.0 + square * (62370.0 + square * (3150.0 + square * 28.0))
    for _ in range(3):
        top, bottom = 2.0 * top * bottom, top * top + bottom * bottom
    return top / bottom
