//! Arithmetic on a block of 32 chains, held as two independent SIMD vectors.
//!
//! A limit state is mostly a sequence of dependent operations. Applying each operation to two vectors lets the
//! processor overlap their latencies, and halves the overhead of the short loops over coordinates.

use std::f32::consts::LN_2;
use std::ops::{Add, AddAssign, BitAndAssign, Div, Mul, MulAssign, Neg, Sub};

use fearless_simd::{prelude::*, u32x16};

use crate::simd::{LANES, LaneStream, Lanes, Mask, exp, ln};

/// The number of chains in a block.
pub const BLOCK_SIZE: usize = 2 * LANES;

/// The stored form of a [`Block`], which does not depend on the instruction set.
pub type BlockArray = [[f32; LANES]; 2];
/// A stored block of zeros.
pub const ZERO_BLOCK: BlockArray = [[0.0; LANES]; 2];

/// One number for each chain of a block.
#[derive(Clone, Copy)]
pub struct Block<S: Simd>(pub [Lanes<S>; 2]);

/// One Boolean for each chain of a block.
#[derive(Clone, Copy)]
pub struct BlockMask<S: Simd>([Mask<S>; 2]);

/// The right operand of an operation on a [`Block`]: another block, or an `f32` for all chains.
pub trait Operand<S: Simd>: Copy {
    /// The operand's two vectors.
    fn into_vectors(self, simd: S) -> [Lanes<S>; 2];
}

impl<S: Simd> Operand<S> for Block<S> {
    #[inline(always)]
    fn into_vectors(self, _: S) -> [Lanes<S>; 2] {
        self.0
    }
}

impl<S: Simd> Operand<S> for f32 {
    #[inline(always)]
    fn into_vectors(self, simd: S) -> [Lanes<S>; 2] {
        [Lanes::splat(simd, self); 2]
    }
}

/// Defines methods that apply a function to both vectors of a block, and of each operand.
macro_rules! elementwise {
    ($($visibility:vis fn $name:ident($($operand:ident),*) -> $output:ident = $function:path;)*) => {$(
        #[doc = concat!("`", stringify!($name), "` for each chain.")]
        #[inline(always)]
        $visibility fn $name(self, $($operand: impl Operand<S>),*) -> $output<S> {
            $(let $operand = $operand.into_vectors(self.simd());)*
            $output([$function(self.0[0], $($operand[0]),*), $function(self.0[1], $($operand[1]),*)])
        }
    )*};
}

macro_rules! implement_operators {
    ($($operator:ident::$method:ident),*) => {$(
        impl<S: Simd, T: Operand<S>> $operator<T> for Block<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                let [first, second] = other.into_vectors(self.simd());
                Self([self.0[0].$method(first), self.0[1].$method(second)])
            }
        }
    )*};
}

implement_operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<S: Simd> Neg for Block<S> {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        Self([-self.0[0], -self.0[1]])
    }
}

impl<S: Simd, T: Operand<S>> AddAssign<T> for Block<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: T) {
        *self = *self + other;
    }
}

impl<S: Simd, T: Operand<S>> MulAssign<T> for Block<S> {
    #[inline(always)]
    fn mul_assign(&mut self, other: T) {
        *self = *self * other;
    }
}

impl<S: Simd> Block<S> {
    elementwise! {
        pub fn abs() -> Block = Lanes::abs;
        pub fn sqrt() -> Block = Lanes::sqrt;
        pub fn ln() -> Block = ln;
        pub fn exp() -> Block = exp;
        pub fn estimate_recip() -> Block = estimate_recip;
        pub fn max(other) -> Block = Lanes::max;
        pub fn min(other) -> Block = Lanes::min;
        pub fn mul_add(factor, addend) -> Block = Lanes::mul_add;
        pub fn is_nan() -> BlockMask = Lanes::is_nan;
        pub fn simd_lt(other) -> BlockMask = Lanes::simd_lt;
        pub fn simd_le(other) -> BlockMask = Lanes::simd_le;
        pub fn simd_gt(other) -> BlockMask = Lanes::simd_gt;
        pub fn simd_ge(other) -> BlockMask = Lanes::simd_ge;
    }

    /// `value` for every chain.
    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Self(value.into_vectors(simd))
    }

    /// Independent uniform draws on (0, 1).
    #[inline(always)]
    pub fn draw_uniform(random: &mut LaneStream<S>) -> Self {
        Self([random.uniform(), random.uniform()])
    }

    /// Loads a block from its stored form.
    #[inline(always)]
    pub fn load(simd: S, array: &BlockArray) -> Self {
        Self([Lanes::load_array_ref(simd, &array[0]), Lanes::load_array_ref(simd, &array[1])])
    }

    /// Writes the stored form of the block.
    #[inline(always)]
    pub fn store(self, array: &mut BlockArray) {
        self.0[0].store_array(&mut array[0]);
        self.0[1].store_array(&mut array[1]);
    }

    /// The values in the order of the chains.
    #[inline(always)]
    pub fn to_array(self) -> [f32; BLOCK_SIZE] {
        let mut values = [0.0; BLOCK_SIZE];
        self.0[0].store_slice(&mut values[..LANES]);
        self.0[1].store_slice(&mut values[LANES..]);
        values
    }

    /// The value for one chain.
    #[inline(always)]
    pub fn get(&self, chain: usize) -> f32 {
        self.0[chain / LANES][chain % LANES]
    }

    /// Sets the value for one chain.
    #[inline(always)]
    pub fn set(&mut self, chain: usize, value: f32) {
        self.0[chain / LANES][chain % LANES] = value;
    }

    /// The instruction set of the block.
    #[inline(always)]
    pub fn simd(self) -> S {
        self.0[0].simd
    }

    /// The reciprocal for each chain.
    #[inline(always)]
    pub fn recip(self) -> Self {
        Self::splat(self.simd(), 1.0) / self
    }

    /// The sum over the chains.
    #[inline(always)]
    pub fn reduce_sum(self) -> f32 {
        (self.0[0] + self.0[1]).reduce_sum()
    }

    /// The minimum over the chains.
    #[inline(always)]
    pub fn reduce_min(self) -> f32 {
        self.0[0].min(self.0[1]).reduce_min()
    }
}

impl<S: Simd> BlockMask<S> {
    /// `value` for every chain.
    #[inline(always)]
    pub fn splat(simd: S, value: bool) -> Self {
        Self([Mask::splat(simd, value); 2])
    }

    /// `if_true` for the chains in the mask, and `if_false` for the others.
    #[inline(always)]
    pub fn select(self, if_true: impl Operand<S>, if_false: impl Operand<S>) -> Block<S> {
        let simd = self.0[0].token();
        let (if_true, if_false) = (if_true.into_vectors(simd), if_false.into_vectors(simd));
        Block([self.0[0].select(if_true[0], if_false[0]), self.0[1].select(if_true[1], if_false[1])])
    }

    /// Bit i is set if chain i is in the mask.
    #[inline(always)]
    pub fn to_bitmask(self) -> u32 {
        (self.0[0].to_bitmask() | self.0[1].to_bitmask() << LANES) as u32
    }
}

impl<S: Simd> BitAndAssign for BlockMask<S> {
    #[inline(always)]
    fn bitand_assign(&mut self, other: Self) {
        self.0 = [self.0[0] & other.0[0], self.0[1] & other.0[1]];
    }
}

/// 1/x for positive, normal x, to a relative error of 5.1%, by negating the exponent in the bits of x.
///
/// Unlike the processor's reciprocal estimate, it gives the same value on every machine.
#[inline(always)]
fn estimate_recip<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    (u32x16::splat(x.simd, 0x7EF3_11C7) - x.bitcast::<u32x16<S>>()).bitcast()
}

/// Σ xᵢ² for each chain.
#[inline(always)]
pub fn compute_squared_norm<S: Simd>(simd: S, x: &[Block<S>]) -> Block<S> {
    let mut sum = Block::splat(simd, 0.0);
    for &x in x {
        sum = x.mul_add(x, sum);
    }
    sum
}

/// Σ ln xᵢ for positive, normal xᵢ. It adds the exponents and multiplies the mantissas, to need few logarithms.
#[inline(always)]
pub fn sum_logs<S: Simd>(simd: S, values: &[Block<S>]) -> Block<S> {
    const MANTISSA_BIT_COUNT: u32 = f32::MANTISSA_DIGITS - 1;
    const EXPONENT_BIAS: usize = f32::MAX_EXP as usize - 1;
    let mut total = Block::splat(simd, 0.0);
    // Each mantissa is below 2, so the product of one chunk cannot overflow.
    for chunk in values.chunks(64) {
        let (mut products, mut exponent_sums) = ([Lanes::splat(simd, 1.0); 2], [u32x16::splat(simd, 0); 2]);
        for value in chunk {
            for vector in 0..2 {
                let bits: u32x16<S> = value.0[vector].bitcast();
                exponent_sums[vector] += bits >> MANTISSA_BIT_COUNT;
                products[vector] *= (bits & ((1 << MANTISSA_BIT_COUNT) - 1) | 1_f32.to_bits()).bitcast::<Lanes<S>>();
            }
        }
        let exponent_sum = Block([exponent_sums[0].to_float(), exponent_sums[1].to_float()]);
        total += (exponent_sum - (chunk.len() * EXPONENT_BIAS) as f32).mul_add(LN_2, Block(products).ln());
    }
    total
}

/// Loads a point, which has one block for each coordinate.
#[inline(always)]
pub fn load_point<S: Simd>(simd: S, source: &[BlockArray], destination: &mut [Block<S>]) {
    for (destination, source) in destination.iter_mut().zip(source) {
        *destination = Block::load(simd, source);
    }
}

/// Stores a point, which has one block for each coordinate.
#[inline(always)]
pub fn store_point<S: Simd>(source: &[Block<S>], destination: &mut [BlockArray]) {
    for (destination, source) in destination.iter_mut().zip(source) {
        source.store(destination);
    }
}
