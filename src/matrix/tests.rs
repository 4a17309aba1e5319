//! Every form of kernel matrix against a plain loop.

use super::*;
use crate::kernel::Family;
use crate::kernel::tests::{Texture, matrix_of, plain, samples};

const LEN: usize = 230;

/// Asks for overlapping blocks and sums, as a solver would, and returns the sums.
fn exercise(matrix: &dyn KernelMatrix, value: impl Fn(u32, u32) -> f64) -> Vec<f64> {
    let (mut random, mut all) = (fastrand::Rng::with_seed(1), Vec::new());
    for round in 0..12 {
        let mut some = |share: u8| {
            Vec::from_iter((0..LEN as u32).filter(|&k| k == 7 || random.u8(..) < share))
        };
        let (samples, columns) = (some(40), some(if round % 2 == 0 { 255 } else { 20 }));
        let terms = Vec::from_iter(samples.iter().map(|&k| (k, f64::from(k % 7) - 2.5)));
        for precision in [matrix.rounding().lowest, Precision::Double, Precision::Certified] {
            let sums = matrix.sums(precision, &terms, &columns).unwrap();
            for ((&column, found), bound) in columns.iter().zip(&sums.values).zip(&sums.errors) {
                let expected: f64 = terms.iter().map(|&(k, c)| c * value(column, k)).sum();
                assert!(
                    (found - expected).abs() <= bound.min(1e-3),
                    "{precision:?}: {found} and {expected}"
                );
                assert!(precision != Precision::Certified || *bound < 1e-8);
            }
            all.extend(sums.values);
        }
        let mut block = vec![vec![0.0; samples.len()]; samples.len()];
        matrix
            .block(
                &samples,
                BlockRows::Double(&mut Vec::from_iter(block.iter_mut().map(Vec::as_mut_slice))),
            )
            .unwrap();
        for (&i, row) in samples.iter().zip(&block) {
            assert!(samples.iter().zip(row).all(|(&j, found)| (found - value(i, j)).abs() < 1e-6));
        }
    }
    all
}

fn usage(bytes: usize) -> Usage {
    Usage {
        is_reused: false,
        segments: vec![0, 100, LEN as u32],
        budget: Budget::new(Some(bytes)),
        linear_origin: Origin::Zero,
    }
}

/// Exercises the matrix that these thresholds lead to, and checks that it took these `paths`.
fn with_thresholds(
    family: Family,
    texture: Texture,
    thresholds: &[(&str, f64)],
    bytes: usize,
    paths: &[&str],
) -> Vec<f64> {
    let control = thresholds.iter().fold(Control::default(), |control, &(name, value)| {
        control.with_threshold(name, value).unwrap()
    });
    let (rows, kernel) = (samples(texture, LEN, 90), Kernel { family, gamma: 0.02 });
    let (features, numbers) = (matrix_of(&rows), Vec::from_iter(0..LEN as u32));
    let matrix =
        of_kernel(kernel.clone(), features.subset(&numbers), &usage(bytes), &control).unwrap();
    let sums = exercise(&*matrix, |i, j| plain(&kernel, &rows[i as usize], &rows[j as usize]));
    let taken = control.stats().paths;
    assert!(
        paths.iter().all(|path| taken.contains_key(path)),
        "{paths:?} are not all in {taken:?}"
    );
    sums
}

#[test]
fn each_form_agrees_with_a_plain_loop() {
    let linear = Family::Linear { constant: 0.0 };
    for texture in [Texture::Outliers, Texture::MostlyZeros] {
        with_thresholds(
            Family::Rbf,
            texture,
            &[("cheapest_cached_value", 1e9), ("largest_small_problem", 0.0)],
            0,
            &["computed matrix"],
        );
        let stored = [
            ("cheapest_cached_value", 0.0),
            ("stored_rows_per_operation", 1e9),
            ("primal_rows_per_entry", 1e9),
        ];
        for family in [Family::Rbf, linear.clone(), Family::Anova { degree: 1 }] {
            with_thresholds(family, texture, &stored, 0, &["stored matrix"]);
        }
        with_thresholds(
            linear.clone(),
            texture,
            &[("primal_rows_per_entry", 0.0)],
            0,
            &["primal matrix"],
        );
    }
}

#[test]
fn the_size_of_the_cache_changes_no_bit() {
    let cached = [
        ("cheapest_cached_value", 0.0),
        ("most_stored_rows", 0.0),
        ("stale_after_lookups", 1.0),
        ("mirrored_value_cost", 0.0),
    ];
    for texture in [Texture::Plain, Texture::MostlyZeros] {
        let run = |thresholds: &[(&str, f64)], bytes, paths: &[&str]| {
            with_thresholds(Family::Rbf, texture, &[&cached, thresholds].concat(), bytes, paths)
        };
        let without = run(&[], 0, &["cached matrix"]);
        assert_eq!(without, run(&[], 60_000, &["eviction"]));
        assert_eq!(
            without,
            run(&[("least_saving_by_square", 1e9)], 1 << 30, &["packed segment", "mirrored rows"])
        );
        let eager = [
            ("least_saving_by_square", 0.0),
            ("share_that_completes_square", 0.0),
            ("square_own_share", 0.0),
        ];
        assert_eq!(without, run(&eager, 1 << 30, &["completed square"]));
    }
}

#[test]
fn supplied_values_are_certified_as_a_prediction_reads_them() {
    let value = |i: u32, j: u32| {
        (-(f64::from(i) - f64::from(j)).powi(2) / 900.0).exp() + 1e-7 * f64::from(i > j)
    };
    let (control, numbers) = (Control::default(), Vec::from_iter(0..LEN as u32));
    let function = |rows: &[u32], columns: &[u32]| {
        Ok(rows.iter().flat_map(|&i| columns.iter().map(move |&j| value(i, j))).collect())
    };
    exercise(&called(&function, &numbers, &usage(1 << 20), &control).unwrap(), value);
    let square = matrix_of(&Vec::from_iter(
        function(&numbers, &numbers).unwrap().chunks(LEN).map(<[f64]>::to_vec),
    ));
    exercise(&precomputed(square.subset(&numbers), &control).unwrap(), value);
}
