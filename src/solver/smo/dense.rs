//! The direct method, for a small program that has bounds but no equality constraint.

use super::Variable;
use super::active_set::ActiveSet;
use super::block::Block;
use super::selection::Member;
use crate::control::Control;
use crate::error::Result;

/// Minimises the quadratic with this `hessian` from the given variables, whose targets are their
/// negative gradients at the start, until the violation has fallen by the `factor`. Returns their values.
pub(crate) fn minimise_in_box(
    hessian: impl Fn(usize, usize) -> f64,
    variables: &[Variable],
    factor: f64,
    control: &Control,
) -> Result<Vec<f64>> {
    // One more variable, without bounds or effect, takes up the sum that the method holds.
    let (len, lower, upper) = (variables.len(), f64::NEG_INFINITY, f64::INFINITY);
    let slack = Variable { value: 0.0, lower, upper, target: 0.0, group: 0 };
    let member = |&variable: &Variable| Member {
        id: 0,
        sample: 0,
        neg_gradient: variable.target,
        variable,
        twin: 0.0,
    };
    let mut members: Vec<_> = variables.iter().chain([&slack]).map(member).collect();
    let mut block = Block::default();
    block.fill(len + 1, |rows| {
        for (i, row) in rows[..len].iter_mut().enumerate() {
            row[..len].iter_mut().enumerate().for_each(|(j, entry)| *entry = hessian(i, j));
        }
        Ok(())
    })?;
    let goal = factor * super::KktBounds::of(&members).violation();
    ActiveSet::new(&block, &mut members).run(goal, u64::MAX, control)?;
    Ok(members[..len].iter().map(|member| member.variable.value).collect())
}
