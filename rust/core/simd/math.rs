//! The vector types, and elementary functions on them.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use fearless_simd::{f32x16, i32x16, mask32x16, prelude::*};

/// The number of lanes.
pub const LANES: usize = 16;
/// One number for each lane.
pub type Lanes<S> = f32x16<S>;
/// One Boolean for each lane.
pub type Mask<S> = mask32x16<S>;

/// c₀ + c₁x + c₂x² + …
#[inline(always)]
pub(super) fn polynomial<S: Simd, const N: usize>(x: Lanes<S>, coefficients: [f32; N]) -> Lanes<S> {
    let mut sum = Lanes::splat(x.simd, coefficients[N - 1]);
    for k in (0..N - 1).rev() {
        sum = sum.mul_add(x, coefficients[k]);
    }
    sum
}

/// `x` where `mask` is set, and zero elsewhere. Where masks are vectors, adding this is faster than selecting a sum.
#[inline(always)]
pub fn zero_unless<S: Simd>(mask: Mask<S>, x: impl SimdInto<Lanes<S>, S>) -> Lanes<S> {
    let simd = mask.token();
    mask.select(x.simd_into(simd), Lanes::splat(simd, 0.0))
}

/// log₂ x for positive, normal x, to a relative error of 1e-6.
#[inline(always)]
pub fn log2<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    // x = m·2ᵉ with m within a factor √2 of 1, and ln m = 2·atanh((m − 1) / (m + 1)), here a minimax fit.
    let bits: i32x16<S> = x.bitcast();
    let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> 23;
    let mantissa: Lanes<S> = (bits - (exponent << 23)).bitcast();
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    s.mul_add(polynomial(s * s, [2.885_390_5, 0.961_588_3, 0.595_780_8]), exponent.to_float::<Lanes<S>>())
}

/// 2ˣ for x within ±125, to a relative error of 3e-6.
#[inline(always)]
pub fn exp2<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    // Adding 1.5·2²³ rounds x to an integer, stored in the low bits. A minimax fit gives 2^(fractional part).
    const SHIFT: f32 = 12_582_912.0;
    let shifted = x + SHIFT;
    let fraction =
        polynomial(x - (shifted - SHIFT), [0.999_999_3, 0.693_121_8, 0.240_247_45, 0.055_917_86, 0.009_570_102]);
    (fraction.bitcast::<i32x16<S>>() + (shifted.bitcast::<i32x16<S>>() << 23)).bitcast()
}

/// ln x for positive, normal x, to a relative error of 1e-6.
#[inline(always)]
pub fn ln<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    log2(x) * LN_2
}

/// eˣ to a relative error of 1e-5. The argument is clamped to ±60, so that products never become subnormal.
#[inline(always)]
pub fn exp<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    exp2(x.max(-60.0).min(60.0) * LOG2_E)
}

/// The standard normal distribution function, to an absolute error of 1e-6 (Abramowitz & Stegun, 26.2.17).
#[inline(always)]
pub fn normal_cdf<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let t = 1.0 / x.abs().mul_add(0.231_641_9, 1.0);
    let series = t * polynomial(t, [0.319_381_53, -0.356_563_78, 1.781_477_9, -1.821_255_9, 1.330_274_5]);
    let tail = series * exp(x * x * -0.5) * 0.398_942_3;
    x.simd_lt(0.0).select(tail, 1.0 - tail)
}

/// The standard normal quantile function, to an absolute error of 5e-4 (Abramowitz & Stegun, 26.2.23).
#[inline(always)]
pub fn normal_quantile<S: Simd>(probability: Lanes<S>) -> Lanes<S> {
    let t = (ln(probability.min(1.0 - probability).max(1e-30)) * -2.0).sqrt();
    let magnitude =
        t - polynomial(t, [2.515_517, 0.802_853, 0.010_328]) / polynomial(t, [1.0, 1.432_788, 0.189_269, 0.001_308]);
    probability.simd_lt(0.5).select(-magnitude, magnitude)
}
