//! What a solver can show about the point at which it stopped.

/// Why a solver stopped.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The optimum is proven to within the tolerance.
    #[default]
    Converged,
    /// The classes of a ν-SVC had no margin at the ν that was asked for. This is the optimum of a
    /// larger ν, at which they have one.
    RaisedNu,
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
    /// A bound on the violation of the KKT conditions, in units of the decision value. For a linear
    /// task it is the duality gap over the objective.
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
            violation: a.violation.max(b.violation),
            objective: a.objective + b.objective,
            duality_gap: a.duality_gap + b.duality_gap,
            iterations: a.iterations.saturating_add(b.iterations),
            status: a.status.max(b.status),
        })
    }
}
