//! The ball of an SVDD, whose decision value has a term in the query's own K(x, x).

use super::{Model, Queries};
use crate::control::Control;
use crate::error::Result;
use crate::formulation::Formulation;
use crate::parallel;

/// The queries whose square of kernel values is computed at once, for the sake of its diagonal.
const BLOCK: usize = 32;

impl Model {
    /// The radius of an SVDD's ball, in the kernel's feature space.
    pub fn radius(&self) -> Option<f64> {
        self.functions[0].epsilon.filter(|_| matches!(self.formulation, Formulation::Svdd { .. }))
    }

    /// Whether a decision value includes −½ Σ coefficient × K(x, x). Only an SVDD's does, and not if
    /// K(x, x) is always 1, for then the term is part of the intercept.
    ///
    /// If the caller supplies the kernel values, K(x, x) is one more column after the others.
    pub fn has_own_term(&self) -> bool {
        self.formulation.has_own_term(self.basis.expansion().map(|expansion| &expansion.kernel))
    }

    /// Adds that term to each query's decision value.
    pub(super) fn add_own_terms(
        &self,
        queries: Queries,
        decisions: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let total: f64 = self.functions[0].terms.iter().map(|term| term.1).sum();
        let (matrix, rows) = (queries.matrix(), queries.matrix().row_numbers());
        let diagonal = |rows: &[u32]| -> Result<Vec<f64>> {
            if let (Queries::Samples(_), Some(expansion)) = (queries, self.basis.expansion()) {
                let block = matrix.select(rows)?;
                let square = expansion.kernel.gram(&block, &block, control)?;
                return Ok(square.into_iter().step_by(rows.len() + 1).collect());
            }
            let last = matrix.columns() - 1;
            Ok(rows.iter().map(|&row| matrix.row(row as usize).get(last)).collect())
        };
        let operations = (rows.len() * BLOCK * (16 + matrix.row_len())) as f64;
        let own =
            parallel::run(control, operations, || parallel::map(rows.chunks(BLOCK), diagonal))?;
        for (decision, own) in decisions.iter_mut().zip(own.into_iter().flatten()) {
            *decision -= total / 2.0 * own;
        }
        Ok(())
    }
}
