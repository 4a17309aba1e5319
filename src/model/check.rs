//! The gate for models that no fit made: everything that prediction takes for granted.

use super::{Basis, Classes, DecisionFunction, Model, Support};
use crate::error::{Result, ensure};

impl Model {
    pub(super) fn check(&self) -> Result<()> {
        let (formulation, vectors, found) =
            (self.formulation, self.vector_count(), self.functions.len());
        formulation.check()?;
        ensure!(
            formulation.is_classifier() == self.classes.is_some()
                || (self.classes.is_none() && found > 1),
            "its classes do not suit {formulation:?}"
        );
        let targets = if formulation.detects_outliers() { 1 } else { found.max(1) };
        let needed =
            self.classes().map_or(Ok(targets), |classes| function_count(classes, vectors))?;
        ensure!(found == needed, "it has {found} decision functions, and needs {needed}");
        for function in &self.functions {
            check_function(function, vectors)?;
            ensure!(
                function.sigmoid.is_some() == self.functions[0].sigmoid.is_some(),
                "only some of its decision functions are calibrated"
            );
        }
        if let Some(Support { rows, training_rows }) = &self.support {
            ensure!(
                (1..=i32::MAX as usize).contains(training_rows),
                "it claims {training_rows} training rows"
            );
            ensure!(
                rows.len() == vectors,
                "it has {} training rows for {vectors} vectors",
                rows.len()
            );
            ensure!(
                rows.iter().all(|&row| (row as usize) < *training_rows),
                "a support vector lies outside its {training_rows} training rows"
            );
        }
        if let Some(expansion) = self.basis.expansion() {
            expansion.kernel.check()?;
            ensure!(
                expansion.vectors.check_finite().is_ok(),
                "a support vector is not finite, or overflows"
            );
            expansion.kernel.check_domain(&expansion.vectors)?;
        }
        match &self.basis {
            Basis::Primal { weights, expansion } => {
                ensure!(
                    weights.rows() == found,
                    "it has {} weight vectors for {found} functions",
                    weights.rows()
                );
                ensure!(weights.find(f64::is_finite).is_none(), "a weight is not finite");
                let suits = |own: &super::Expansion| {
                    own.kernel.linear_constant().is_some()
                        && own.vectors.columns() == weights.columns()
                };
                ensure!(
                    expansion.as_ref().is_none_or(suits),
                    "its weights do not suit its support vectors"
                );
            }
            Basis::Precomputed => {
                ensure!(self.support.is_some(), "a precomputed kernel needs the support's rows");
            }
            Basis::Expansion(_) => {}
        }
        Ok(())
    }
}

fn function_count(classes: &Classes, vectors: usize) -> Result<usize> {
    let (len, counts) = (classes.len(), &classes.support_counts);
    ensure!(len >= 2 && classes.present.contains(&true), "it has fewer than two classes");
    ensure!(
        counts.is_empty()
            || (counts.len() == len
                && counts.iter().map(|&count| count as usize).sum::<usize>() == vectors),
        "the support vectors of its {len} classes do not add up to {vectors}"
    );
    let mut order = classes.tie_order.clone();
    order.sort_unstable();
    ensure!(
        order.is_empty() || order.into_iter().eq(0..len as u32),
        "its tie order does not list each class once"
    );
    Ok(match len {
        2 => 1,
        _ if classes.is_paired() => len.saturating_mul(len - 1) / 2,
        _ => len,
    })
}

fn check_function(function: &DecisionFunction, vectors: usize) -> Result<()> {
    let terms = &function.terms;
    ensure!(
        terms.is_sorted_by(|a, b| a.0 < b.0) && terms.iter().all(|t| (t.0 as usize) < vectors),
        "the terms of a decision function do not ascend within its {vectors} support vectors"
    );
    let sigmoid = function.sigmoid.unwrap_or_default();
    let constants = [function.intercept, sigmoid.slope, sigmoid.offset];
    ensure!(
        terms.iter().map(|term| term.1).chain(constants).all(f64::is_finite),
        "a coefficient is not finite"
    );
    Ok(())
}
