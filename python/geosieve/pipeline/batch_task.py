"""The work on one batch, which is the same in this process and on a worker."""

from collections.abc import Sequence
from dataclasses import fields

import numpy as np

from geosieve import _core
from geosieve.errors import DataError
from geosieve.methods.base import Method, RunContext, Scores
from geosieve.pipeline.checkpoints import compute_key
from geosieve.pipeline.site_scores import PartialScores, flatten_scores, mask_missing, merge_scores
from geosieve.preprocessing.columns import get_columns_with_role
from geosieve.preprocessing.data import PreparedData, PreprocessingPlan
from geosieve.preprocessing.prepare import prepare_batch
from geosieve.results.assembly import BatchResult, assemble_batch
from geosieve.results.thresholds import compute_fdr_threshold
from geosieve.tables.table import Table
from geosieve.utils.value_class import value_class


@value_class
class BatchOutput:
    """`scores` is None unless they were requested, and `result` if no threshold was given."""

    scores: Scores | None
    result: BatchResult | None


@value_class
class BatchTask[P]:
    """What is the same for every batch."""

    method: Method[P]
    plan: PreprocessingPlan
    parameters: P
    version: str = _core.__version__

    @property
    def depends_on_row_order(self) -> bool:
        """Whether reordering a site's rows can change its scores, as it can along a series or among labelled rows."""
        return self.method.info.fits_series or bool(self.plan.columns.context)

    def detach_table(self, table: Table) -> Table:
        """Return only the columns that the task reads, as a table that can be sent to a worker."""
        columns, depths = self.plan.columns, get_columns_with_role(table, "depth")
        labels = dict.fromkeys([columns.site, columns.group, *depths, *columns.context, *columns.time_columns])
        numeric_columns = list(dict.fromkeys([*columns.model_columns, *depths]))
        return table.detach([name for name in labels if name is not None], numeric_columns)

    def compute_key(self, table: Table, seed: int) -> str:
        """Hash what the scores depend on apart from a site's own data.

        The rule statistics and derived relations are left out. They shift whenever any site changes, and they reach
        the scores only through the cell statuses, which are part of each site's key.
        """
        plan, columns = self.plan, self.plan.columns
        names = [*columns.model_columns, *columns.context, *columns.time_columns]
        meanings = [(name, table.get_match(name), table.get_unit(name)) for name in names]
        roles = (len(columns.variables), columns.trends, columns.site is None, columns.group)
        scales = [plan.scales[name] for name in columns.model_columns]
        # A given prior reaches the scores only through the parameters, as a learned one does.
        settings = [getattr(self.method, field.name) for field in fields(self.method) if field.name != "prior"]  # type: ignore[arg-type]
        return compute_key(
            self.method.info.name, settings, self.parameters, seed, meanings, roles, scales, plan.supports_censoring
        )

    def run_batch(
        self,
        batch: Table | PreparedData,
        cached_parts: Sequence[PartialScores],
        context: RunContext,
        *,
        threshold: float | None,
        fdr: float | None = None,
        returns_scores: bool = False,
    ) -> BatchOutput:
        """Score the sites that `cached_parts` lacks, and assemble the batch's result at `threshold` or `fdr`."""
        if self.version != _core.__version__:
            raise DataError(
                f"A worker has geosieve {_core.__version__} and the client has {self.version}. Install the same on all."
            )
        data = prepare_batch(batch, self.plan) if isinstance(batch, Table) else batch
        scores = self._complete_scores(data, cached_parts, context)
        if fdr is not None:
            threshold = compute_fdr_threshold(lambda: iter([scores.cell_probability]), fdr)
        return BatchOutput(
            scores=scores if returns_scores else None,
            result=None if threshold is None else assemble_batch(data, scores, self.method, threshold),
        )

    def _complete_scores(self, data: PreparedData, parts: Sequence[PartialScores], context: RunContext) -> Scores:
        if not parts:
            return self.method.compute_scores(data, self.parameters, context)
        rows, groups = map(np.flatnonzero, mask_missing(parts, len(data.values), len(data.grouping.stream_keys)))
        if len(rows):
            missing = prepare_batch(data.table.select_rows(rows), self.plan)
            arrays = flatten_scores(self.method.compute_scores(missing, self.parameters, context))
            parts = [*parts, PartialScores(arrays=arrays, row_indices=rows, group_indices=groups)]
        return merge_scores(parts)
