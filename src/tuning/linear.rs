thresholds! {
    /// The thresholds of the linear solvers.
    LinearTuning {
        /// In stored values. Up to it, solving to machine precision takes well under a millisecond.
        largest_polished_matrix: usize = 8192,
    }
}
