"""What to train next. A plan rebuilt from a study's stored trials carries on where the last one stopped."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from search_spaces.design import Arm, Design, Params
from search_spaces.selection import Entrant, entrants
from search_spaces.trials import Trial, TrialState, canonical, trial_id

if TYPE_CHECKING:
    from search_spaces.pruning import Pruning


class Plan:
    def __init__(self, study: str, design: Design, trials: Iterable[Trial] = ()) -> None:
        self.study, self.design = study, design
        self.budgets = {arm.name: design.budget(arm) for arm in design.arms}
        self.trials: dict[str, Trial] = {}
        self.tuning: defaultdict[str, list[Trial]] = defaultdict(list)
        self.confirming: defaultdict[tuple[str, str], dict[int, Trial]] = defaultdict(dict)  # by arm and params
        self.waiting: list[Trial] = []  # cut off, and to be run again
        self.ended: Counter[str] = Counter()
        self._entrants: dict[str, list[Entrant]] = {}
        self._pruning: dict[str, Pruning] = {}
        self._grids: dict[str, Iterator[Params]] = {}
        for trial in sorted(trials, key=lambda trial: trial.number):
            self._add(trial)
            if trial.state.is_finished():
                self.ended[trial.state] += 1
            else:
                self.waiting.append(trial)

    def _add(self, trial: Trial) -> None:
        self.trials[trial.id] = trial
        if trial.stage == "tune":
            self.tuning[trial.arm].append(trial)
        else:
            self.confirming[trial.arm, canonical(trial.params)][trial.seed] = trial

    def _new(self, arm: Arm, stage: Any, seed: int, params: Params) -> Trial:
        identity = trial_id(self.study, arm.name, seed, params)
        trial = Trial(id=identity, number=len(self.trials), arm=arm.name, stage=stage, seed=seed, params=params)
        self._add(trial)
        return trial

    def entrants(self) -> list[Entrant]:
        for arm in self.design.arms:
            if arm.name not in self._entrants:
                self._entrants[arm.name] = entrants(self.design, arm, self.budgets[arm.name], self.tuning[arm.name])
        return [entrant for arm in self.design.arms for entrant in self._entrants[arm.name]]

    def runs(self, entrant: Entrant) -> dict[int, Trial]:
        """The entrant's confirm trials by seed. Those of hyperparameters that more tuning displaced are not."""
        return {} if entrant.params is None else self.confirming[entrant.arm.name, canonical(entrant.params)]

    def arm_of(self, trial: Trial) -> Arm:
        by_name = {arm.name: arm for arm in self.design.arms}
        return by_name.get(trial.arm) or by_name["search"]

    def _untuned(self) -> list[Arm]:
        return [arm for arm in self.design.arms if len(self.tuning[arm.name]) < self.budgets[arm.name]]

    def _unconfirmed(self) -> list[Entrant]:
        return [e for e in self.entrants() if e.params is not None and len(self.runs(e)) < self.design.seeds]

    def _suggest(self, arm: Arm) -> Params | None:
        history = self.tuning[arm.name]
        if self.design.sampler != "grid":
            from search_spaces.sampling import suggest

            return suggest(self.design, arm, history)
        if arm.name not in self._grids:
            tried = {canonical(trial.params) for trial in history}
            cells = self.design.cells(arm, self.design.trials_per_arm) or []
            self._grids[arm.name] = (c for c in cells if canonical(c) not in tried and self.design.can_build(arm, c))
        return next(self._grids[arm.name], None)

    def _end_tuning(self, arm: Arm) -> None:
        """Nothing is left that could be built. The design records it, and its holder stores that."""
        self.budgets[arm.name] = len(self.tuning[arm.name])
        exhausted = self.design.exhausted | {arm.name: self.budgets[arm.name]}
        self.design = self.design.model_copy(update={"exhausted": exhausted})
        self._entrants.pop(arm.name, None)

    def next(self) -> Trial | None:
        """The next trial, or None if none can start until others end."""
        if self.waiting:
            return self.waiting.pop(0)
        # Arms take turns. Each suggestion then knows the most results, and early rows are comparable.
        while untuned := self._untuned():
            arm = min(untuned, key=lambda arm: len(self.tuning[arm.name]))
            if (params := self._suggest(arm)) is not None:
                return self._new(arm, "tune", self.design.tune_seed, params)
            self._end_tuning(arm)
        if unconfirmed := self._unconfirmed():
            entrant = min(unconfirmed, key=lambda entrant: len(self.runs(entrant)))
            seed = next(seed for seed in self.design.confirm_seeds if seed not in self.runs(entrant))
            return self._new(entrant.arm, "confirm", seed, entrant.params or {})
        return None

    def _epochs(self, trial: Trial) -> int:
        return self.design.epochs(trial.params)

    def _pruner(self, trial: Trial) -> "Pruning | None":
        # A smaller or faster network may be worth a worse score, so several objectives are never pruned.
        # Nor is the baseline then, which is owed the same budget.
        if trial.stage != "tune" or self.design.pruner == "none" or len(self.design.objectives) > 1:
            return None
        if trial.arm not in self._pruning:
            from search_spaces.pruning import Pruning

            history = [(other, self._epochs(other)) for other in self.tuning[trial.arm]]
            self._pruning[trial.arm] = Pruning(self.design.pruner, self.design.metric, history)
        return self._pruning[trial.arm]

    def pauses(self, trial: Trial) -> list[int]:
        """The epochs after which `trial` must ask `should_prune`."""
        if self._pruner(trial) is None:
            return []
        from search_spaces.pruning import rungs

        return list(rungs(self._epochs(trial)))

    def should_prune(self, trial: Trial) -> bool:
        pruner = self._pruner(trial)
        return pruner is not None and pruner.should_prune(trial, self._epochs(trial))

    def finish(self, trial: Trial, state: TrialState) -> None:
        pruner = self._pruner(trial)
        trial.state = state
        self.ended[state] += 1
        if pruner:
            pruner.finish(trial)
        if trial.stage == "tune":
            self._entrants.pop(trial.arm, None)

    def put_back(self, trial: Trial) -> None:
        trial.state = TrialState.PENDING
        self.waiting.append(trial)

    def startable(self) -> int:
        """How many trials could start now."""
        tune = sum(self.budgets[arm.name] - len(self.tuning[arm.name]) for arm in self._untuned())
        return len(self.waiting) + tune + sum(self.design.seeds - len(self.runs(e)) for e in self._unconfirmed())

    def progress(self) -> dict[str, int]:
        """Trials planned in all, finished, and in each final state."""
        unsettled = sum(
            min(self.design.top, self.budgets[arm.name]) if arm.role == "search" else 1
            for arm in self.design.arms
            if sum(trial.state.is_finished() for trial in self.tuning[arm.name]) < self.budgets[arm.name]
        )
        total = len(self.trials) - len(self.waiting) + self.startable() + unsettled * self.design.seeds
        states = {str(state): self.ended[state] for state in TrialState if state.is_finished()}
        return {"total": total, "finished": self.ended.total(), **states}
