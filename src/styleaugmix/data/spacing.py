"""When two spacings count as the same."""

# Scanners' "40x" differ by about this much, and resampling by so little would only blur.
_SAME_WITHIN = 0.02


def scaled_side(pixels: int, scale: float) -> int:
    return pixels if abs(scale - 1) <= _SAME_WITHIN else max(1, round(pixels * scale))
