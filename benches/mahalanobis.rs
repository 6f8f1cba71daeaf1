//! The samplers of the Mahalanobis method on simulated sites, on one thread.

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use geosieve::Control;
use geosieve::mahalanobis::{Bounds, Model, Sampler, Statistics, detect};
use geosieve::random::stream;
use geosieve::subset::{Settings, StandardNormal, simulate};
use rand_distr::Distribution;

const DRAW_COUNT: usize = 1 << 16;

/// Rows [1, x, y] in which each variable is correlated with the previous column, and their model.
fn simulate_site(row_count: usize, variable_count: usize) -> (Vec<f64>, Model) {
    let mut rows: Vec<f64> =
        rand_distr::StandardNormal.sample_iter(stream(0, &[])).take(row_count * (2 + variable_count)).collect();
    for row in rows.chunks_mut(2 + variable_count) {
        row[0] = 1.0;
        (2..row.len()).for_each(|j| row[j] = 0.5 * row[j - 1] + 0.25 * row[j]);
    }
    let statistics = Statistics::new(&rows, 2, variable_count, &Control::default()).unwrap();
    (rows, Model::new(statistics, &Bounds::symmetric(2, variable_count, 5.0, 2.0)).unwrap())
}

fn bench_statistics(criterion: &mut Criterion) {
    let (rows, _) = simulate_site(1000, 4);
    let reduce_rows = || Statistics::new(black_box(&rows), 2, 4, &Control::default()).unwrap();
    criterion.bench_function("sufficient statistics/1000x4", |bencher| bencher.iter(reduce_rows));
}

fn bench_samplers(criterion: &mut Criterion) {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1).build().unwrap();
    let (control, settings) = (&Control::default(), Settings::default());
    let cases = [
        ("exact", Sampler::Exact { seed: 0 }, &[(17, 4), (1000, 4), (100, 30)][..]),
        ("bus", Sampler::Bus(settings), &[(17, 2), (17, 4), (100, 6)][..]),
    ];
    for (name, sampler, shapes) in cases {
        let mut group = criterion.benchmark_group(name);
        group.sample_size(10).throughput(Throughput::Elements(DRAW_COUNT as u64));
        for &(row_count, variable_count) in shapes {
            let (rows, model) = simulate_site(row_count, variable_count);
            group.bench_function(BenchmarkId::from_parameter(format!("{row_count}x{variable_count}")), |bencher| {
                bencher.iter(|| pool.install(|| detect(&model, &rows, &sampler, DRAW_COUNT, false, control).unwrap()));
            });
        }
    }
    let half_space = StandardNormal { dimension: 10, function: |x: &[f64]| 19.0 - x.iter().sum::<f64>() };
    criterion.benchmark_group("subset simulation").sample_size(10).bench_function("1e-9 in 10 dimensions", |bencher| {
        bencher.iter(|| pool.install(|| simulate(&half_space, &settings, control).unwrap()));
    });
}

criterion_group!(benches, bench_statistics, bench_samplers);
criterion_main!(benches);
