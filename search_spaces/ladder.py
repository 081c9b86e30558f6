"""The tuning that a study gets by default: a climb over fixed rungs of the learning rate and the update scale.

The rungs are the same for every arm and every `seed`. Trials come in batches, each chosen from the results of all
earlier ones, so the order in which they finish changes nothing.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from search_spaces.ranges import Range
from search_spaces.smoothing import Curve, Params
from search_spaces.trials import Trial, TrialState

LR = "lr"
TRIALS = 11
MOST_BEYOND = 4  # trials over the budget, while the best value is the highest or lowest tried
_SURVEY = (0, 2, -2, 4, -4)  # rungs of the learning rate
_BATCH = 2
_OPTIMISM = 1.5


def span(low: float, high: float, rung: float, reach: int) -> Range:
    """The default range of a setting whose usual value is from `low` to `high`."""
    return {"low": low / rung**reach, "high": high * rung**reach, "log": True, "step": None, "rung": rung}


def _rounded(value: float) -> float:
    return float(f"{value:.12g}")


def _moved(params: Params, spans: Mapping[str, Range], name: str, rungs: int) -> Params:
    return params | {name: _rounded(params[name] * spans[name]["rung"] ** rungs)}


def default_names(spans: Mapping[str, Range]) -> list[str]:
    return [name for name, each in spans.items() if "rung" in each]


def known_before(index: int) -> int:
    """How many of an arm's trials must have finished before its trial `index` can be chosen."""
    return 0 if index < len(_SURVEY) else index - (index - len(_SURVEY)) % _BATCH


def is_beyond(params: Params, diverged: Params, names: Sequence[str]) -> bool:
    """Whether it is the same but for steps that are no smaller, and so no safer."""
    return params.keys() == diverged.keys() and all(
        value >= diverged[name] if name in names else value == diverged[name] for name, value in params.items()
    )


def outward(spans: Mapping[str, Range], best: Params, history: Sequence[Trial]) -> Params | None:
    """The next rung past `best`, if no value further out was tried."""
    for name in (name for name in default_names(spans) if name in best):
        tried = [trial.params[name] for trial in history if name in trial.params]
        if best[name] == max(tried):
            return _moved(best, spans, name, 1)
        if best[name] == min(tried):
            return _moved(best, spans, name, -1)
    return None


def _wishes(spans: Mapping[str, Range], curve: Curve | None, known: Sequence[Trial]) -> list[Params]:
    """The best setting's untried neighbours, and then more runs of those that may be best."""
    tried = [trial.params for trial in known]
    if curve is None:
        lowest = min(tried, key=lambda params: params[LR])
        return [_moved(lowest, spans, LR, -2 * steps) for steps in range(1, _BATCH + 1)]
    best, diverged = curve.ranked()[0], [trial.params for trial in known if trial.state == TrialState.DIVERGED]
    # An update scale is tried once, so that a best learning rate which moves does not use up the budget on it.
    near = [(name, _moved(best, spans, name, rungs)) for name in spans for rungs in (1, -1)]
    new = [
        params
        for name, params in near
        if not any(other == params if name == LR else other[name] == params[name] for other in tried)
    ]
    safe = [params for params in new if not any(is_beyond(params, each, list(spans)) for each in diverged)]
    return safe + curve.ranked(_OPTIMISM) * _BATCH


def suggest(
    spans: Mapping[str, Range], history: Sequence[Trial], curve_of: Callable[[Sequence[Trial]], Curve | None]
) -> Params:
    """An arm's next trial. `curve_of(trials)` smooths their scores, or gives None if none survived."""
    index = len(history)
    if index < len(_SURVEY):
        usual = {name: _rounded(math.sqrt(each["low"] * each["high"])) for name, each in spans.items()}
        return _moved(usual, spans, LR, _SURVEY[index])
    known = history[: known_before(index)]
    return _wishes(spans, curve_of(known), known)[index - len(known)]
