thresholds! {
    /// The thresholds of kernel machines. An *operation* is one multiply-add in a vector lane.
    KernelTuning {
        /// In operations. Below it, waking a thread costs more than it saves.
        smallest_threaded_job: f64 = 1e7,

        /// The largest γ ‖x‖² at which RBF takes distances from norms, at half the arithmetic of
        /// differences. Beyond it they would lose more than two digits.
        farthest_by_norms: f64 = 256.0,
        /// The same for a stored matrix, whose `f64` values can spare six digits.
        farthest_by_stored_norms: f64 = 1e6,

        /// A linear kernel works through a weight vector if a problem has more than this many
        /// samples for each entry of one. Its sums then cost less than cached rows do.
        primal_rows_per_entry: f64 = 3.0,
        /// In operations. From here on, which is 80 dense features, reading a value from memory
        /// beats computing it again.
        cheapest_cached_value: usize = 96,
        /// The whole matrix is stored if it has at most this many rows for each operation of one
        /// value. Most rows are then free support vectors, which a certificate needs in `f64`.
        stored_rows_per_operation: f64 = 2.0,
        /// In samples. Of more, the support vectors are so often few that a cache is quicker.
        largest_stored_problem: usize = 1000,
        /// Up to this many sparse samples, their products are quicker without sorting them by column.
        most_rows_by_table: usize = 640,
        /// A certificate's sums go through a stored square if that has at most this share of their values.
        share_that_stores_certificate: f64 = 0.8,
        /// Its values must also take at least this many operations.
        cheapest_stored_certificate: usize = 500,
        /// A stored matrix of this side takes 128 MB.
        most_stored_rows: usize = 4096,
        /// With many small classes, storing them all beats computing each pair's
        /// block while the matrix fits the processor's last cache.
        most_stored_rows_of_pairs: usize = 800,
        /// A batch also stores the matrix of narrow samples if this many folds share it, as in
        /// leave-one-out, and it has at most this many rows. It then fits in the last-level cache.
        fewest_uses_of_stored_matrix: usize = 100,
        most_reused_rows: usize = 2048,

        /// A cached batch of rows is kept for this many lookups after its last use. The solver
        /// visits its rows in cycles, so a younger batch is just what it will need next.
        stale_after_lookups: u64 = 64,
        /// In operations a value. Computing a segment's whole square pays if mirroring saves more.
        least_saving_by_square: usize = 64,
        /// The share of a segment's rows that must be wanted before its square is computed.
        share_that_completes_square: f64 = 0.2,
        /// The share of the wanted rows that must be the segment's own, as they are in a two-class fit.
        square_own_share: f64 = 0.75,
        /// In operations. What it costs to read a value from its mirror image in another cached
        /// row, for each place between neighbouring values there.
        mirrored_value_cost: usize = 32,

        /// In variables. A problem up to this size is one working set, whose single block costs less
        /// than the many of a dozen rounds.
        largest_whole_problem: usize = 640,
        /// In samples. A problem up to this size is one working set in `f64`. If the whole fit is
        /// no larger, it is solved to machine precision, which takes about a millisecond.
        largest_small_problem: usize = 256,
        /// In samples. A larger cold start takes them in by stages, which halves the kernel values.
        smallest_staged_problem: usize = 4000,
        /// In samples. The first stage is at most this large, and each later one is four times it.
        largest_first_stage: usize = 2048,
        /// In samples. From here on, a linear solver gives a linear kernel its starting point.
        smallest_linear_start: usize = 2000,

        /// In tolerances. If rounding a linear kernel's duals could move an output by more, the
        /// weights are found directly. Raw timestamps reach 1e5, and unscaled measurements 0.3.
        largest_dual_rounding: f64 = 1.0,

        /// Bounds on the free variables that a working set keeps from the last round. The upper
        /// one holds a block to about 100 MB.
        fewest_kept_variables: f64 = 256.0,
        most_kept_variables: f64 = 2304.0,
        /// Bounds on the violators that join a working set.
        fewest_new_variables: f64 = 64.0,
        most_new_variables: f64 = 1024.0,
        /// The violators that join, over the root of the active variables: as a rule; if as many
        /// variables near their multiplier join too; and with a cache, whose updates are cheap.
        violators_per_root: f64 = 3.5,
        violators_per_root_beside_near: f64 = 2.5,
        violators_per_root_with_cache: f64 = 7.0,
        /// The share of its first violation to which a stage is solved before the next one joins.
        stage_share: f64 = 0.1,
        /// The share of the violation to which a working set is solved. Going further is waste,
        /// as the other variables have yet to move.
        subproblem_share: f64 = 0.15,
        /// The same if it keeps so many free variables, and the last one took fewer than so many steps
        /// for each member.
        tight_subproblem_share: f64 = 0.05,
        fewest_kept_for_tight_share: usize = 500,
        most_steps_for_tight_share: f64 = 1.5,
        /// The same if the working set holds every active variable.
        whole_problem_share: f64 = 0.03,
        /// Pair steps for each variable of a working set, after which the active-set method takes
        /// over. Its first factorisation costs about as much as these did.
        pair_steps_per_variable: u64 = 16,
        /// In variables. Up to a basis of this size, a pivot costs hardly more than a pair step.
        largest_cheap_basis: usize = 24,
        /// In values. A pivot that reads more of its block than this shares them among the threads.
        smallest_shared_pivot: usize = 100_000,
        /// If a working set holds more than this share of the active samples, their gradient is
        /// updated from its block, which saves computing those values again.
        share_updated_from_block: f64 = 0.2,

        /// A sample is shrunk once it is this many violations from its multiplier.
        shrinking_distance: f64 = 0.1,
        /// The gradient is reconstructed once the violation has fallen to this share of what it was
        /// at the last time, since converging on the wrong samples is waste too.
        progress_between_reconstructions: f64 = 0.05,

        /// In queries. From here on, labels are screened in `f32`, which repays a second packing.
        smallest_screened_batch: usize = 8,
        /// In operations for one query. The screen's error bounds take about 25 ns a query, which
        /// `f32` wins back from about a hundred vectors of ten features on.
        smallest_screened_cost: usize = 3000,
        /// In operations of a dense tile: a product with a nonzero of a sparse query, and the
        /// packing of one feature of a query. They choose how sparse queries meet dense vectors.
        sparse_product_cost: usize = 12,
        feature_packing_cost: usize = 24,
        /// In columns. From here on, column-ordered queries are transposed a panel at a time.
        narrowest_transposed_queries: usize = 32,
        /// In operations: packing a query and reading its result, which takes about 13 ns.
        query_cost: usize = 600,
        /// What an operation of a kernel model's prediction counts toward `smallest_threaded_job`.
        /// A small model works in `f64`, which doubles its time, and no part of the job is serial.
        prediction_weight: usize = 4,
    }
}
