use geosieve::random::stream;
use geosieve::relations::{Relation, find_relations};
use rand::RngExt;

/// Forty rows of three independent columns, and a fourth that `calculate` gives.
fn generate_values(calculate: impl Fn([f64; 4]) -> f64) -> Vec<f64> {
    let mut random = stream(0, &[]);
    let generate_row = |_| {
        let row: [f64; 4] = std::array::from_fn(|_| random.random_range(10.0..90.0));
        [row[0], row[1], row[2], calculate(row)]
    };
    (0..40).flat_map(generate_row).collect()
}

#[test]
fn finds_rounded_sum_despite_errors_and_missing_values() {
    let mut values = generate_values(|row| (row[0] + row[2]).round());
    (values[3], values[8]) = (1e4, f64::NAN);
    assert_eq!(find_relations(&values, 4), [Relation::Sum { target: 3, operands: [0, 2] }]);
}

#[test]
fn finds_product_with_power_of_ten() {
    let values = generate_values(|row| row[0] * row[1] / 100.0);
    assert_eq!(find_relations(&values, 4), [Relation::Product { target: 3, operands: vec![0, 1], factor: 0.01 }]);
}

#[test]
fn finds_no_relation_among_correlated_columns() {
    assert_eq!(find_relations(&generate_values(|row| row[0] + 0.4 * row[3]), 4), []);
}
