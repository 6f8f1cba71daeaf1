//! Independent random draws in every lane.

use std::f32::consts::{LN_2, SQRT_2};

use fearless_simd::{prelude::*, u32x16};
use rand::Rng;

use super::math::{LANES, Lanes, ln, log2, polynomial};
use crate::random::Stream;

/// The squared radius of the Box–Muller transform, from a uniform draw.
#[inline(always)]
fn box_muller_squared_radius<S: Simd>(uniform: Lanes<S>) -> Lanes<S> {
    log2(uniform) * (-2.0 * LN_2)
}

/// Two independent standard normal draws, from a [`box_muller_squared_radius`] and a uniform draw for the angle.
#[inline(always)]
fn box_muller_pair<S: Simd>(squared_radius: Lanes<S>, uniform: Lanes<S>) -> [Lanes<S>; 2] {
    // Here the square root overlaps with the polynomials, and does not compete with the division in the logarithm.
    let radius = squared_radius.sqrt();
    // Minimax fits of √2·sin πx and √2·cos πx, to 1e-6, which need few terms on half the angle.
    let x = uniform - 0.5;
    let sin = x * polynomial(x * x, [4.442_867_8, -7.307_443_6, 3.594_788, -0.784_374]);
    let cos = polynomial(x * x, [SQRT_2, -6.978_851, 5.739_461, -1.883_560_9, 0.310_693_47]);
    let scaled_sin = radius * sin;
    [scaled_sin.mul_add(-sin, radius), scaled_sin * cos]
}

/// Sixteen independent xoshiro128+ generators (Blackman & Vigna, 2021).
#[derive(Clone)]
pub struct LaneStream<S: Simd> {
    state: [u32x16<S>; 4],
    spare_normal: Option<Lanes<S>>,
}

impl<S: Simd> LaneStream<S> {
    /// Seeds every lane from `stream`.
    #[inline(always)]
    pub fn new(simd: S, stream: &mut Stream) -> Self {
        let words: [[u32; LANES]; 4] = std::array::from_fn(|_| std::array::from_fn(|_| stream.next_u32()));
        Self { state: words.map(|lanes| u32x16::load_array(simd, lanes)), spare_normal: None }
    }

    #[inline(always)]
    fn next_bits(&mut self) -> u32x16<S> {
        let [a, b, c, d] = self.state;
        let (e, f) = (c ^ a, d ^ b);
        self.state = [a ^ f, b ^ e, e ^ (b << 9), (f << 11) | (f >> 21)];
        a + d
    }

    /// Uniform on the open interval (0, 1), in steps of 2⁻²³.
    #[inline(always)]
    pub fn uniform(&mut self) -> Lanes<S> {
        let one_to_two: Lanes<S> = ((self.next_bits() >> 9) | 1f32.to_bits()).bitcast();
        one_to_two - (1.0 - f32::EPSILON / 2.0)
    }

    /// Two uniform draws on [0, 1), in steps of 2⁻¹⁶, which is fine enough for an angle.
    #[inline(always)]
    fn draw_angles(&mut self) -> [Lanes<S>; 2] {
        // In [128, 256), the last 16 bits of a float count steps of 2⁻¹⁶.
        let bits = self.next_bits();
        let (high, low): (Lanes<S>, Lanes<S>) =
            (((bits >> 16) | 128f32.to_bits()).bitcast(), ((bits & 0xFFFF) | 128f32.to_bits()).bitcast());
        [high - 128.0, low - 128.0]
    }

    /// A standard normal draw.
    #[inline(always)]
    pub fn normal(&mut self) -> Lanes<S> {
        if let Some(spare) = self.spare_normal.take() {
            return spare;
        }
        let [first, second] = box_muller_pair(box_muller_squared_radius(self.uniform()), self.uniform());
        self.spare_normal = Some(second);
        first
    }

    /// Fills `draws` with independent standard normal draws.
    #[inline(always)]
    pub fn fill_normal(&mut self, draws: &mut [Lanes<S>]) {
        let (pairs, odd) = draws.as_chunks_mut::<2>();
        // In separate passes the chains of dependent operations are short, so the processor overlaps them.
        let (quadruples, odd_pair) = pairs.as_chunks_mut::<2>();
        for quadruple in quadruples {
            let [first_angle, second_angle] = self.draw_angles();
            *quadruple = [[self.uniform(), first_angle], [self.uniform(), second_angle]];
        }
        if let [pair] = odd_pair {
            *pair = [self.uniform(), self.uniform()];
        }
        for pair in &mut *pairs {
            pair[0] = box_muller_squared_radius(pair[0]);
        }
        for pair in pairs {
            *pair = box_muller_pair(pair[0], pair[1]);
        }
        if let [last] = odd {
            *last = self.normal();
        }
    }

    /// A χ² draw with `dof` ≥ 2 degrees of freedom (Marsaglia & Tsang, 2000).
    #[inline(always)]
    pub fn chi_square(&mut self, dof: Lanes<S>) -> Lanes<S> {
        let normal = self.normal();
        self.chi_square_from_normal(dof, normal)
    }

    /// [`chi_square`](Self::chi_square) with `z` as its first standard normal draw, which is cheaper to make in bulk.
    #[inline(always)]
    pub fn chi_square_from_normal(&mut self, dof: Lanes<S>, mut z: Lanes<S>) -> Lanes<S> {
        let d = dof.mul_add(0.5, -1.0 / 3.0);
        let c = 1.0 / (d * 9.0).sqrt();
        let (mut draw, mut pending) = (dof, dof.simd_gt(1.0));
        loop {
            let root = z.mul_add(c, 1.0).max(1e-6);
            let cube = root * root * root;
            let (uniform, z_squared) = (self.uniform(), z * z);
            // The log acceptance probability is at least −z⁴ / (108·d·min(1, root)), and ln u ≤ u − 1. This squeeze
            // decides nearly every draw without a logarithm.
            let mut accept = (z_squared * z_squared).simd_lt((1.0 - uniform) * (d * 108.0) * root.min(1.0));
            if (pending & !accept).any_true() {
                accept |= ln(uniform).simd_lt(z_squared.mul_add(0.5, d * (1.0 - cube + ln(cube))));
            }
            accept &= pending;
            draw = accept.select(d * cube * 2.0, draw);
            pending &= !accept;
            if !pending.any_true() {
                return draw;
            }
            z = self.normal();
        }
    }
}
