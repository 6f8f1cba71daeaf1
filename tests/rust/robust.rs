use geosieve::robust::{median, median_and_std, theil_sen_slope};

#[test]
fn median_of_odd_and_even_counts() {
    assert_eq!(median(&mut [9.0, -1.0, 2.0]), 2.0);
    assert_eq!(median(&mut [9.0, -1.0, 2.0, 4.0]), 3.0);
}

#[test]
fn outlier_does_not_change_median_or_std() {
    assert_eq!(median_and_std(&mut [1.0, 2.0, 3.0, 4.0, 1e9]), (3.0, 1.4826));
}

#[test]
fn slope_ignores_outliers_and_needs_six_pairs() {
    let points: Vec<_> = (0..30).map(|i| (f64::from(i), if i % 7 == 0 { 1e3 } else { 2.0 * f64::from(i) })).collect();
    assert_eq!(theil_sen_slope(&points, &mut Vec::new()), Some(2.0));
    assert_eq!(theil_sen_slope(&points[..3], &mut Vec::new()), None);
    assert_eq!(theil_sen_slope(&[(1.0, 2.0); 10], &mut Vec::new()), None);
}
