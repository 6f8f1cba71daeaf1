//! The regression terms and the grouping keys of every specimen.

use foldhash::HashMap;
use rayon::prelude::*;

use super::description::Description;
use super::input::{Cell, Input, Specimen};
use super::parameters::{DISTANCE_COUNT, KEY_NAMES, MEAN, PREDICTOR_COUNT, Parameters};

/// The depth that stands in for an unknown one, in meters.
const DEFAULT_DEPTH: f64 = 3.0;
/// A plan distance at which holes are unrelated, in meters.
const UNKNOWN_PLAN_DISTANCE: f64 = 1e7;

/// The index and the value of each term that is not zero.
pub type Terms = Vec<(u32, f64)>;

/// The position of a specimen in the ground and in the log.
#[derive(Debug, Clone)]
pub struct Point {
    /// The value of each of [`KEY_NAMES`]. `None` excludes the specimen from the components with that key.
    pub keys: [Option<i64>; KEY_NAMES.len()],
    pub hole: i64,
    pub depth: f64,
    log_depth: f64,
    elevation: f64,
    pub plan: Option<[f64; 2]>,
    description: Description,
}

impl Point {
    /// Sets the distance to each of `others`, for an index into [`DISTANCE_NAMES`](super::parameters::DISTANCE_NAMES).
    #[inline(always)]
    pub fn compute_distances(&self, others: &[&Self], distance_index: usize, distances: &mut [f64]) {
        const { assert!(DISTANCE_COUNT == 5) };
        macro_rules! fill_distances {
            (|$other:ident| $distance:expr) => {
                for (distance, $other) in distances.iter_mut().zip(others) {
                    *distance = $distance;
                }
            };
        }
        match distance_index {
            0 => fill_distances!(|other| (self.log_depth - other.log_depth).abs()),
            1 => fill_distances!(|other| (self.depth - other.depth).abs()),
            2 => fill_distances!(|other| (self.elevation - other.elevation).abs()),
            3 => fill_distances!(|other| self.compute_plan_distance(other)),
            _ => fill_distances!(|other| self.description.compute_distance(&other.description)),
        }
    }

    #[inline(always)]
    fn compute_plan_distance(&self, other: &Self) -> f64 {
        match (self.plan, other.plan) {
            (Some(a), Some(b)) => ((a[0] - b[0]).powi(2) + (a[1] - b[1]).powi(2)).sqrt(),
            (None, None) if self.hole == other.hole => 0.0,
            _ => UNKNOWN_PLAN_DISTANCE,
        }
    }
}

/// The terms of one text in each role that it has in the input.
#[derive(Debug, Clone, Default)]
struct TextTerms {
    description: Description,
    /// As a layer's description, a specimen's description, a sample type and a test type.
    by_role: [Terms; 4],
}

const LAYER: usize = 0;
const SPECIMEN: usize = 1;
const SAMPLE_TYPE: usize = 2;
const TEST_TYPE: usize = 3;

/// The input, with its texts parsed.
#[derive(Debug, Clone)]
pub struct Design {
    pub input: Input,
    pub points: Vec<Point>,
    text_terms: Vec<TextTerms>,
    /// The terms of each specimen that come from its numbers.
    position_terms: Vec<Terms>,
}

impl Design {
    /// Keeps the terms that are in `vocabulary`, by their index in it.
    pub fn new(input: Input, vocabulary: &[String]) -> Self {
        let indices: HashMap<&str, u32> = vocabulary.iter().map(String::as_str).zip(0..).collect();
        Self::with_lookup(input, &|name| indices.get(name).copied())
    }

    /// Keeps the terms for which `find_term` returns an index.
    pub fn with_lookup(input: Input, find_term: &(impl Fn(&str) -> Option<u32> + Sync)) -> Self {
        let mut roles = vec![[false; 4]; input.texts.len()];
        let specimen_texts = input.specimens.iter().flat_map(|specimen| {
            [
                (specimen.description, LAYER),
                (specimen.specimen_description, SPECIMEN),
                (specimen.sample_type, SAMPLE_TYPE),
            ]
        });
        for (code, role) in specimen_texts.chain(input.cells.iter().map(|cell| (cell.test_type, TEST_TYPE))) {
            if let Ok(index) = usize::try_from(code) {
                roles[index][role] = true;
            }
        }
        let text_terms: Vec<TextTerms> =
            input.texts.par_iter().zip(roles).map(|(text, roles)| parse_text(text, roles, find_term)).collect();
        let (points, position_terms) = (input.specimens.par_iter().enumerate())
            .map(|(index, specimen)| {
                let text = usize::try_from(specimen.description).ok().map(|index| &text_terms[index]);
                let point =
                    locate_specimen(index, specimen, text.map(|text| text.description.clone()).unwrap_or_default());
                let own_text = usize::try_from(specimen.specimen_description).ok().map(|index| &text_terms[index]);
                let own_material = own_text.and_then(|text| text.description.get_material());
                let terms = list_position_terms(specimen, &point, own_material, find_term);
                (point, terms)
            })
            .unzip();
        Self { input, points, text_terms, position_terms }
    }

    /// The terms of a cell.
    pub fn iterate_terms(&self, cell: &Cell) -> impl Iterator<Item = (u32, f64)> {
        let specimen = &self.input.specimens[cell.specimen_index];
        let codes = [specimen.description, specimen.specimen_description, specimen.sample_type, cell.test_type];
        let text_terms = (codes.into_iter().enumerate())
            .filter_map(|(role, code)| Some(&self.text_terms[usize::try_from(code).ok()?].by_role[role]));
        text_terms.flatten().chain(&self.position_terms[cell.specimen_index]).copied()
    }

    /// The cell's prior mean, and its three standard deviations.
    pub fn compute_predictors(&self, cell: &Cell, parameters: &Parameters) -> [f64; PREDICTOR_COUNT] {
        let mut predictors = [0.0; PREDICTOR_COUNT];
        for (term, value) in self.iterate_terms(cell) {
            let coefficients = &parameters.coefficients[parameters.get_coefficient_index(cell.quantity, term)..];
            for (predictor, coefficient) in predictors.iter_mut().zip(coefficients) {
                *predictor += value * coefficient;
            }
        }
        std::array::from_fn(|index| if index == MEAN { predictors[index] } else { libm::exp(predictors[index]) })
    }
}

fn parse_text(text: &str, roles: [bool; 4], find_term: &impl Fn(&str) -> Option<u32>) -> TextTerms {
    let mut parsed = TextTerms::default();
    let mut name = String::new();
    let mut add_term = |role: usize, parts: [&str; 3], value: f64| {
        name.clear();
        name.extend(parts);
        parsed.by_role[role].extend(find_term(&name).map(|index| (index, value)));
    };
    if roles[SPECIMEN] {
        parsed.description =
            Description::parse(text, |prefix, word, value| add_term(SPECIMEN, ["specimen ", prefix, word], value));
    }
    for (role, prefix) in [(SAMPLE_TYPE, "sample:"), (TEST_TYPE, "test:")] {
        if roles[role] {
            add_term(role, [prefix, &text.trim().to_uppercase(), ""], 1.0);
        }
    }
    if roles[LAYER] {
        parsed.description = Description::parse(text, |prefix, word, value| add_term(LAYER, ["", prefix, word], value));
    }
    parsed
}

/// Combines two codes into one key. A collision would only add a spurious correlation.
pub fn combine_keys(first: i64, second: i64) -> i64 {
    let mix = |code: i64| code.wrapping_add(1).wrapping_mul(0x2545_f491_4f6c_dd1d).rotate_left(29);
    mix(mix(first) ^ second)
}

fn locate_specimen(index: usize, specimen: &Specimen, description: Description) -> Point {
    let get_known = |code: i64| (code >= 0).then_some(code);
    let depth = if specimen.depth.is_finite() { specimen.depth.max(0.0) } else { DEFAULT_DEPTH };
    let hole = specimen.hole.max(-1);
    let material = description.get_material_key();
    // Without its top, a layer is the part of a hole with one description and one stratum.
    let layer = if specimen.layer_top.is_finite() {
        Some((specimen.layer_top * 1e3).round() as i64)
    } else {
        get_known(specimen.description.max(specimen.stratum))
            .map(|_| combine_keys(specimen.description, specimen.stratum))
    };
    let keys = [
        material,
        material.map(|material| combine_keys(material, description.grade_key)),
        get_known(specimen.stratum),
        get_known(specimen.description),
        Some(hole),
        layer.map(|layer| combine_keys(hole, layer)),
        Some(combine_keys(hole, get_known(specimen.sample).unwrap_or(-1 - index as i64))),
        Some(index as i64),
        material.is_none().then_some(0),
        layer.is_none().then_some(0),
    ];
    Point {
        keys,
        hole,
        depth,
        log_depth: libm::log1p(depth),
        elevation: if specimen.elevation.is_finite() { specimen.elevation } else { -depth },
        plan: (specimen.easting + specimen.northing).is_finite().then_some([specimen.easting, specimen.northing]),
        description,
    }
}

fn list_position_terms(
    specimen: &Specimen,
    point: &Point,
    own_material: Option<&str>,
    find_term: &impl Fn(&str) -> Option<u32>,
) -> Terms {
    // Depths beyond those of the training data do not extrapolate the polynomial.
    let depth = point.log_depth.min(3.7) - 1.5;
    let compute_proximity = |distance: f64| if distance >= 0.0 { libm::exp(-distance / 0.4) } else { 0.0 };
    let thickness = specimen.layer_base - specimen.layer_top;
    let material = point.description.get_material();
    let terms = [
        ("intercept", 1.0),
        ("depth:log", depth),
        ("depth:log squared", 0.5 * depth * depth),
        ("depth:surface", libm::exp(-point.depth / 0.5)),
        ("depth:log in clay", if material == Some("clay") { depth } else { 0.0 }),
        ("depth:log with no material", if material.is_none() { depth } else { 0.0 }),
        ("layer:near top", compute_proximity(point.depth - specimen.layer_top)),
        ("layer:near base", compute_proximity(specimen.layer_base - point.depth)),
        ("layer:log thickness", if thickness > 0.0 { 0.5 * libm::log(thickness.clamp(0.2, 20.0) / 2.0) } else { 0.0 }),
        ("specimen:described", f64::from(own_material.is_some())),
        (
            "specimen:other material",
            f64::from(own_material.is_some() && material.is_some() && own_material != material),
        ),
        ("material:none", f64::from(material.is_none())),
    ];
    terms.into_iter().filter(|term| term.1 != 0.0).filter_map(|(name, value)| Some((find_term(name)?, value))).collect()
}
