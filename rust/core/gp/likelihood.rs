//! The mixture likelihood of each point, integrated over its cavity.
//!
//! Cowley's Eq. 3 is p = 1 − (1 − w)·E[P_good / P_mix], over the posterior of the latent values at the point. That
//! posterior is cavity × P_mix, normalised, so p = w·P_bad / (w·P_bad + (1 − w)·Z) with Z = E_cavity[P_good]. The
//! integral over f is exact, which leaves Z = E[N(y − μ_f; 0, v_f·e²ʰ + e²ᵍ + floor)] over g and h for quadrature.

const LOG_SQRT_TAU: f64 = 0.918_938_533_204_672_8;
/// Beyond these log odds, the probability of an outlier rounds to 1 in double precision.
const MAX_LOG_ODDS: f64 = 40.0;
/// Only an extreme point without the mixture needs more nodes than this, and its probability is zero regardless.
const MAX_NODES: f64 = 300.0;

/// One point, with the Gaussian marginals of the latent values that all the other points give.
#[derive(Debug, Clone, Copy)]
pub struct Cavity {
    /// y − μ_f.
    pub residual: f64,
    pub f_variance: f64,
    pub g_mean: f64,
    pub g_variance: f64,
    /// The variance of h, the error in the log roughness of f near the point. Zero for a stationary f.
    pub h_variance: f64,
    /// ln(w·P_bad(y) / (1 − w)), which is −∞ without the mixture.
    pub log_outlier_weight: f64,
}

/// The moments of a point's tilted distribution, the product of its likelihood and its cavity.
#[derive(Debug, Clone, Copy)]
pub struct TiltedMoments {
    /// The probability that the point is an outlier.
    pub probability: f64,
    /// ln(P_mix(y) / (1 − w)), with the latent values integrated out.
    pub log_density: f64,
    /// The variance of the site N(y, ·) that moves the mean of f as the point does, if it is an inlier.
    pub site_variance: f64,
    /// ∂ ln Z / ∂μ_g.
    pub g_score: f64,
    /// A positive approximation of −∂² ln Z / ∂μ_g²: the mean of the observed and the expected information.
    pub g_information: f64,
}

/// Evenly spaced quadrature nodes for one log-normal part of the variance, `median`·exp(2·std_dev·t), t ~ N(0, 1).
struct QuadratureRule {
    count: usize,
    /// The part's value at the first node, and the ratio between one node's value and the next.
    value: f64,
    ratio: f64,
    /// The log weight of a node is `log_weight` − ½t², with t = `start` + k·`step`.
    log_weight: f64,
    start: f64,
    step: f64,
}

impl QuadratureRule {
    /// The rule with the fewest nodes that is accurate. `total` is the total variance at t = 0.
    #[inline(always)]
    fn new(median: f64, variance: f64, total: f64, squared_residual: f64, log_outlier_weight: f64) -> Self {
        let single_node = Self { count: 1, value: median, ratio: 1.0, log_weight: 0.0, start: 0.0, step: 0.0 };
        if variance == 0.0 || median == 0.0 {
            return single_node;
        }
        let (std_dev, z2) = (variance.sqrt(), squared_residual / total);
        // How far ln N(y) moves for each unit of t. A small term may still dominate in its upper tail.
        let mut slope = std_dev * (2.0 + z2);
        if median < 0.5 * total {
            slope *= (median / total * (2.0 * std_dev * (3.0 + z2.sqrt())).exp()).min(1.0);
        }
        if slope < 2e-3 {
            return single_node;
        }
        if slope < 0.5 {
            // Gauss-Hermite, with weights 1/6, 2/3 and 1/6: the outer two are a quarter of the middle one.
            let (ratio, step) = ((12f64.sqrt() * std_dev).exp(), (2.0 * 4f64.ln()).sqrt());
            return Self {
                count: 3,
                value: median / ratio,
                ratio,
                log_weight: (2.0f64 / 3.0).ln(),
                start: -step,
                step,
            };
        }
        // The trapezoid rule. A far point's mass lies at large t, sometimes in a second mode, so the range ends only
        // where the integrand is negligible: beyond the prior's tail, past its peak, or beside the outlier component.
        let start = -4.0 - std_dev;
        let peak = (0.5 * (squared_residual / median).ln() / std_dev).max(0.0);
        let upper_integration_limit =
            (2.0 * (MAX_LOG_ODDS - 0.5 * squared_residual.ln() - log_outlier_weight)).max(16.0).sqrt();
        let end = (16.0 + z2).sqrt().min(peak + 4.0).min(upper_integration_limit);
        let step = (1.2 / (1.0 + 10.0 * std_dev + 6.0 * variance).sqrt()).max((end - start) / MAX_NODES);
        Self {
            count: ((end - start) / step) as usize + 2,
            value: median * (2.0 * std_dev * start).exp(),
            ratio: (2.0 * std_dev * step).exp(),
            log_weight: step.ln() - LOG_SQRT_TAU,
            start,
            step,
        }
    }

    /// Calls `visit(value, log weight)` at each node.
    #[inline(always)]
    fn for_each_node(&self, mut visit: impl FnMut(f64, f64)) {
        let (mut value, mut t) = (self.value, self.start);
        for _ in 0..self.count {
            visit(value, self.log_weight - 0.5 * t * t);
            value *= self.ratio;
            t += self.step;
        }
    }
}

/// Integrates one point's likelihood. `noise_floor`, which must be positive, is the minimum noise variance.
#[inline]
pub fn integrate_likelihood(point: &Cavity, noise_floor: f64) -> TiltedMoments {
    let (median, squared_residual) = ((2.0 * point.g_mean).exp(), point.residual * point.residual);
    let total = point.f_variance + median + noise_floor;
    let g_rule = QuadratureRule::new(median, point.g_variance, total, squared_residual, point.log_outlier_weight);
    let h_rule =
        QuadratureRule::new(point.f_variance, point.h_variance, total, squared_residual, point.log_outlier_weight);

    // The sums are kept relative to exp(peak), so that a point any distance out does not underflow them.
    let (mut peak, mut sums) = (f64::NEG_INFINITY, [0.0; 5]);
    h_rule.for_each_node(|f_variance, h_weight| {
        g_rule.for_each_node(|noise, g_weight| {
            let precision = 1.0 / (f_variance + noise + noise_floor);
            let (z2, fraction) = (squared_residual * precision, noise * precision);
            let exponent = h_weight + g_weight - 0.5 * z2;
            let mut mass = precision.sqrt();
            if exponent > peak + 100.0 {
                let rescaling = (peak - exponent).exp();
                (peak, sums) = (exponent, sums.map(|sum| sum * rescaling));
            } else {
                mass *= (exponent - peak).exp();
            }
            // Neighbors' residuals are correlated, which puts the information on g between fraction² and fraction.
            let information = fraction * fraction.sqrt() * (z2 + 1.0);
            let terms = [1.0, precision, precision * (noise + noise_floor), fraction * (z2 - 1.0), information];
            sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += mass * term);
        });
    });
    let [mass, precision, noise_fraction, score, information] = sums;
    let log_inlier_density = peak + mass.ln() - LOG_SQRT_TAU;
    let odds = (-(log_inlier_density - point.log_outlier_weight).abs()).exp();
    TiltedMoments {
        probability: if log_inlier_density > point.log_outlier_weight { odds } else { 1.0 } / (1.0 + odds),
        log_density: log_inlier_density.max(point.log_outlier_weight) + (1.0 + odds).ln(),
        site_variance: noise_fraction / precision,
        g_score: score / mass,
        g_information: information / mass,
    }
}
