"""What `actune.compare` returns."""

import json
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from torch import nn

from actune import plugins, saved
from actune.adaptation.survey import duplicate
from actune.boards import board_html, board_text
from actune.client import Study, board_frame
from actune.comparison import own_code
from actune.comparison.companion import Companion
from actune.comparison.messages import Added
from actune.comparison.own_code import Factory, OwnActivation
from actune.comparison.packing import PLUGIN
from actune.display import Document, follow
from actune.errors import NotFound, SettingError, StudyStopped
from actune.network import is_pretrained
from actune.options import unknown
from actune.predictors import Predictor

if TYPE_CHECKING:
    import pandas

_BASELINE = "baseline"


class Result:
    """A finished comparison. Printing it, `leaderboard` and `apply` need no process any more.

    `shape` and `outputs` are one example's, as the model sees it.
    """

    def __init__(
        self, companion: Companion, added: Added, make_model: Factory, activations: Sequence[OwnActivation]
    ) -> None:
        self.id, self.shape, self.outputs = added.study, added.shape, added.outputs
        self._companion, self._input_dtype = companion, added.input_dtype
        self._make_model, self._activations = make_model, activations
        # Unpacking the caller's classes in the caller's own process would set them back to how they then were.
        self._plugins = {name: source for name, source in added.plugins.items() if name != PLUGIN}
        self._document: Document = {}
        self._board: Document = {}
        self._networks: dict[str, Document] = {}  # by arm
        # By their settings. A notebook may define the class anew, and saved weights need it as it was.
        self._untrained: dict[str, nn.Module] = {}

    @property
    def study(self) -> Study:
        """The client's study, for its trials, curves and exports."""
        return self._companion.client().study(self.id)

    def wait(self, progress: bool = True) -> Self:
        """Until the study completes. Ctrl-C cancels it, and ends the cluster."""
        try:
            study = self.study

            def fetch() -> Document:
                self._companion.check_running()
                return study.refresh().document

            ended = follow(fetch, progress)
        except KeyboardInterrupt:
            self._companion.stop()
            raise
        if ended["state"] != "completed":
            raise StudyStopped(self.id, ended["state"], ended["reason"])
        self._gather(study)
        return self

    def extend(self, progress: bool = True, **additions: Any) -> Self:
        """Train more: new totals for `seeds` or `trials_per_arm`, or more `activations` or `placements` by name."""
        self.study.extend(**additions)
        return self.wait(progress)

    def _gather(self, study: Study) -> None:
        self._document, self._board = study.document, study.get("leaderboard")
        confirmed = {t["arm"]: t["id"] for t in study.client.items(f"/studies/{self.id}/trials", stage="confirm")}
        self._networks = {arm: study.client.trial(trial)["network"] for arm, trial in confirmed.items()}
        for network in self._networks.values():
            settings = own_code.settings_of(network["model"])
            if network["model"]["name"] == own_code.MODEL and json.dumps(settings) not in self._untrained:
                with own_code.seeded(0):
                    model = own_code.made(self._make_model, self.shape, self.outputs, settings)
                self._untrained[json.dumps(settings)] = model.cpu()

    def leaderboard(self) -> "pandas.DataFrame":
        """Best first. `attrs` has the conclusion and the notes."""
        return board_frame(self._board)

    @property
    def recommended(self) -> str | None:
        """The arm that `apply` changes to, or None if it changes nothing."""
        arm: str | None = self._board["recommendation"]["arm"]
        return None if arm == _BASELINE else arm

    def _row(self, arm: str | None) -> Document:
        rows = {row["arm"]: row for row in self._board["rows"]}
        arm = arm or self.recommended or _BASELINE
        if arm not in rows:
            raise SettingError(unknown("arm", arm, rows), "arm")
        if arm not in self._networks:
            raise NotFound(f"no run of `{arm}` survived its tuning, so its settings were never chosen")
        row: Document = rows[arm]
        return row

    def _register_activations(self) -> None:
        plugins.reload(self._plugins)
        own_code.register_activations(plugins.Registry(last_wins=True), self._activations)

    def settings(self, arm: str | None = None) -> dict[str, Any]:
        """The arguments of `make_model` that tuning chose for an arm: by default the recommended one."""
        return own_code.settings_of(self._networks[self._row(arm)["arm"]]["model"])

    def apply(self, model: nn.Module, arm: str | None = None, *, initialise: bool | None = None) -> nn.Module:
        """A copy of `model` with the recommended activations, or with those of `arm`. It is not trained here.

        As in the study, an activation with an initialisation of its own, such as `sine`, draws the layers beside it
        anew, unless the model is marked `pretrained`. `initialise` overrules that. In a model so marked, a learned
        activation starts as the function that its site had. A gated unit resizes the layers beside it.
        """
        if not isinstance(model, nn.Module):
            raise SettingError(f"must be a model, as `make_model()` gives, got {type(model).__name__}", "model")
        arm, changes = arm or self.recommended, []
        if arm is not None:
            if self._row(arm)["role"] == "reference":
                raise SettingError(f"`{arm}` is another model, and not a change to yours", "arm")
            changes = self._networks[arm]["changes"]
        if initialise is None:
            initialise = not is_pretrained(model)
        self._register_activations()
        example = own_code.example_for(model, self.shape, self._input_dtype)
        return own_code.changed(model, example, changes, initialise)

    def save(self, path: str | os.PathLike[str], arm: str | None = None) -> Path:
        """Write an arm's trained model, for `actune.load(path, make_model=...)`."""
        row = self._row(arm)
        if row["trial"] is None:
            raise NotFound(f"the run of `{row['arm']}` that keeps its model diverged or failed")
        return self._companion.client().save_model(row["trial"], path)

    def model(self, arm: str | None = None) -> Predictor:
        """The trained model of the recommended arm, or else of the baseline; or that of `arm`."""
        self._register_activations()
        with tempfile.TemporaryDirectory() as folder:
            path = self.save(Path(folder, "model.safetensors"), arm)
            if self._row(arm)["role"] == "reference":
                return saved.load(path)
            untrained = self._untrained[json.dumps(self.settings(arm))]
            return saved.load(path, make_model=lambda **_: duplicate(untrained))

    def _notes(self) -> list[str]:
        data = self._document["execution"]["data"]
        left_out = [f"Left out `{name}`: {reason}." for name, reason in data["left_out"].items()]
        return [*self._board["notes"], *data["notes"], *left_out]

    def __repr__(self) -> str:
        return board_text(self._document, self._board, self._notes())

    def _repr_html_(self) -> str:
        return board_html(self._document, self._board, self._notes())
