thresholds! {
    /// The thresholds of the linear solvers, and the prices in their cost model.
    LinearTuning {
        /// In stored values. Up to it, solving to machine precision takes well under a millisecond.
        largest_polished_matrix: usize = 2048,

        /// In nanoseconds. Finding a row and starting a loop over it.
        row_ns: f64 = 4.0,
        /// In nanoseconds. One value of a dense row in a product with a vector, from the L3 cache.
        dense_value_ns: f64 = 0.13,
        /// In nanoseconds. The same for a sparse row, whose weights are gathered one by one.
        sparse_value_ns: f64 = 0.7,
        /// In nanoseconds. One multiply-add of a matrix product, which runs at 80 GFLOP/s on a core.
        product_ns: f64 = 0.025,
        /// Factors on the estimated cost of each method. Zero forces it and infinity forbids it.
        /// This one is for solving with the Gram matrix.
        gram_bias: f64 = 1.0,
        /// For dual coordinate descent.
        descent_bias: f64 = 1.0,
        /// For a Newton system that is factored over the columns.
        columns_bias: f64 = 1.0,
        /// For a Newton system that is factored over the curved rows.
        rows_bias: f64 = 1.0,
        /// For a Newton system that is solved iteratively.
        iterative_bias: f64 = 1.0,
        /// In epochs over all samples. Coordinate descent seldom finishes the easiest problems in
        /// fewer, so it is not tried if the alternative costs less. Half or twice this costs 10%.
        fewest_epochs: f64 = 7.0,
        /// As a share of its budget. Descent speeds up as it skips more samples, so it is not given
        /// up on its early pace before it has spent this.
        least_descent_share: f64 = 0.03,
        /// The ratio of cost × ‖x‖² to the first smoothing parameter μ. On 20 problems of the
        /// hinge and tube losses, values from 100 to 1,000 took the same time, and 20 a tenth more.
        first_stiffness: f64 = 200.0,
        /// As a share of the Newton step. A shorter one starts the smoothing of a squared loss. Steps
        /// that short occur only on separable samples, where they go on for hundreds of iterations.
        shortest_unsmoothed_step: f64 = 0.1,

        /// In columns. Rows up to this long are packed, since finding one costs more than reading it.
        widest_packed_row: usize = 64,
        /// In `f64` values, so 128 MB. It bounds the copies that are only made for speed.
        largest_copy: usize = 1 << 24,
        /// In `f64` values, so 512 MB. It bounds a Gram matrix and a Hessian.
        largest_square: usize = 1 << 26,
        /// In vectors. From this many, one matrix product is quicker than a pass for each.
        fewest_product_vectors: usize = 3,
        /// In stored values. Fewer stay in the cache, so machines gain nothing by sharing a pass.
        smallest_shared_pass: usize = 1 << 19,
        /// As a share of the values. Where more are nonzero, a Gram matrix or Hessian is made by dense
        /// products, because a scattered multiply-add costs about 60 of those.
        dense_column_share: f64 = 0.125,
        /// As a share of the values. Dense input with fewer nonzeros is copied to CSR.
        sparse_input_share: f64 = 0.1,
        /// In decision functions. With fewer, one feature's weights do not fill a vector, and sparse
        /// queries are quicker one function at a time.
        fewest_combined_outputs: usize = 8,
        /// In decision functions. With fewer, predicting on such input costs less than that copy.
        fewest_sparse_outputs: usize = 32,

        /// The share of the duality gap that six epochs may leave. Faster descent needs no momentum.
        pace_that_starts_momentum: f64 = 0.2,
        /// A forecast of descent's remaining time counts this much more once its budget is spent.
        forecast_distrust: f64 = 4.0,
        /// In epochs. Under an L1 penalty, descent comes first if Newton's method would cost more.
        fewest_primal_epochs: f64 = 150.0,
        /// As a share of what Newton's method costs if all goes well. Descent may spend that much,
        /// since what is hard for it is hard for Newton's method too.
        primal_descent_share: f64 = 1.5,

        /// In columns. The first working set of an L1 machine has at least this many.
        smallest_working_set: usize = 64,
        /// The least ratio of a working set's columns to its nonzero weights.
        working_set_growth: f64 = 2.0,
        /// In Newton steps. The first round takes no more, since its working set is only a guess.
        working_set_steps: u64 = 4,
        /// In Cholesky factorisations. The time of the active-set method on a lasso of the same size.
        active_set_factorisations: f64 = 8.0,
        /// In columns. The interior-point method's 20 factorisations take 3 s at this width.
        widest_interior_point: usize = 4096,
        /// In nonzero weights. With more, a Newton step that is cut short hands over to the
        /// interior-point method, which took a quarter of the time on 1,522 x 842 and 594 x 9,000.
        largest_lasso_support: usize = 250,
        /// In iterations. Newton's method seldom needs 50 under an L1 penalty, unless it needs hundreds.
        most_lasso_steps: u64 = 80,
    }
}
