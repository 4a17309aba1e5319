//! The gate for models that no fit made: everything that prediction takes for granted.

use crate::error::{Result, ensure};
use crate::model::{Classes, DecisionFunction, Model, Parts};
use crate::solver::Certificate;
use crate::solver::Status;

/// The certificate of a machine that was solved elsewhere.
pub(super) const UNPROVEN: Certificate = Certificate {
    violation: f64::NAN,
    objective: f64::NAN,
    duality_gap: f64::NAN,
    iterations: 0,
    status: Status::Converged,
};

pub(super) fn checked(parts: Parts) -> Result<Model> {
    parts.formulation.check()?;
    let (vectors, rows) = (parts.support.len(), parts.training_rows);
    ensure!((1..=i32::MAX as usize).contains(&rows), "it claims {rows} training rows");
    ensure!(
        parts.support.iter().all(|&row| (row as usize) < rows),
        "a support vector lies outside its {rows} training rows"
    );
    ensure!(
        parts.formulation.is_classifier() == parts.classes.is_some(),
        "its classes do not suit {:?}",
        parts.formulation
    );
    let needed = parts.classes.as_ref().map_or(Ok(1), |classes| machine_count(classes, vectors))?;
    let found = parts.machines.len();
    ensure!(found == needed, "it has {found} decision functions, and needs {needed}");
    for machine in &parts.machines {
        check_machine(machine, vectors)?;
        ensure!(
            machine.sigmoid.is_some() == parts.machines[0].sigmoid.is_some(),
            "only some of its decision functions are calibrated"
        );
    }
    if let Some((kernel, matrix)) = &parts.basis {
        kernel.check()?;
        ensure!(matrix.check_finite().is_ok(), "a support vector is not finite, or overflows");
        kernel.check_domain(matrix)?;
    }
    Ok(Model::new(parts))
}

fn machine_count(classes: &Classes, vectors: usize) -> Result<usize> {
    let (len, counts) = (classes.len(), &classes.support_counts);
    ensure!(len >= 2 && classes.present.contains(&true), "it has fewer than two classes");
    ensure!(
        counts.len() == len && counts.iter().map(|&count| count as usize).sum::<usize>() == vectors,
        "the support vectors of its {len} classes do not add up to {vectors}"
    );
    Ok(match len {
        2 => 1,
        _ if classes.is_paired() => len.saturating_mul(len - 1) / 2,
        _ => len,
    })
}

fn check_machine(machine: &DecisionFunction, vectors: usize) -> Result<()> {
    let terms = &machine.terms;
    ensure!(
        terms.is_sorted_by(|a, b| a.0 < b.0) && terms.iter().all(|t| (t.0 as usize) < vectors),
        "the terms of a decision function do not ascend within its {vectors} support vectors"
    );
    let sigmoid = machine.sigmoid.unwrap_or_default();
    let constants = [machine.intercept, sigmoid.slope, sigmoid.offset];
    ensure!(
        terms.iter().map(|term| term.1).chain(constants).all(f64::is_finite),
        "a coefficient is not finite"
    );
    Ok(())
}
