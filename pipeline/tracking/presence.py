"""Whether a mask is of the object. While that is hidden, the model tends to outline what took its place."""

import cv2
import numpy as np

# The less of a mask has colours that the object has shown before, the surer the model must be.
# Its logit of presence is about 8 for an object in plain view, and 3 for one among others like it.
FAMILIAR_SHARES, LEAST_LOGITS = (0.2, 0.35, 0.9), (7.0, 2.5, 0.0)
BINS = 12  # along each axis of CIELAB


class Appearance:
    """The colours that one object has shown."""

    def __init__(self) -> None:
        self._known = np.zeros((BINS,) * 3, np.float32)

    def accepts(self, picture: np.ndarray, logits: np.ndarray, presence: float) -> bool:
        """Judge a mask, and learn from it if it is of the object."""
        small = cv2.resize(picture, logits.shape, interpolation=cv2.INTER_AREA)
        pixels = (logits > 0).view(np.uint8)
        counts = cv2.calcHist(
            [cv2.cvtColor(small, cv2.COLOR_BGR2LAB)], [0, 1, 2], pixels, [BINS] * 3, [0, 256] * 3
        )
        shares = counts / max(1, counts.sum())
        familiar = np.minimum(shares, 2 * self._known).sum() if self._known.any() else 1
        if not pixels.any() or presence < np.interp(familiar, FAMILIAR_SHARES, LEAST_LOGITS):
            return False
        self._known = np.maximum(self._known, shares)
        return True
