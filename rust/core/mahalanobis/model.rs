//! The model in the form that the samplers use: a block of draws at once, in single precision, independent of units.
//!
//! Each variable is divided by its residual standard deviation, and T by √N. A draw is a packed lower trapezoidal
//! matrix of D rows, of which row j holds p + j + 1 entries, in one of two forms:
//!
//! - *natural*: [B, L] with B = (β̂ − β)ᵀ, which the prior bounds;
//! - *whitened*: [Z, A] = L⁻¹[BRᵀ, C], in which the likelihood is a product over the entries.
//!
//! Both are relative to the maximum-likelihood estimate, so rounding errors are far below the Monte Carlo error.

use fearless_simd::prelude::*;

use super::bounds::Bounds;
use super::statistics::Statistics;
use crate::subset::{Block, BlockMask};
use crate::{Error, Result};

/// The maximum number of variables.
pub const MAX_VARIABLES: usize = 50;

/// A site's likelihood and prior.
#[derive(Debug, Clone)]
pub struct Model {
    pub(super) statistics: Statistics,
    pub(super) term_count: usize,
    pub(super) variable_count: usize,
    /// β̂, of shape (p, D), in the user's units.
    pub(super) beta_estimate: Vec<f64>,
    /// Each variable's residual standard deviation, in the user's units.
    pub(super) residual_std: Vec<f64>,
    /// Rᵀ, of shape (p, p).
    design_factor: Vec<f32>,
    /// [0, C], in the layout of a draw.
    pub(super) residual_factor: Vec<f32>,
    /// The reciprocals of the diagonal of T, which are those of Rᵀ and then those of C.
    pub(super) inverse_pivots: Vec<f32>,
    /// The positions at each distance from the diagonal. The entries of one subdiagonal do not depend on each other.
    subdiagonals: Vec<Vec<Position>>,
    /// The prior's bounds on a natural draw.
    pub(super) bounds: Vec<(f32, f32)>,
    /// The log density of the prior at the maximum-likelihood estimate, in whitened coordinates.
    pub(super) log_prior_at_estimate: f64,
}

/// The position of an entry in a draw.
#[derive(Debug, Clone, Copy)]
pub(super) struct Position {
    /// The index in the packed draw.
    pub index: usize,
    row: usize,
    column: usize,
}

/// How an off-diagonal natural entry determines the whitened one, given the entries to its right and above it.
#[derive(Clone, Copy)]
pub(super) struct Conditional<S: Simd> {
    /// The natural value for which the whitened entry is 0.
    pub center: Block<S>,
    /// The change in the natural value that lowers the whitened entry by 1.
    pub scale: Block<S>,
    inverse_scale: Block<S>,
}

/// Both forms of a block of draws, and the intermediate values of [`Model::whiten`].
pub(super) struct DrawBuffers<S: Simd> {
    pub natural: Vec<Block<S>>,
    pub whitened: Vec<Block<S>>,
    conditionals: Vec<Conditional<S>>,
}

impl<S: Simd> DrawBuffers<S> {
    #[inline(always)]
    pub fn new(simd: S, model: &Model) -> Self {
        let zero = Block::splat(simd, 0.0);
        let conditionals = vec![Conditional { center: zero, scale: zero, inverse_scale: zero }; model.variable_count];
        Self {
            natural: vec![zero; model.parameter_count()],
            whitened: vec![zero; model.parameter_count()],
            conditionals,
        }
    }
}

impl Model {
    /// Fails unless the maximum-likelihood estimate is unique and the posterior stays proper as the bounds widen.
    pub fn new(statistics: Statistics, bounds: &Bounds) -> Result<Self> {
        let Statistics { row_count, term_count: p, variable_count: d, .. } = statistics;
        if !(1..=MAX_VARIABLES).contains(&d) {
            return Err(Error::Input(format!("variable_count must be from 1 to {MAX_VARIABLES}; got {d}")));
        }
        statistics.validate()?;
        bounds.validate(p, d)?;

        let sqrt_row_count = (row_count as f64).sqrt();
        let get_factor = |i: usize, k: usize| statistics.factor[i * (p + d) + k] / sqrt_row_count;
        let residual_std: Vec<f64> =
            (p..p + d).map(|i| (p..=i).map(|k| get_factor(i, k).powi(2)).sum::<f64>().sqrt()).collect();
        let pivots = (0..p + d).map(|i| get_factor(i, i) / if i < p { 1.0 } else { residual_std[i - p] });
        let beta_estimate = statistics.estimate_beta();

        let (mut residual_factor, mut natural_bounds) = (Vec::new(), Vec::new());
        let mut log_prior_at_estimate = -(d as f64) * (0..p).map(|k| get_factor(k, k).ln()).sum::<f64>();
        for (j, &std) in residual_std.iter().enumerate() {
            residual_factor.extend((0..=p + j).map(|k| if k < p { 0.0 } else { (get_factor(p + j, k) / std) as f32 }));
            log_prior_at_estimate += (p + j + 1) as f64 * (get_factor(p + j, p + j) / std).ln();
            let deviation_bounds = (0..p).map(|k| {
                let (estimate, (lower, upper)) = (beta_estimate[k * d + j], bounds.beta[k * d + j]);
                (estimate - upper, estimate - lower)
            });
            for (lower, upper) in deviation_bounds.chain(bounds.cholesky[j * d..][..=j].iter().copied()) {
                log_prior_at_estimate -= ((upper - lower) / std).ln();
                natural_bounds.push(((lower / std) as f32, (upper / std) as f32));
            }
        }
        let mut subdiagonals = vec![Vec::new(); p + d];
        for (index, (row, column)) in (0..d).flat_map(|j| (0..=p + j).map(move |k| (j, k))).enumerate() {
            subdiagonals[p + row - column].push(Position { index, row, column });
        }
        Ok(Self {
            subdiagonals,
            term_count: p,
            variable_count: d,
            design_factor: (0..p * p).map(|index| get_factor(index / p, index % p) as f32).collect(),
            inverse_pivots: pivots.map(|pivot| pivot.recip() as f32).collect(),
            beta_estimate,
            residual_std,
            residual_factor,
            bounds: natural_bounds,
            log_prior_at_estimate,
            statistics,
        })
    }

    /// The number of entries in a draw.
    #[inline(always)]
    pub(super) fn parameter_count(&self) -> usize {
        self.bounds.len()
    }

    /// The index of the first entry of row `j` of a draw.
    #[inline(always)]
    pub(super) fn row_offset(&self, j: usize) -> usize {
        j * self.term_count + j * (j + 1) / 2
    }

    /// The index of the diagonal entry of row `j` of a draw.
    #[inline(always)]
    pub(super) fn diagonal_index(&self, j: usize) -> usize {
        self.row_offset(j + 1) - 1
    }

    /// Builds both forms of a draw by forward substitution in L·[Z, A] = [BRᵀ, C], one subdiagonal at a time.
    ///
    /// `fill_entries(positions, conditionals, natural)` must write the natural entries of one subdiagonal.
    /// `conditionals` is empty for the diagonal itself.
    #[inline(always)]
    pub(super) fn whiten<S: Simd>(
        &self,
        simd: S,
        buffers: &mut DrawBuffers<S>,
        mut fill_entries: impl FnMut(&[Position], &[Conditional<S>], &mut [Block<S>]),
    ) {
        let DrawBuffers { natural, whitened, conditionals } = buffers;
        let (natural, whitened) = (&mut natural[..], &mut whitened[..]);
        fill_entries(&self.subdiagonals[0], &[], natural);
        for &Position { index, .. } in &self.subdiagonals[0] {
            whitened[index] = natural[index].recip() * self.residual_factor[index];
        }
        for positions in &self.subdiagonals[1..] {
            let conditionals = &mut conditionals[..positions.len()];
            for (conditional, &position) in conditionals.iter_mut().zip(positions) {
                *conditional = self.compute_conditional(simd, position, natural, whitened);
            }
            fill_entries(positions, conditionals, natural);
            for (conditional, &Position { index, .. }) in conditionals.iter().zip(positions) {
                whitened[index] = (conditional.center - natural[index]) * conditional.inverse_scale;
            }
        }
    }

    #[inline(always)]
    fn compute_conditional<S: Simd>(
        &self,
        simd: S,
        Position { index, row, column }: Position,
        natural: &[Block<S>],
        whitened: &[Block<S>],
    ) -> Conditional<S> {
        let (p, row_offset) = (self.term_count, index - column);
        let mut residual = Block::splat(simd, self.residual_factor[index]);
        for i in (column + 1).saturating_sub(p)..row {
            residual = natural[row_offset + p + i].mul_add(-whitened[self.row_offset(i) + column], residual);
        }
        // The equation for this entry is Lⱼⱼ·whitened = residual − coefficient·natural, with j = `row`.
        let (coefficient, inverse_coefficient) = if column < p {
            for term in column + 1..p {
                residual = natural[row_offset + term].mul_add(self.design_factor[term * p + column], residual);
            }
            let pivot = self.design_factor[column * p + column];
            (Block::splat(simd, -pivot), Block::splat(simd, -self.inverse_pivots[column]))
        } else {
            let pivot_index = self.diagonal_index(column - p);
            (whitened[pivot_index], natural[pivot_index] * self.inverse_pivots[column])
        };
        let diagonal_index = row_offset + p + row;
        Conditional {
            center: residual * inverse_coefficient,
            scale: natural[diagonal_index] * inverse_coefficient,
            inverse_scale: whitened[diagonal_index] * self.inverse_pivots[p + row] * coefficient,
        }
    }

    /// Computes the natural form of a whitened draw, by back substitution in L·[Z, A] = [BRᵀ, C].
    ///
    /// The columns are solved from right to left, because the entries of one column are independent.
    #[inline(always)]
    pub(super) fn unwhiten<S: Simd>(&self, simd: S, whitened: &[Block<S>], natural: &mut [Block<S>]) {
        let (p, d) = (self.term_count, self.variable_count);
        for i in (0..d).rev() {
            let inverse_pivot = whitened[self.diagonal_index(i)].recip();
            let mut index = self.diagonal_index(i);
            for j in i..d {
                let mut residual = Block::splat(simd, self.residual_factor[index]);
                let mut source = self.diagonal_index(i);
                for k in 1..=j - i {
                    source += p + i + k;
                    residual = natural[index + k].mul_add(-whitened[source], residual);
                }
                natural[index] = residual * inverse_pivot;
                index += p + j + 1;
            }
        }
        for column in (0..p).rev() {
            let mut row_offset = 0;
            for j in 0..d {
                let (deviations, cholesky_row) = natural[row_offset..][..p + j + 1].split_at_mut(p);
                let (mut sum, mut source) = (Block::splat(simd, 0.0), column);
                for (i, entry) in cholesky_row.iter().enumerate() {
                    sum = entry.mul_add(whitened[source], sum);
                    source += p + i + 1;
                }
                for term in column + 1..p {
                    sum = deviations[term].mul_add(-self.design_factor[term * p + column], sum);
                }
                deviations[column] = sum * self.inverse_pivots[column];
                row_offset += p + j + 1;
            }
        }
    }

    /// Whether each natural draw of a block is within the prior's bounds.
    #[inline(always)]
    pub(super) fn contains<S: Simd>(&self, simd: S, natural: &[Block<S>]) -> BlockMask<S> {
        let mut is_inside = BlockMask::splat(simd, true);
        for (entry, &(lower, upper)) in natural.iter().zip(&self.bounds) {
            is_inside &= entry.simd_ge(lower);
            is_inside &= entry.simd_le(upper);
        }
        is_inside
    }
}
