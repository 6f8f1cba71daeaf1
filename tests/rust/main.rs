//! Tests of the core crate through its public interface, built as one program.

mod gp;
mod hierarchical;
mod mahalanobis;
mod mixture;
mod random;
mod relations;
mod robust;
mod simd;
mod subset;
