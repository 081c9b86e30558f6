"""A study for optuna-dashboard and TensorBoard."""

import io
import json
import re
import tempfile
import zipfile
from datetime import datetime
from pathlib import Path

from search_spaces.trials import TrialState
from service.analysis.report import Report
from service.studies import Studies


def optuna_database(_: Studies, report: Report) -> bytes:
    """One Optuna study for each arm: its tune trials or, if nothing was tuned, its confirm runs."""
    import optuna

    from search_spaces.sampling import described, frozen, new_study
    from service.exports.optuna_rows import fill

    plan, outcomes = report.plan, {TrialState.COMPLETED: "COMPLETE", TrialState.PRUNED: "PRUNED"}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "study.db")
        storage = optuna.storages.RDBStorage(f"sqlite:///{file}")
        with storage.engine.connect() as connection:  # Optuna commits each attribute, and this file is only scratch
            connection.exec_driver_sql("PRAGMA synchronous = OFF")
        for arm in plan.design.arms:
            study = new_study(plan.design, arm, storage=storage, study_name=arm.name)
            for name, value in report.provenance.items():
                study.set_user_attr(name, value)
            trials = plan.tuning[arm.name] or [trial for trial in report.trials if trial.arm == arm.name]
            copies = []
            for trial in (trial for trial in trials if trial.state.is_finished()):
                copy = optuna.create_trial(
                    state=optuna.trial.TrialState[outcomes.get(trial.state, "FAIL")],
                    values=frozen(plan.design, arm, trial).values if trial.state == TrialState.COMPLETED else None,
                    intermediate_values=dict(enumerate(trial.validation(plan.design.metric), 1)),
                    **described(plan.design, arm, trial),
                )
                copy.datetime_start = copy.datetime_complete = datetime.fromtimestamp(report.study.created_at)
                copies.append(copy)
            fill(storage, study, copies)
        storage.remove_session()
        storage.engine.dispose()
        return file.read_bytes()


def tensorboard_logs(_: Studies, report: Report) -> bytes:
    """A zip with one run for each trial."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.record_writer import RecordWriter

    file, when = io.BytesIO(), report.study.created_at
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive, tempfile.TemporaryDirectory() as folder:
        archive.writestr("provenance.json", json.dumps(report.provenance, indent=2))
        for trial in (trial for trial in report.trials if trial.epochs):
            writer = RecordWriter(f"{folder}/events")
            writer.write(Event(wall_time=when, file_version="brain.Event:2").SerializeToString())
            for epoch in range(trial.epochs):
                values = [Summary.Value(tag=name, simple_value=curve[epoch]) for name, curve in trial.curves.items()]
                writer.write(Event(wall_time=when, step=epoch + 1, summary=Summary(value=values)).SerializeToString())
            writer.close()
            arm = re.sub(r"[^\w@=+-]+", "_", trial.arm)[:80]
            archive.write(
                f"{folder}/events", f"{arm}/{trial.stage}-{trial.number}/events.out.tfevents.{int(when)}.actune"
            )
    return file.getvalue()
