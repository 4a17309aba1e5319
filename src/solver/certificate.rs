//! What a solver can show about the point at which it stopped.

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The optimum is proven to within the tolerance.
    #[default]
    Converged,
    /// `f64` arithmetic brought it no nearer.
    Stalled,
    /// It used the iterations that it was allowed.
    IterationLimit,
    /// It used the time that it was allowed.
    TimeLimit,
}

/// How near to its optimum a machine is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Certificate {
    /// The largest violation of the optimality conditions, in units of the decision value.
    pub violation: f64,
    /// The primal objective.
    pub objective: f64,
    /// The primal objective less the dual: a bound on its distance from the optimum.
    pub duality_gap: f64,
    /// The solver's steps.
    pub iterations: u64,
    /// Why it stopped.
    pub status: Status,
}

/// Independent problems are one problem: objectives add, and the worst violation counts.
impl std::iter::Sum for Certificate {
    fn sum<I: Iterator<Item = Self>>(certificates: I) -> Self {
        certificates.fold(Self::default(), |a, b| Self {
            // NaN means that there is no certificate, and `f64::max` would drop it.
            violation: if a.violation.is_nan() || a.violation > b.violation { a } else { b }
                .violation,
            objective: a.objective + b.objective,
            duality_gap: a.duality_gap + b.duality_gap,
            iterations: a.iterations.saturating_add(b.iterations),
            status: a.status.max(b.status),
        })
    }
}
