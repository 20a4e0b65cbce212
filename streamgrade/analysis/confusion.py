"""A label field's confusion matrix, and the figures of each label."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamgrade.analysis.statistics import ratio
from streamgrade.grading.extract.normalisers import NO_LABEL

# A model can invent labels without end, so the rarest share one row and column.
MAX_LABELS = 100
OTHER_LABELS = "<other>"

# The labels that get a row of their own, by the numbers that stand for them in a view.
LabelNames = Mapping[int, str]


def confusion_figures(
    gold: NDArray[np.int64], predicted: NDArray[np.int64], names: LabelNames
) -> dict[str, Any]:
    numbers, places = np.unique(np.concatenate([gold, predicted]), return_inverse=True)
    found = [names.get(n, OTHER_LABELS) if n else NO_LABEL for n in numbers.tolist()]
    own = sorted(set(found) - {OTHER_LABELS, NO_LABEL})
    labels = [*own, *([OTHER_LABELS] if OTHER_LABELS in found else []), NO_LABEL]
    index = {label: place for place, label in enumerate(labels)}
    rows, columns = np.split(np.array([index[label] for label in found], np.int64)[places], 2)
    # Tests hold this to scikit-learn's, which takes longer to load than the rest of a report.
    size = len(labels)
    matrix = np.bincount(rows * size + columns, minlength=size * size).reshape(size, size)
    figures = {}
    for place, label in enumerate(own):
        right, support, given = matrix[place, place], matrix[place].sum(), matrix[:, place].sum()
        figures[label] = {
            "precision": ratio(right, given),
            "recall": ratio(right, support),
            "f1": ratio(2 * right, support + given),
            "support": int(support),
            "predicted": int(given),
        }
    return {"confusion": {"labels": labels, "matrix": matrix.tolist()}, "labels": figures}
