"""Runs the core's cell-wise mixture sampler."""

from geosieve._core.mixture import MixturePrior, assess_groups
from geosieve.models.inputs import ModelInput
from geosieve.models.mixture.context import InputContext
from geosieve.models.mixture.output import MixtureOutput, merge_partitions, merge_views
from geosieve.models.mixture.partitions import partition_groups
from geosieve.models.mixture.settings import SamplerSettings
from geosieve.models.mixture.views import split_sparse_groups
from geosieve.utils.progress import ProgressCallback
from geosieve.utils.threads import count_threads

# A larger group is fitted in partitions. This many rows determine the parameters well, and fit in the CPU cache.
MAX_PARTITION_ROW_COUNT = 2048


def sample_posterior(
    model_input: ModelInput,
    context: InputContext,
    prior: MixturePrior,
    settings: SamplerSettings,
    *,
    draw_count: int = 0,
    seed: int = 0,
    thread_count: int | None = None,
    progress: ProgressCallback | None = None,
) -> MixtureOutput:
    """Assess every group under `prior`, and keep `draw_count` draws of β and Σ from each chain."""
    views = split_sparse_groups(model_input)
    dense_input = model_input if views is None else views.model_input
    partitions = partition_groups(dense_input, MAX_PARTITION_ROW_COUNT)
    tasks = dense_input if partitions is None else partitions.model_input
    arrays = assess_groups(
        tasks,
        context.align_rows(tasks),
        prior,
        settings,
        draw_count=draw_count,
        seed=int(seed),
        # One task uses at most two threads, and starting more would take longer than a small site does.
        thread_count=min(count_threads(thread_count), 2) if tasks.group_count == 1 else thread_count,
        progress=progress,
    )
    output = MixtureOutput(**arrays)
    if partitions is not None:
        output = merge_partitions(output, partitions)
    return output if views is None else merge_views(output, views, len(model_input.y))
