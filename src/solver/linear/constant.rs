//! The best model with no weights, which a fit that stopped early must not be worse than.

use super::Loss;
use super::objective::{Objective, Penalty, Solution, sum_over_samples};
use crate::error::Result;

/// Each trial narrows the range of a ternary search to two thirds.
const TRIALS: usize = 50;

/// The `solution`, or else the best constant output if that has a lower objective.
pub(super) fn or_constant(
    objective: &Objective<impl Loss>,
    solution: Solution,
) -> Result<Solution> {
    let Objective { space, loss, control, .. } = *objective;
    let (mut point, certificate) = solution;
    let (outputs, constant) = (loss.outputs(), space.design.constant);
    // Of several outputs, only that of the commonest class can gain from rising.
    let (zeros, mut totals) = (vec![0.0; outputs], vec![0.0; outputs]);
    for sample in 0..space.len() * usize::from(outputs > 1) {
        control.check_now_and_then(sample)?;
        let mut beta = zeros.clone();
        loss.respond(sample, &zeros, 1e-6 / loss.cost(sample), &mut beta);
        totals.iter_mut().zip(beta).for_each(|(total, beta)| *total += beta);
    }
    let output = (0..outputs).max_by(|&a, &b| totals[a].total_cmp(&totals[b])).unwrap_or(0);
    let value_at = |intercept: f64| {
        let mut z = zeros.clone();
        z[output] = constant * intercept;
        let penalty = match objective.penalty {
            _ if space.design.intercept_is_free => 0.0,
            Penalty::L1 => intercept.abs(),
            Penalty::L2 => intercept * intercept / 2.0,
        };
        penalty + sum_over_samples!(objective, |loss, k| loss.value(k, &z))
    };
    // The mean of the targets is within one scale of zero, and their median within two.
    let range = if constant > 0.0 { 2.0 * loss.scale() / constant } else { 0.0 };
    let (mut low, mut high) = (-range, range);
    for _ in 0..TRIALS {
        control.check()?;
        let (left, right) = (low + (high - low) / 3.0, high - (high - low) / 3.0);
        (low, high) = if value_at(left) < value_at(right) { (low, right) } else { (left, high) };
    }
    let intercept = if value_at(low) < value_at(0.0) { low } else { 0.0 };
    let value = value_at(intercept);
    if value >= certificate.objective {
        return Ok((point, certificate));
    }
    control.recorder.path("constant model");
    point.coefficients.fill(0.0);
    point.coefficients[(output + 1) * space.width - 1] = intercept;
    let bound = certificate.objective - certificate.duality_gap;
    Ok((point, objective.certificate(value, bound, certificate.iterations)))
}
