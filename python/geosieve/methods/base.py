"""The protocol that every detection method implements, and the data that it exchanges with the pipeline."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field
from typing import Protocol

from geosieve.methods.prior import Prior
from geosieve.preprocessing.columns import ColumnRoles, ColumnSelection
from geosieve.preprocessing.data import PreparedData, PreprocessingPolicy
from geosieve.tables.findings import Finding
from geosieve.tables.table import Table
from geosieve.utils.array_types import ArraysByName, FloatArray, IntArray, ObjectArray
from geosieve.utils.json_types import JsonObject
from geosieve.utils.progress import ProgressCallback
from geosieve.utils.value_class import value_class


@value_class
class MethodInfo:
    """The facts about a method that the pipeline, the results and the report need.

    Attributes:
        title: The method's name in a report.
        is_calibrated: The probabilities are those of an error, so `fdr` can be used.
        ranks_rows: The threshold applies to `Scores.row_probability`, and flags the row's most probable cell.
            `Scores.cell_probability` is then each cell's share of its row.
        pools_sites: Rows with no site can be assessed, under the shared parameters.
        fits_series: The rows are dependent readings along a curve, not samples.
        group_label: What the groups are called in a report.
        plot_kinds: The plots of a single site's report, in order.
        caveat: A sentence that accompanies every result of the method.
    """

    name: str
    title: str
    default_threshold: float = 0.5
    is_calibrated: bool = False
    ranks_rows: bool = False
    pools_sites: bool = False
    fits_series: bool = False
    group_label: str = "Strata"
    plot_kinds: tuple[str, ...] = ("profiles",)
    caveat: str = ""


type Memoize = Callable[[Sequence[object], Callable[[], str]], str]


def call_directly(inputs: Sequence[object], compute: Callable[[], str]) -> str:
    """The `Memoize` of a run that has no checkpoints."""
    return compute()


@value_class
class RunContext:
    """The settings of a run that belong to no one method.

    Attributes:
        thread_count: None uses every core.
        progress: Called with (done, total). A total of 0 means that it is unknown.
        memoize: `memoize(inputs, compute)` returns `compute()`, from a checkpoint if there is one for `inputs`.
            Each input is a numeric array, or a value that its `repr` describes in full.
    """

    seed: int = 0
    thread_count: int | None = None
    progress: ProgressCallback | None = None
    memoize: Memoize = call_directly


@value_class
class SharedFit[ParametersT]:
    """What a method estimates once for all batches.

    Attributes:
        parameters: Passed to every batch. It must be picklable, and its `repr` must describe it in full, because
            that is part of the checkpoint key.
        prior: The given or learned prior, for `Result.prior`.
    """

    parameters: ParametersT
    prior: Prior | None = None
    notes: Sequence[str] = ()


@value_class
class FittedTrend:
    """The fitted mean and covariance, on the model's scale."""

    mean: FloatArray  # (row_count, variable_count)
    covariance: FloatArray  # (group_count, variable_count, variable_count)
    group_index_by_row: IntArray


@value_class
class FitDetails:
    """Further output for a single site. It is not checkpointed."""

    posterior: Mapping[str, FloatArray] | None = None
    trend: FittedTrend | None = None
    diagnostics: JsonObject = field(default_factory=dict)


@value_class
class Scores:
    """A method's output for one batch. It does not depend on the threshold, and is the unit of checkpointing.

    Rows follow the table. The four cell arrays have a column for each variable, and may continue through the trend
    columns of `PreparedData.column_names`. They hold NaN where a cell was not assessed.

    Attributes:
        expected: The median of each cell given all other data, on the model's scale.
        lower: The 2.5% quantile of the same distribution.
        upper: Its 97.5% quantile.
        skip_reason: (row_count,): why a value of this row with no probability has none.
        group_status: (group_count,): "" for a group that was fitted normally, and otherwise the site's status.
        group_outlier_rate: (group_count,): the estimated fraction of errors. NaN for a group that was not assessed.
        group_statistics: Arrays with one entry for each group, for `Method.summarize_groups`.
        row_details: Arrays with one entry for each row, for `Method.explain_flags`.
    """

    cell_probability: FloatArray
    expected: FloatArray
    lower: FloatArray
    upper: FloatArray
    row_probability: FloatArray
    skip_reason: ObjectArray
    group_status: ObjectArray
    group_statistics: ArraysByName
    group_outlier_rate: FloatArray | None = None
    other_soil_probability: FloatArray | None = None
    row_details: ArraysByName = field(default_factory=dict)
    details: FitDetails | None = None


@value_class
class FlagExplanations:
    """What a method says about the flagged cells. None, or "" for one cell, keeps the default.

    Attributes:
        reasons: One phrase for each cell. By default it is the ratio of the value to the expected value.
        summaries: The cells of a site that have the same summary form one finding, with it as the reason.
        findings: Problems that are not flagged cells. `row_index` counts the rows of the batch.
    """

    reasons: ObjectArray | None = None
    summaries: ObjectArray | None = None
    findings: Sequence[Finding] = ()


@value_class
class Diagnostics:
    """The verdict on a whole run. `details` holds the further keys of `Result.diagnostics`."""

    converged: bool = True
    assessed: bool = True
    details: JsonObject = field(default_factory=dict)
    notes: Sequence[str] = ()


class Method[ParametersT](Protocol):
    """A detection method: a frozen dataclass of its own settings, which it validates in `__post_init__`.

    Its fields are named as the keywords of `detect`, `screen` and `profile` that apply to it, and it has one more,
    `is_screening`. In a screening, a group that cannot be fitted gets a status; otherwise it may raise an error.
    Its `repr` is part of the checkpoint key.
    """

    @property
    def info(self) -> MethodInfo:
        """The facts about the method."""

    @property
    def min_batch_row_count(self) -> int:
        """The number of rows that repays the overhead of a batch: about a second of work at most."""

    def get_settings(self) -> JsonObject:
        """Return the settings that change the result, for `Result.settings`."""

    def select_columns(self, table: Table, selection: ColumnSelection) -> ColumnRoles:
        """Resolve the user's selection, and apply the method's defaults."""

    def get_preprocessing_policy(self, table: Table, columns: ColumnRoles) -> PreprocessingPolicy:
        """Return the method's requirements on scales, derived columns and censoring."""

    def fit_shared_parameters(self, sample: PreparedData, context: RunContext) -> SharedFit[ParametersT]:
        """Estimate what all batches share, from a sample of whole sites."""

    def compute_scores(self, data: PreparedData, parameters: ParametersT, context: RunContext) -> Scores:
        """Run the inference on one batch. A site's scores must not depend on the other sites of the batch."""

    def explain_flags(
        self, data: PreparedData, scores: Scores, row_indices: IntArray, column_indices: IntArray
    ) -> FlagExplanations:
        """Describe the cells that exceed the threshold."""

    def summarize_groups(self, statistics: ArraysByName, parameters: ParametersT) -> Diagnostics:
        """Summarize `Scores.group_statistics`, concatenated over all batches."""
