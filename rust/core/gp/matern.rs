//! A Matérn process plus an unknown constant, as a linear state-space model (Hartikainen & Särkkä 2010).
//!
//! With D = S − 1, a Matérn process of smoothness D − ½ solves (d/dt + 1)ᴰ f = white noise, where t is distance over
//! the length scale. State k < D is (d/dt + 1)ᵏ f, and state D is the constant, which is also added to state 0 so
//! that a point observes state 0 alone. In this basis the transition is triangular, and the process noise is a set
//! of incomplete gamma functions that keep their precision over the smallest intervals.

use std::ops::{Add, Mul};

use fearless_simd::{f64x4, prelude::*};

pub type Vector<T, const S: usize> = [T; S];
pub type Matrix<T, const S: usize> = [[T; S]; S];

/// One number, or one for each of the filters that run in parallel.
pub trait Number: Copy + Add<Output = Self> + Mul<Output = Self> {}
impl<T: Copy + Add<Output = T> + Mul<Output = T>> Number for T {}

const FACTORIAL: [f64; 8] = [1.0, 1.0, 2.0, 6.0, 24.0, 120.0, 720.0, 5040.0];
/// Beyond this many length scales, the transition matrix is zero to working precision.
const MAX_INTERVAL: f64 = 100.0;

/// The step across one interval: state ← A·state + N(0, Q), for a process of unit variance.
pub struct Transition<V: Simd, const S: usize> {
    pub decay: Decay<f64x4<V>, S>,
    pub noise: Matrix<f64x4<V>, S>,
}

/// A, as its entry on each diagonal, e⁻ᵗ·tᵏ/k!. The last is the constant's coefficient in state 0, 1 − e⁻ᵗ.
#[derive(Clone, Copy)]
pub struct Decay<T, const S: usize>(pub Vector<T, S>);

/// 1 + u/(k + 1) + u²/((k + 1)(k + 2)) + …, to the power N of u.
#[inline(always)]
fn sum_series<V: Simd, const N: usize>(u: f64x4<V>, k: usize) -> f64x4<V> {
    let (mut term, mut sum) = (f64x4::splat(u.simd, 1.0), f64x4::splat(u.simd, 1.0));
    for j in 0..N {
        term *= u * (1.0 / (k + 1 + j) as f64);
        sum += term;
    }
    sum
}

impl<V: Simd, const S: usize> Transition<V, S> {
    /// `interval` is in length scales, and may be zero or infinite. Its lanes must be close to each other.
    #[inline(always)]
    pub fn new(interval: f64x4<V>) -> Self {
        let [zero, one] = [f64x4::splat(interval.simd, 0.0), f64x4::splat(interval.simd, 1.0)];
        let (order, t) = (S - 1, interval.min(MAX_INTERVAL));
        let (max_power, u) = (2 * order - 2, t * 2.0);
        // The ranges below are half-open because inclusive ones do not unroll.
        // terms[k] = uᵏ/k!. `head` sums them up to `max_power`, and `tail` is the rest of the series of eᵘ.
        let (mut terms, mut head) = ([one; 8], zero);
        for k in 1..max_power + 2 {
            head += terms[k - 1];
            terms[k] = terms[k - 1] * (u * (1.0 / k as f64));
        }
        let mut tail = terms[max_power + 1];
        if u[0] > 2.0 {
            tail = f64x4::load_array(interval.simd, [u[0].exp(), u[1].exp(), u[2].exp(), u[3].exp()]) - head;
        } else {
            // Two fixed lengths unroll, where a test after every term would mispredict on uneven intervals.
            tail *=
                if u[0] < 0.02 { sum_series::<V, 5>(u, max_power + 1) } else { sum_series::<V, 18>(u, max_power + 1) };
        }
        let squared_decay = one / (head + tail);
        // integrals[m] ∝ ∫₀ᵗ e⁻²ˢ sᵐ ds.
        let mut integrals = [zero; 8];
        for m in (0..max_power + 1).rev() {
            integrals[m] = tail * squared_decay;
            tail += terms[m];
        }
        let mut noise = [[zero; S]; S];
        for (i, row) in noise[..order].iter_mut().enumerate() {
            for (j, entry) in row[..order].iter_mut().enumerate() {
                let (a, b) = (order - 1 - i, order - 1 - j);
                let normalization = FACTORIAL[order - 1].powi(2) / FACTORIAL[max_power] * f64::from(1 << (i + j));
                *entry = integrals[a + b] * (normalization * FACTORIAL[a + b] / (FACTORIAL[a] * FACTORIAL[b]));
            }
        }
        let mut decay = [squared_decay.sqrt(); S];
        for k in 1..order {
            decay[k] = decay[k - 1] * (t * (1.0 / k as f64));
        }
        decay[order] = one - decay[0];
        Self { decay: Decay(decay), noise }
    }
}

impl<T: Number, const S: usize> Decay<T, S> {
    /// A·v, or Aᵀ·v if `TRANSPOSE`.
    #[inline(always)]
    pub fn multiply<const TRANSPOSE: bool>(&self, v: &Vector<T, S>) -> Vector<T, S> {
        let mut out = *v;
        for i in 0..S - 1 {
            out[i] = self.0[0] * v[i];
            for k in 1..if TRANSPOSE { i + 1 } else { S - 1 - i } {
                out[i] = out[i] + self.0[k] * v[if TRANSPOSE { i - k } else { i + k }];
            }
        }
        let (to, from) = if TRANSPOSE { (S - 1, 0) } else { (0, S - 1) };
        out[to] = out[to] + self.0[S - 1] * v[from];
        out
    }

    /// A·M·Aᵀ for a symmetric M, or Aᵀ·M·A if `TRANSPOSE`. The result is exactly symmetric.
    #[inline(always)]
    pub fn transform_covariance<const TRANSPOSE: bool>(&self, m: &Matrix<T, S>) -> Matrix<T, S> {
        let (mut half_product, mut out) = (*m, *m);
        for (i, row) in m.iter().enumerate() {
            for (j, &value) in self.multiply::<TRANSPOSE>(row).iter().enumerate() {
                half_product[j][i] = value;
            }
        }
        for (i, row) in half_product.iter().enumerate() {
            let product = self.multiply::<TRANSPOSE>(row);
            for j in i..S {
                (out[i][j], out[j][i]) = (product[j], product[j]);
            }
        }
        out
    }
}
