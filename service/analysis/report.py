"""All conclusions about one study as it stood at one moment. Each is worked out when first asked for."""

from functools import cached_property
from typing import Any

from search_spaces import evidence
from search_spaces.design import Design
from search_spaces.plan import Plan
from search_spaces.standing import standing
from search_spaces.trials import Trial
from service.analysis import curves, leaderboard, placement, rows, search
from service.provenance import provenance
from service.store.tables import Study


class Report:
    def __init__(self, study: Study, trials: list[Trial]) -> None:
        self.study, self.trials = study, trials
        self.plan = Plan(study.id, Design(**study.design), trials)
        self._data = study.execution.get("data", {})
        self._standing = standing(self.plan)
        self._arms = evidence.gather(self._standing, self._data.get("sizes", {}).get("test", 0))

    @cached_property
    def provenance(self) -> dict[str, Any]:
        return provenance(self.study, self.study.execution)

    @cached_property
    def leaderboard(self) -> rows.Leaderboard:
        study = self.study
        board = leaderboard.leaderboard(self._standing, self._arms, study.name, study.state, study.extensions)
        board.notes += self._data.get("notes", [])
        board.notes += [
            f"Left out of the data: {name} ({why})." for name, why in self._data.get("left_out", {}).items()
        ]
        if self._standing is not self.plan:
            board.notes.append(
                f"These rows come from each arm's first {self._standing.design.trials_per_arm} tune trials, "
                f"as the extension to {self.plan.design.trials_per_arm} has not finished."
            )
        return board

    @cached_property
    def placement(self) -> placement.Placement:
        return placement.placement(self._arms, self.leaderboard)

    @cached_property
    def search(self) -> search.Tuning:
        return search.search(self.plan)

    @cached_property
    def curves(self) -> curves.Curves:
        return curves.curves(self._arms, self.plan.design.metric)
