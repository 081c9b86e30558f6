"""Stops an arm's hopeless tune trials, judged only against that arm's other trials."""

from collections import defaultdict
from collections.abc import Sequence

import optuna
from optuna.trial import TrialState as OptunaState

from search_spaces.metrics import Metric
from search_spaces.spec import Pruner
from search_spaces.trials import Trial, TrialState

# Trials are compared at equal shares of their schedule, since their epoch counts may differ.
_WHOLE = 9
_RUNGS = (1, 6)  # not near the one-cycle peak, where the best learning rates look their worst
_FEWEST_EPOCHS = 3
# Early scores are noisy. Losing an arm's best trial to that would pass for an effect of its activation, so a trial near
# the leader goes on. The margin is a share of the metric's noise, and narrows once an arm can spare a trial.
_MARGIN, _FEW_TRIALS = 0.12, 8


def rungs(epochs: int) -> dict[int, int]:
    """The epochs after which a trial may be pruned, each with its step for Optuna."""
    return {max(1, round(epochs * step / _WHOLE)): step for step in _RUNGS} if epochs >= _FEWEST_EPOCHS else {}


class Pruning:
    def __init__(self, pruner: Pruner, metric: Metric, history: Sequence[tuple[Trial, int]]) -> None:
        """`history` has the arm's trials with their epoch counts. Replaying it restores the pruner's memory."""
        choices = {
            "asha": optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
            "median": optuna.pruners.MedianPruner(n_startup_trials=2),
        }
        self.study = optuna.create_study(
            direction="maximize", pruner=choices[pruner], sampler=optuna.samplers.RandomSampler(0)
        )
        self.metric = metric  # Optuna sees its gains, so that more is always better
        self.reached: defaultdict[int, list[float]] = defaultdict(list)  # by step
        self.live: dict[str, tuple[optuna.Trial, set[int]]] = {}
        for trial, epochs in history:
            self.should_prune(trial, epochs)
            if trial.state.is_finished():
                self.finish(trial)

    def should_prune(self, trial: Trial, epochs: int) -> bool:
        """Report each rung that `trial` has newly reached."""
        if trial.id not in self.live:
            self.live[trial.id] = self.study.ask(), set()
        (shadow, reported), verdict = self.live[trial.id], False
        metric, scores = self.metric, trial.validation(self.metric)
        for epoch, step in rungs(epochs).items():
            if epoch <= len(scores) and step not in reported:
                reported.add(step)
                score = max(scores[:epoch], key=metric.gain)
                best, rivals = metric.gain(score), self.reached[step]
                rivals.append(best)
                shadow.report(best, step)
                margin = _MARGIN * metric.noise(score) * min(1, _FEW_TRIALS / len(rivals))
                verdict = shadow.should_prune() and best + margin < max(rivals)
        return verdict

    def finish(self, trial: Trial) -> None:
        if trial.id in self.live:
            shadow, _ = self.live.pop(trial.id)
            if trial.state == TrialState.COMPLETED:
                self.study.tell(shadow, self.metric.gain(trial.validation(self.metric)[-1]))
            else:
                self.study.tell(shadow, state=OptunaState.PRUNED)
