//! The per-point loops of the robust heteroskedastic Gaussian process (Cowley 2022).
//!
//! y | x ~ (1 − w)·N(f, exp(g)²) + w·N(0, 100), with f and g latent Gaussian processes. Expectation propagation
//! (Minka 2001) substitutes a Gaussian *site* for each point's likelihood. [`smoother`] turns sites into each point's
//! leave-one-out marginal, its *cavity*, and [`likelihood`] turns cavities into new sites.

pub mod likelihood;
mod matern;
pub mod smoother;
