//! Mistakes that only a Rust caller can make are errors, and not panics.

use svmrs::*;

fn regression<'a>(samples: Samples<'a>, targets: &'a [f64]) -> Task<'a> {
    let formulation = Formulation::Svr { c: 1.0, epsilon: 0.1 };
    Task { formulation, samples, targets: Targets::Values(targets), weights: None, start: None }
}

#[test]
fn a_batch_without_folds_still_checks_its_targets() {
    let x = Matrix::dense(vec![0.0, 1.0], [2, 1], Order::Rows).unwrap();
    let task = regression(Samples::Features(&x, &Family::Rbf, Gamma::Auto), &[0.0]);
    let batch = Batch {
        learner: Learner::Kernel { task, options: Options::default() },
        column_sets: &[],
        gammas: &[],
        paths: &[],
        folds: &[],
        balanced: false,
        lenient: false,
        outputs: &[],
    };
    let error = batch.run(&Control::default()).unwrap_err();
    assert_eq!(error.to_string(), "y has 1 values, but X has 2 samples");
}

#[test]
fn the_rows_of_a_cluster_must_ascend_from_zero() {
    for starts in [&[2][..], &[1, 2], &[0, 3, 2]] {
        let cluster = Cluster { starts, features: 1, transport: &|_| unreachable!() };
        let task = regression(Samples::Spread(cluster, &Family::Rbf, Gamma::Auto), &[0.0, 1.0]);
        let error = task.fit(&Options::default(), &Control::default()).err().unwrap();
        assert!(error.to_string().contains("must ascend from 0"));
    }
}
