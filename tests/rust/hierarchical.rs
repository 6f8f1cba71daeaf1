//! How the hierarchical model reads descriptions.

use std::collections::BTreeMap;

use geosieve::hierarchical::description::Description;
use proptest::prelude::*;

fn parse_terms(text: &str) -> (Description, BTreeMap<String, f64>) {
    let mut terms = BTreeMap::new();
    let description = Description::parse(text, |prefix, name, value| {
        terms.insert(format!("{prefix}{name}"), value);
    });
    (description, terms)
}

#[test]
fn finds_the_principal_material() {
    for (text, expected) in [
        ("Firm brown sandy CLAY with sand pockets. Gravel is fine.", Some("clay")),
        ("Dense clayey fine to medium SAND and GRAVEL", Some("sand")),
        ("stiff boulder clay with gravel", Some("clay")),
        ("LOOSE SILTY SAND WITH CLAY LENSES", Some("sand")),
        ("TOPSOIL: Soft brown SILT", Some("silt")),
        ("Strong, pink, slightly decomposed GRANITE.", Some("crystalline")),
        ("Extremely weak, completely decomposed GRANITE. (Stiff, sandy SILT)", Some("silt")),
        ("Extremely weak, completely decomposed TUFF", Some("saprolite")),
        ("Schluff, tonig, weich", None),
        ("", None),
    ] {
        assert_eq!(parse_terms(text).0.get_material(), expected, "{text}");
    }
}

#[test]
fn scores_only_the_grades_of_the_main_clause() {
    let get_consistency = |text| parse_terms(text).1.get("grade:consistency").copied();
    assert_eq!(get_consistency("Very soft CLAY"), Some(-1.0));
    assert_eq!(get_consistency("Firm to stiff CLAY"), Some(0.25));
    assert_eq!(get_consistency("Dense SAND with bands of very soft clay"), None);
}

#[test]
fn a_rock_that_has_weathered_to_soil_has_no_strength_grade() {
    assert!(parse_terms("Extremely weak MUDSTONE").1.contains_key("grade:strength"));
    assert!(!parse_terms("Extremely weak completely weathered MUDSTONE").1.contains_key("grade:strength"));
}

#[test]
fn compares_descriptions_in_any_language() {
    let [soft, stiff, peat] = ["Ton, grau, weich", "Ton, grau, steif", "Torf"].map(|text| parse_terms(text).0);
    assert_eq!([&soft, &stiff, &peat].map(|other| soft.compute_distance(other)), [0.0, 0.5, 1.0]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(0), ..ProptestConfig::default() })]

    #[test]
    fn any_text_has_finite_terms(text in "(very |CLAY|soft |decomposed|\\PC{0,3}|[ .;(-]){0,90}") {
        let (description, terms) = parse_terms(&text);
        prop_assert!(terms.values().all(|value| value.is_finite()));
        prop_assert_eq!(terms.is_empty(), description.get_material().is_none());
    }
}
