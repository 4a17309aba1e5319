thresholds! {
    /// The thresholds of the linear solvers.
    LinearTuning {
        /// In stored values. Up to it, solving to machine precision takes well under a millisecond.
        largest_polished_matrix: usize = 8192,
        /// As a share of the samples. A sparse column that more of them use is multiplied as a dense
        /// one in a Gram matrix, because a scattered product costs about 60 of a matrix product's.
        dense_column_share: f64 = 0.125,
    }
}
