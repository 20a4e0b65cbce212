"""Whether a match that the agent gives 90% is right nine times in ten."""

from typing import Any

import numpy as np

from streamgrade.analysis.statistics import ratio
from streamgrade.analysis.trials import Trials
from streamgrade.grading.match.grader import CODE
from streamgrade.grading.match.rules import CORRECT_MATCH, MATCHED

# Finer near the top, where thresholds are set and most matches lie.
_EDGES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1)


def calibration(trials: Trials) -> dict[str, Any]:
    """Return the reliability diagram's bins, and the expected calibration error."""
    judged = trials["labelled"] & (trials["action"] == MATCHED)
    confidence = trials["confidence"][judged]
    bins = np.searchsorted(_EDGES[1:-1], confidence, "right")
    matches, claimed = np.bincount(bins), np.bincount(bins, confidence)
    correct = np.bincount(bins, trials["outcome"][judged] == CODE[CORRECT_MATCH])
    return {
        "matches": len(confidence),
        "error": ratio(np.abs(claimed - correct).sum(), len(confidence)),
        "bins": [
            {
                "from": _EDGES[n],
                "to": _EDGES[n + 1],
                "matches": int(matches[n]),
                "correct": int(correct[n]),
                "mean_confidence": ratio(claimed[n], matches[n]),
            }
            for n in np.flatnonzero(matches).tolist()
        ],
    }
