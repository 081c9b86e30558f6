"""Stops an arm's hopeless tune trials, judged only against that arm's other trials."""

import math
from collections import defaultdict
from collections.abc import Sequence

import optuna
from optuna.trial import TrialState as OptunaState

from search_spaces.spec import Pruner
from search_spaces.trials import Trial, TrialState

# Trials are compared at equal shares of their schedule, since their epoch counts may differ.
_WHOLE = 9
_RUNGS = (1, 6)  # not near the one-cycle peak, where the best learning rates look their worst
_FEWEST_EPOCHS = 3
# Early accuracy is noisy. Losing an arm's best trial to that would pass for an effect of its activation, so a
# trial near the leader goes on. The margin, six points at 50%, narrows once there are enough trials to spare one.
_MARGIN, _FEW_TRIALS = 0.12, 8


def rungs(epochs: int) -> dict[int, int]:
    """The epochs after which a trial may be pruned, each with its step for Optuna."""
    return {max(1, round(epochs * step / _WHOLE)): step for step in _RUNGS} if epochs >= _FEWEST_EPOCHS else {}


class Pruning:
    def __init__(self, pruner: Pruner, history: Sequence[tuple[Trial, int]]) -> None:
        """`history` has the arm's trials with their epoch counts. Replaying it restores the pruner's memory."""
        choices = {
            "asha": optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
            "median": optuna.pruners.MedianPruner(n_startup_trials=2),
        }
        self.study = optuna.create_study(
            direction="maximize", pruner=choices[pruner], sampler=optuna.samplers.RandomSampler(0)
        )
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
        for epoch, step in rungs(epochs).items():
            if epoch <= len(trial.accuracies) and step not in reported:
                reported.add(step)
                best, rivals = max(trial.accuracies[:epoch]), self.reached[step]
                rivals.append(best)
                shadow.report(best, step)
                margin = _MARGIN * math.sqrt(best * (1 - best)) * min(1, _FEW_TRIALS / len(rivals))
                verdict = shadow.should_prune() and best + margin < max(rivals)
        return verdict

    def finish(self, trial: Trial) -> None:
        if trial.id in self.live:
            shadow, _ = self.live.pop(trial.id)
            if trial.state == TrialState.COMPLETED:
                self.study.tell(shadow, trial.accuracies[-1])
            else:
                self.study.tell(shadow, state=OptunaState.PRUNED)
