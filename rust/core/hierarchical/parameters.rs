//! The learned parameters of the model.

use crate::mixture::outlier_density::COMPONENT_COUNT;
use crate::{Error, Result};

/// What two specimens can have in common. A covariance component applies to pairs that share all of its keys.
pub const KEY_NAMES: [&str; 10] =
    ["material", "grade", "stratum", "description", "hole", "layer", "sample", "specimen", "no_material", "no_layer"];
/// The distances between two specimens, over which a covariance component can decay.
pub const DISTANCE_NAMES: [&str; 5] = ["log_depth", "depth", "elevation", "plan", "text"];
pub const DISTANCE_COUNT: usize = DISTANCE_NAMES.len();

/// Each cell has four linear predictors: its mean, and the logarithms of three standard deviations.
pub const PREDICTOR_COUNT: usize = 4;
pub const MEAN: usize = 0;
/// Multiplies the components that reach across holes.
pub const SITE_SCALE: usize = 1;
/// Multiplies the components within one hole.
pub const HOLE_SCALE: usize = 2;
pub const NOISE_SCALE: usize = 3;

/// One term of the covariance: `covariance[j, k] × exp(−Σ distance × decay_rate)` for cells that share the keys.
#[derive(Debug, Clone)]
pub struct Component {
    /// Indices into [`KEY_NAMES`].
    pub key_indices: Vec<usize>,
    /// The cells must also come from the same type of test.
    pub requires_same_test: bool,
    /// The inverse length scale of each of [`DISTANCE_NAMES`], or 0.
    pub decay_rates: [f64; DISTANCE_COUNT],
    /// [`SITE_SCALE`] or [`HOLE_SCALE`].
    pub scale_index: usize,
    /// (quantity_count, quantity_count), positive semidefinite.
    pub covariance: Vec<f64>,
}

/// The parameters of one quantity, whose value x is modeled as y = ln(x + `offset`), or on another scale.
#[derive(Debug, Clone)]
pub struct Quantity {
    /// Quantities of different families are independent.
    pub family: usize,
    /// `None` if y is not a logarithm. An error is then a shift of y, not a factor on x.
    pub offset: Option<f64>,
    /// The factors by which a wrong unit can multiply a whole site's values. Empty if it has no unit.
    pub unit_factors: Vec<f64>,
    /// A typical leave-one-out standard deviation. A quarter of it is noise that every cell has, as from rounding.
    pub typical_std: f64,
    /// Multiplies the predictive variance.
    pub variance_factor: f64,
    /// The number of cells that the shipped variance is worth, against the site's own residuals.
    pub variance_weight: f64,
    /// The probability that a correct value has the wide noise distribution.
    pub tail_probability: f64,
    /// The mean and the standard deviation of the additional noise, in units of the cell's local scale.
    pub tail_mean: f64,
    pub tail_std: f64,
}

impl Quantity {
    /// The variance of the noise that every cell has.
    pub fn get_min_noise_variance(&self) -> f64 {
        (0.25 * self.typical_std).powi(2)
    }

    /// The model-scale value of x × `factor`, given that of x. Where y is not a logarithm, it is shifted as one.
    pub fn multiply(&self, value: f64, factor: f64) -> f64 {
        match self.offset {
            Some(offset) if offset > 0.0 => ((value.exp() - offset).max(0.0) * factor + offset).ln(),
            _ => value + factor.ln(),
        }
    }
}

/// Everything that the model needs besides the data.
#[derive(Debug, Clone)]
pub struct Parameters {
    pub quantities: Vec<Quantity>,
    /// The names of the regression terms.
    pub terms: Vec<String>,
    /// (quantity_count, term_count, [`PREDICTOR_COUNT`]).
    pub coefficients: Vec<f64>,
    pub components: Vec<Component>,
    /// The degrees of freedom of the Student t that stands for an uncertain variance.
    pub degrees_of_freedom: f64,
    /// The prior probability that a cell is wrong.
    pub error_rate: f64,
    /// The weights of the components of [`OutlierDensity`](crate::mixture::outlier_density::OutlierDensity).
    pub error_weights: [f64; COMPONENT_COUNT],
    /// The largest number of cells that are conditioned on each other.
    pub max_block_size: usize,
}

impl Parameters {
    /// Fails unless the arrays have consistent shapes and the indices are in range.
    pub fn validate(&self) -> Result<()> {
        let quantity_count = self.quantities.len();
        let is_valid_component = |component: &Component| {
            component.covariance.len() == quantity_count * quantity_count
                && component.key_indices.iter().all(|&index| index < KEY_NAMES.len())
                && [SITE_SCALE, HOLE_SCALE].contains(&component.scale_index)
        };
        let invalid_field = if self.coefficients.len() != quantity_count * self.terms.len() * PREDICTOR_COUNT {
            "coefficients"
        } else if !self.components.iter().all(is_valid_component) {
            "components"
        } else if self.max_block_size == 0 {
            "max_block_size"
        } else {
            return Ok(());
        };
        Err(Error::Input(format!(
            "The hierarchical model's `{invalid_field}` is not valid for {quantity_count} quantities and {} terms.",
            self.terms.len()
        )))
    }

    /// The index in `coefficients` of the first predictor of a term.
    #[inline]
    pub fn get_coefficient_index(&self, quantity: usize, term: u32) -> usize {
        (quantity * self.terms.len() + term as usize) * PREDICTOR_COUNT
    }
}

/// The index of one of [`KEY_NAMES`].
pub fn get_key_index(name: &str) -> usize {
    KEY_NAMES.iter().position(|key| *key == name).expect("the name is one of KEY_NAMES")
}
