"""The one object that a task's package exports. It is all that the rest of searchgrade knows of the task."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from searchgrade.data.request import Request, origin_of
from searchgrade.data.source import DataSource
from searchgrade.harness.briefing import Briefing
from searchgrade.harness.prepared_task import PreparedTask
from searchgrade.harness.protocol import Protocol
from searchgrade.harness.scoring import Measured, Resamples, Score
from searchgrade.settings.loading import merged, read_defaults, validated, without_replaced_models
from searchgrade.settings.task import TaskSettings
from searchgrade.submissions import Submission


@dataclass(frozen=True)
class Task[S: TaskSettings]:
    """A task's settings, data, protocol and score, which all take the same class of settings."""

    name: str
    package: Path
    """The folder with its code and defaults.yaml. An official.yaml or beir.yaml changes that on such data."""
    settings: type[S]
    data: DataSource[S]
    protocol: Protocol[S]
    score: Callable[[Measured, S], Score]
    """A pure function, whose reward must never fall when the submission gets faster or better."""
    measures: Mapping[str, str]
    """Each quality metric's name in ir_measures, with its cutoff, such as nDCG@10."""
    headline: tuple[str, str]
    """The metrics of quality and of speed that reports lead with."""
    rules: str
    """What the integrity judge is told of the task."""
    submissions: Path
    """The folder of the task's own submissions."""
    bundled: tuple[str, ...]
    """Their names. `tuned` is the default submission, and the one that `calibrate` grades."""
    calibration: Callable[[PreparedTask[S], Path], dict[str, Any]]
    """Makes the task's yardstick anew in an empty folder, and returns figures that must repeat."""
    build_arguments: tuple[str, ...]
    """Those before --index-dir."""
    app: str = "/app"
    build_is_optional: bool = False
    python_only: bool = False
    """Whether a submission is one process with one thread, and has nothing compiled."""
    baseline: str | None = None
    """The bundled submission whose index is built once for all candidates."""
    references: tuple[str, ...] = ()
    """The bundled submissions that run beside a candidate."""
    overlap_with: str | None = None
    """The reference whose top results are compared with the candidate's."""
    model: str | None = None
    """The setting that names the model that submissions are given."""
    bundled_models: Mapping[str, str] = field(default_factory=dict)
    """The same for each bundled submission that is given another."""
    extras: Callable[[Request[S]], Sequence[str]] = lambda request: ()
    """Returns the optional parts of searchgrade that a grading on this data needs."""
    score_resamples: Callable[[Resamples, S], np.ndarray] | None = None
    """The rewards of `score` for many resamplings at once. It only makes the leaderboard faster."""
    time_marks: Mapping[str, str] = field(default_factory=dict)
    """Settings in seconds that the chart of calls draws as lines, by label."""
    speed_marks: Mapping[str, str] = field(default_factory=dict)
    """The same for the chart of the speed in `headline`."""
    labels: Mapping[str, str] = field(default_factory=dict)
    """What reports call its metrics."""
    fitted_settings: Callable[[Mapping[str, float], S], Mapping[str, Any]] = lambda metrics, options: {}
    """Takes the metrics of `tuned`, and returns the settings that `calibrate` proposes for this data."""
    briefing: Briefing[S] = field(default_factory=Briefing)
    rule_names: Mapping[str, str] = field(default_factory=dict)
    """The names in Snakemake of its `baseline` and `rounds` steps."""

    def options(self, given: Any, dataset: str | None = None) -> S:
        """Return the task's settings: what the user gave, over the contract for this dataset."""
        defaults, origin = read_defaults(self.package / "defaults.yaml"), dataset and origin_of(dataset)
        if origin and (file := self.package / f"{origin}.yaml").exists():
            defaults = merged(defaults, without_replaced_models(read_defaults(file), given))
        return validated(self.settings, defaults, given, self.name)

    def changes(self, options: S, dataset: str) -> dict[str, Any]:
        """Return the settings that differ from the contract."""
        contract = dataclasses.asdict(self.options({}, dataset))
        return {name: value for name, value in dataclasses.asdict(options).items() if value != contract[name]}

    @property
    def build_command(self) -> list[str]:
        return [f"{self.app}/build.sh", *self.build_arguments, "--index-dir", self.protocol.index_dir]

    def slots(self, request: Request[S]) -> int:
        """Return how many of these gradings a host may time at once."""
        # A GPU cannot be divided, and unenforced sandboxes share one path.
        is_alone = self.protocol.needs_whole_host or request.options.gpu_choice or request.settings.unenforced
        return 1 if is_alone else request.settings.slots

    def submission(self, name: str) -> Submission:
        """Return one of the task's own submissions."""
        return Submission(name, self.submissions / name, is_bundled=True)
