"""The pipeline of `detect`, `screen` and `profile`: plan, fit, score each batch, and merge."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import field, replace
from functools import partial

from geosieve.errors import DataError
from geosieve.methods.base import Method, RunContext, SharedFit
from geosieve.pipeline.batch_task import BatchOutput, BatchTask
from geosieve.pipeline.checkpoints import CheckpointStore, compute_batch_key
from geosieve.pipeline.config import RunConfig
from geosieve.pipeline.duplicates import find_duplicates
from geosieve.pipeline.executors import Executor, LocalExecutor
from geosieve.pipeline.merge import ResultMerger
from geosieve.pipeline.sinks import ResultSink
from geosieve.pipeline.site_sample import select_site_sample
from geosieve.pipeline.site_scores import PartialScores, ScoreKeys, compute_score_keys
from geosieve.pipeline.sources import Batch, BatchSource
from geosieve.preprocessing.data import PreparedData
from geosieve.preprocessing.duplicates import DuplicateSite
from geosieve.preprocessing.prepare import prepare_batch, prepare_sample, reject_invalid_cells
from geosieve.results.data import ResultData
from geosieve.results.thresholds import compute_fdr_threshold
from geosieve.tables.table import Table
from geosieve.utils.array_types import FloatArray
from geosieve.utils.progress import ProgressCallback
from geosieve.utils.value_class import value_class


@value_class
class Resources:
    """Where a run executes and stores its work. None of it changes the result."""

    executor: Executor = field(default_factory=LocalExecutor)
    checkpoints: CheckpointStore | None = None
    progress: ProgressCallback | None = None


@value_class
class SampleFit[P]:
    """What is decided once for a whole input. The copies among `duplicates` are not in `sample`."""

    sample: PreparedData
    shared_fit: SharedFit[P]
    duplicates: Sequence[DuplicateSite]


def run_pipeline[P](
    source: BatchSource, method: Method[P], config: RunConfig, sink: ResultSink, resources: Resources
) -> ResultData:
    """Assess every batch of `source`."""
    config.flag_rule.check_method(method.info)
    fit = fit_sample(source, method, config, resources)
    task = BatchTask(method=method, plan=fit.sample.plan, parameters=fit.shared_fit.parameters)
    runner = _BatchRunner(source=source, sample=fit.sample, task=task, config=config, resources=resources)
    threshold = config.flag_rule.get_threshold(method.info)
    if (fdr := config.flag_rule.fdr) is not None and source.batch_count == 1 and resources.checkpoints is None:
        runner = replace(runner, fdr=fdr)
    elif fdr is not None:
        # The threshold depends on every batch's scores, so they are kept for a second pass.
        checkpoints = resources.checkpoints or CheckpointStore(None)
        runner = replace(runner, resources=replace(resources, checkpoints=checkpoints))
        keys = [key for _, key, _ in runner.run_batches(None)]
        threshold = compute_fdr_threshold(partial(_load_probabilities, checkpoints, keys), fdr)
        runner = replace(runner, resources=replace(runner.resources, progress=None))

    merger = ResultMerger(source, sink, fit.duplicates, config.composite_keys)
    for batch, _, output in runner.run_batches(threshold):
        assert output.result is not None
        merger.add_batch(batch, output.result)
    return merger.build_result(method, fit.sample.plan, fit.shared_fit, config)


def fit_sample[P](source: BatchSource, method: Method[P], config: RunConfig, resources: Resources) -> SampleFit[P]:
    """Make the preprocessing plan and estimate the method's shared parameters, on a sample of the sites."""
    table = source.get_table(select_site_sample(source))
    selection = replace(config.selection, site=source.site)
    if len(table.frame) < source.row_count:
        selection = replace(selection, total_row_count=source.row_count)
    columns = method.select_columns(table, selection)
    if source.site is None:
        reject_invalid_cells(table, columns)
    if duplicates := find_duplicates(source, table, columns):
        table = source.get_table(select_site_sample(source, {duplicate.site for duplicate in duplicates}))
    sample = prepare_sample(table, columns, method.get_preprocessing_policy(table, columns), config.scales)
    context = RunContext(seed=int(config.seed), thread_count=config.thread_count)
    if (progress := resources.progress) is not None:
        # This step's duration says little about the rest, so the bar only shows activity.
        context = replace(context, progress=lambda done, total: progress(0, 0))
    if resources.checkpoints is not None:
        context = replace(context, memoize=resources.checkpoints.memoize)
    return SampleFit(sample=sample, shared_fit=method.fit_shared_parameters(sample, context), duplicates=duplicates)


def _load_probabilities(checkpoints: CheckpointStore, keys: Sequence[str]) -> Iterator[FloatArray]:
    for key in keys:
        if (probabilities := checkpoints.load_probabilities(key)) is None:
            raise DataError("A checkpoint was deleted during the run. Give each concurrent run its own out directory.")
        yield probabilities


@value_class
class _BatchRunner[P]:
    """One pass over the batches. `fdr`, for an input of one batch, replaces the threshold."""

    source: BatchSource
    sample: PreparedData
    task: BatchTask[P]
    config: RunConfig
    resources: Resources
    fdr: float | None = None

    def run_batches(self, threshold: float | None) -> Iterator[tuple[Batch, str, BatchOutput]]:
        """Yield each batch with its checkpoint key and output, in any order."""
        checkpoints, progress = self.resources.checkpoints, self.resources.progress
        done_row_count = 0

        def report_progress(batch_row_count: int, done: int, total: int) -> None:
            if progress is not None and not total and self.source.batch_count == 1:
                progress(0, 0)
            elif progress is not None:
                progress(done_row_count + batch_row_count * done // max(total, 1), self.source.row_count)

        task_key = "" if checkpoints is None else self.task.compute_key(self.sample.table, int(self.config.seed))
        tasks = self._create_tasks(task_key, threshold, report_progress if progress else None)
        for (batch, keys), output in self.resources.executor.map_tasks(tasks):
            if checkpoints is not None and keys is not None and output.scores is not None:
                checkpoints.save_scores(task_key, keys, output.scores)
            done_row_count += len(batch.row_indices)
            report_progress(0, 1, 1)
            yield batch, "" if keys is None else compute_batch_key(task_key, keys), output

    def _create_tasks(
        self, task_key: str, threshold: float | None, report_progress: Callable[[int, int, int], None] | None
    ) -> Iterator[tuple[tuple[Batch, ScoreKeys | None], Callable[[], BatchOutput]]]:
        checkpoints, is_remote = self.resources.checkpoints, self.resources.executor.is_remote
        seed = int(self.config.seed)
        for batch in self.source.iterate_batches():
            row_count = len(batch.row_indices)
            is_sample = row_count == len(self.sample.values) == self.source.row_count
            table = self.sample.table if is_sample else self.source.get_table(batch)
            data: Table | PreparedData = self.sample if is_sample else table
            keys, is_stored = None, False
            cached_parts: Sequence[PartialScores] = ()
            if checkpoints is not None:
                data = self.sample if is_sample else prepare_batch(table, self.task.plan)
                keys = compute_score_keys(data, self.task.depends_on_row_order)
                cached_parts, is_stored = checkpoints.load_scores(task_key, keys)
            if is_remote:
                data, context = self.task.detach_table(table), RunContext(seed=seed, thread_count=1)
            else:
                progress = report_progress and partial(report_progress, row_count)
                context = RunContext(seed=seed, thread_count=self.config.thread_count, progress=progress)
            run_batch = partial(
                self.task.run_batch,
                data,
                cached_parts,
                context,
                threshold=threshold,
                fdr=self.fdr,
                returns_scores=checkpoints is not None and not is_stored,
            )
            yield (batch, keys), run_batch
