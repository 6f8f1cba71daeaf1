//! The density of an outlier, as a function of its residual about the site's robust regression line.
//!
//! It is a mixture. The default prior weights the broad component and errors by a factor of ten. A learned prior also
//! weights errors of other magnitudes, and the *heavy tail*: correct values too far out for a normal distribution.

/// The Student t densities on 3 and 15 degrees of freedom, at zero.
const T3_PEAK: f32 = 0.367_553;
const T15_PEAK: f32 = 0.392_353;

/// The location of each narrow component on a log scale: the heavy tail, then errors by factors from 1.6 to 1,000.
const LOCATIONS: [f32; 8] = [0.0, 0.5, 0.75, 1.1, 1.6, 2.3, 4.6, 6.9];
/// The number of components: the broad one, and then the narrow ones.
pub const COMPONENT_COUNT: usize = 1 + LOCATIONS.len();
/// The index of the one component that is not an error.
pub const HEAVY_TAIL: usize = 1;

/// The mixture for one variable at one site.
#[derive(Debug, Clone)]
pub struct OutlierDensity {
    broad_weight: f32,
    weights: [f32; LOCATIONS.len()],
    center: f32,
    inlier_std: f32,
    broad_scale: f32,
    heavy_tail_scale: f32,
    inverse_scales: [f32; LOCATIONS.len()],
}

impl OutlierDensity {
    /// `inlier_std` is the standard deviation of a correct value about `center`.
    pub fn new(
        weights: &[f64; COMPONENT_COUNT],
        center: f32,
        inlier_std: f32,
        broad_scale: f32,
        heavy_tail_scale: f32,
    ) -> Self {
        let [broad_weight, weights @ ..] = weights.map(|weight| weight as f32);
        Self { broad_weight, weights, center, inlier_std, broad_scale, heavy_tail_scale, inverse_scales: LOCATIONS }
            .recenter(center, inlier_std)
    }

    #[inline(always)]
    fn recenter(&self, center: f32, inlier_std: f32) -> Self {
        let mut inverse_scales = LOCATIONS;
        for scale in &mut inverse_scales {
            *scale = 1.0 / ((0.15 * *scale).powi(2) + inlier_std * inlier_std).sqrt();
        }
        inverse_scales[0] = 1.0 / self.heavy_tail_scale.max(inlier_std);
        Self { center, inlier_std, inverse_scales, ..*self }
    }

    /// Each component's weighted density at `residual`. Their sum is the density.
    #[inline(always)]
    pub fn compute_components(&self, residual: f32) -> [f32; COMPONENT_COUNT] {
        let (offset, mut components) = (residual - self.center, [0.0; COMPONENT_COUNT]);
        for (((component, location), inverse_scale), weight) in
            components[1..].iter_mut().zip(LOCATIONS).zip(self.inverse_scales).zip(self.weights)
        {
            // Adding 2e-4 keeps the eighth power from becoming subnormal.
            let t15 = |x: f32| (15.0 / (15.0 + (x * inverse_scale).powi(2)) + 2e-4).powi(8);
            *component = (t15(offset - location) + t15(offset + location)) * (0.5 * T15_PEAK) * weight * inverse_scale;
        }
        let scale = self.broad_scale;
        components[0] = T3_PEAK * self.broad_weight / (scale * (1.0 + (offset / scale).powi(2) / 3.0).powi(2));
        components
    }

    /// For each component, from 0 to 1: how separable it is from the inliers, and so how much this variable can tell
    /// about its weight.
    pub fn compute_separability(&self) -> [f32; COMPONENT_COUNT] {
        let separability = |distance: f32| 1.0 / (1.0 + (2.2 * self.inlier_std / distance).powi(6));
        std::array::from_fn(|component| match component {
            0 => 1.0,
            HEAVY_TAIL => separability(self.heavy_tail_scale),
            _ => separability(LOCATIONS[component - 1]),
        })
    }

    /// The probability of an error, given the probability that the cell is an outlier of any component.
    ///
    /// The chains need a density that does not depend on their state, so it is centered on the robust line. After
    /// sampling, the true value is known better, as `predicted_mean` ± `predicted_std` about that line, and the narrow
    /// components are reweighted accordingly. With the broad component alone this changes nothing.
    #[inline(always)]
    pub fn compute_error_probability(
        &self,
        outlier_probability: f32,
        residual: f32,
        predicted_mean: f32,
        predicted_std: f32,
    ) -> f32 {
        let before = self.compute_components(residual);
        // The predictive distribution has heavy tails, so its scale is less than its standard deviation.
        let after = self.recenter(predicted_mean, 0.8 * predicted_std).compute_components(residual);
        let scale = outlier_probability / before.iter().sum::<f32>();
        let error = scale * (before[0] + after[HEAVY_TAIL + 1..].iter().sum::<f32>());
        // A heavy-tailed value deviates both from the robust line and from its row's prediction, so both count equally.
        error / (1.0 - outlier_probability + error + scale * 0.5 * (before[HEAVY_TAIL] + after[HEAVY_TAIL]))
    }
}
