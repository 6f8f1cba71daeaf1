use fearless_simd::{Level, dispatch, prelude::*};
use geosieve::random::stream;
use geosieve::simd::matrix::{factorize, invert, solve_transposed};
use geosieve::simd::{LANES, LaneStream, Lanes, exp, ln};
use nalgebra::DMatrix;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rand::RngExt;

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn exp_and_ln_match_the_scalar_functions(exponents in prop::array::uniform16(-60f32..60.0)) {
        let values = exponents.map(f32::exp);
        let (exps, lns) = dispatch!(Level::new(), simd => {
            (exp(Lanes::load_array(simd, exponents)).to_array(), ln(Lanes::load_array(simd, values)).to_array())
        });
        for lane in 0..16 {
            prop_assert!((exps[lane] / values[lane] - 1.0).abs() < 1e-5);
            prop_assert!((lns[lane] / values[lane].ln() - 1.0).abs() < 1e-6);
        }
    }
}

/// Whether the first four moments of `draws` are within five standard errors of `moments`.
fn has_moments(draws: &[f32], moments: [f64; 4]) -> bool {
    let n = draws.len() as f64;
    let moment = |power| draws.iter().map(|&x| f64::from(x).powi(power)).sum::<f64>() / n;
    (1..).zip(moments).all(|(k, exact)| (moment(k) - exact).abs() < 5.0 * ((moment(2 * k) - exact * exact) / n).sqrt())
}

#[test]
fn draws_have_the_moments_of_their_distributions() {
    let mut draws: [Vec<f32>; 4] = Default::default();
    dispatch!(Level::new(), simd => {
        let mut random = LaneStream::new(simd, &mut stream(0, &[]));
        for _ in 0..50_000 {
            let mut pair = [Lanes::splat(simd, 0.0); 2];
            random.fill_normal(&mut pair);
            let [a, b] = pair;
            let batch = [random.uniform(), a, (a + b) * 0.5f32.sqrt(), random.chi_square(Lanes::splat(simd, 3.0))];
            draws.iter_mut().zip(batch).for_each(|(all, new)| all.extend(new.to_array()));
        }
    });
    assert!(has_moments(&draws[0], [1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0, 1.0 / 5.0]));
    assert!(has_moments(&draws[1], [0.0, 1.0, 0.0, 3.0]));
    assert!(has_moments(&draws[2], [0.0, 1.0, 0.0, 3.0]));
    assert!(has_moments(&draws[3], [3.0, 15.0, 105.0, 945.0]));
    assert!(!has_moments(&draws[1], [0.0, 1.02, 0.0, 3.0]));
}

#[test]
fn factorization_solve_and_inverse_match_nalgebra() {
    const N: usize = 5;
    let random = &mut stream(1, &[]);
    let matrices: [DMatrix<f64>; LANES] = std::array::from_fn(|_| {
        let root = DMatrix::from_fn(N, 2 * N, |_, _| random.random_range(-1.0..1.0));
        &root * root.transpose()
    });
    let (inverse, solution) = dispatch!(Level::new(), simd => {
        let entry = |index: usize| Lanes::from_fn(simd, |lane| matrices[lane][index] as f32);
        let mut factor: [_; N * N] = std::array::from_fn(entry);
        factorize(&mut factor, N);
        let one = Lanes::splat(simd, 1.0);
        let (mut inverse, mut solution) = ([one; N * N], [one; N]);
        invert(&mut inverse, &factor, N, 0, &mut [one; N]);
        solve_transposed(&factor, N, 0, &mut solution);
        (inverse.map(|lanes| lanes.to_array()), solution.map(|lanes| lanes.to_array()))
    });
    for (lane, matrix) in matrices.into_iter().enumerate() {
        let cholesky = matrix.cholesky().unwrap();
        let expected_solution = cholesky.l().tr_solve_lower_triangular(&DMatrix::from_element(N, 1, 1.0)).unwrap();
        let select_lane = |entries: &[[f32; LANES]]| {
            DMatrix::from_iterator(N, entries.len() / N, entries.iter().map(|entry| f64::from(entry[lane])))
        };
        assert!((select_lane(&inverse) - cholesky.inverse()).amax() < 1e-4);
        assert!((select_lane(&solution) - expected_solution).amax() < 1e-4);
    }
}
