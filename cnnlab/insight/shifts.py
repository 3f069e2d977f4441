"""How the answer changes as the image moves."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from cnnlab.errors import UserError
from cnnlab.fields import checked
from cnnlab.insight.specimen import Specimen

Border = Literal["reflect", "wrap"]


def shift_probabilities(
    net: Specimen, images: ArrayLike, shifts: Sequence[int], border: Border = "reflect"
) -> np.ndarray:
    """(N, shifts, classes): the probabilities with each image moved right by each of `shifts`.

    What comes into view is the image's mirror, or with "wrap" what left it on the other side.
    """
    batch, border = net.checked(images), checked("border", border, Border)
    if not (distances := checked("shifts", list(shifts), tuple[int, ...])):
        raise UserError("Give at least one shift, as in range(-8, 9).")
    reach, width = max(map(abs, distances)), net.image_shape[1]
    padded = np.pad(batch, [(0, 0), (0, 0), (reach, reach), (0, 0)], border)
    moved = np.stack([padded[:, :, reach - by : reach - by + width] for by in distances], 1)
    return net.probabilities(moved.reshape(-1, *net.image_shape)).reshape(*moved.shape[:2], -1)
