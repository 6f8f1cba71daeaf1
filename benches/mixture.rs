//! The mixture sampler on generated sites, on one thread: the cost of 100 sweeps, and of learning a prior.

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use geosieve::Control;
use geosieve::mixture::{PoolingSettings, Prior, Rows, SamplerSettings, SiteInput, assess, learn_prior};
use geosieve::random::stream;
use rand::RngExt;
use rand_distr::StandardNormal;

const EFFORT: SamplerSettings = SamplerSettings {
    seed: 0,
    burn_in: 20,
    sweeps: 80,
    tolerance: 1.0,
    max_sweeps: 0,
    max_cell_updates: 0,
    min_row_updates_with_outlier: 0,
    draws: 0,
};

/// A trend, and values that follow it. Three in 100 are errors, and `missing_fraction` of them are empty.
fn generate_data(row_count: usize, variables: usize, missing_fraction: f64) -> (Vec<f64>, Vec<f64>) {
    let mut random = stream(0, &[]);
    let trend: Vec<f64> = (0..row_count).map(|_| random.random_range(2.0..5.0)).collect();
    let cell = |index: usize| {
        let std = if random.random_bool(0.03) { 1.5 } else { 0.15 };
        let value = 0.5 * trend[index / variables] + std * random.sample::<f64, _>(StandardNormal);
        if random.random_bool(missing_fraction) { f64::NAN } else { value }
    };
    let values = (0..row_count * variables).map(cell).collect();
    (trend, values)
}

fn split_into_sites<'a>((trend, values): &'a (Vec<f64>, Vec<f64>), row_count: usize) -> Vec<SiteInput<'a>> {
    let variables = values.len() / trend.len();
    let sites = trend.chunks(row_count).zip(values.chunks(row_count * variables)).zip(0..);
    sites.map(|((trend, values), key)| Rows { values, variables, trend, trends: 1, kind: 0, key }.into()).collect()
}

fn benchmark_mixture(criterion: &mut Criterion) {
    let (pool, control) = (rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap(), &Control::default());
    let mut group = criterion.benchmark_group("mixture");
    group.sample_size(10);
    for (row_count, variables, missing_fraction) in
        [(17, 4, 0.0), (1000, 1, 0.0), (1000, 5, 0.0), (1000, 5, 0.3), (100, 30, 0.3)]
    {
        let (data, prior) = (generate_data(row_count, variables, missing_fraction), Prior::vague(variables));
        let (sites, name) =
            (split_into_sites(&data, row_count), format!("{row_count}x{variables}, {missing_fraction} missing"));
        group.throughput(Throughput::Elements(row_count as u64)).bench_function(
            BenchmarkId::new("assess", name),
            |bencher| {
                bencher.iter(|| pool.install(|| assess(&sites, &prior, &EFFORT, control).unwrap()));
            },
        );
    }
    let (data, initial) = (generate_data(256 * 15, 5, 0.3), Prior::for_pooling(5));
    let sites = split_into_sites(&data, 15);
    group.throughput(Throughput::Elements(256)).bench_function("learn from 256 sites", |bencher| {
        bencher.iter(|| pool.install(|| learn_prior(&sites, &initial, &PoolingSettings::default(), control).unwrap()));
    });
}

criterion_group!(benches, benchmark_mixture);
criterion_main!(benches);
