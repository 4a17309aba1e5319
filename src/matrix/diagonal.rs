//! The values K(x, x), which are read from small blocks along the diagonal of a matrix.

use super::{BlockRows, Sums};
use crate::error::Result;
use crate::kernel::SumBound;

/// A block costs this many kernel values for each one that is wanted.
const BLOCK: usize = 32;

/// The diagonal at some samples, with bounds on its errors. `block` fills the square of a few of
/// them, and `factor` gives a sample's rounding factor.
pub(crate) fn diagonal_of(
    samples: &[u32],
    block: impl Fn(&[u32], BlockRows) -> Result<()>,
    factor: impl Fn(u32) -> f64,
    errors_are_relative: bool,
) -> Result<Sums> {
    let (mut diagonal, mut square) = (Sums::default(), [[0.0; BLOCK]; BLOCK]);
    for samples in samples.chunks(BLOCK) {
        let len = samples.len();
        let mut rows = Vec::from_iter(square[..len].iter_mut().map(|row| &mut row[..len]));
        block(samples, BlockRows::Double(&mut rows))?;
        for (k, &sample) in samples.iter().enumerate() {
            // A value is a sum of one term, whose coefficient is 1.
            let (value, factor) = (square[k][k], factor(sample));
            let bound = SumBound::new::<f64>([(1.0, factor)].into_iter());
            let weighted = errors_are_relative.then_some(factor * value.abs());
            diagonal.values.push(value);
            diagonal.errors.push(bound.at(factor, weighted));
        }
    }
    Ok(diagonal)
}
