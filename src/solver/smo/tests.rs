//! The solver against the KKT conditions, computed by a plain loop.

use super::*;
use crate::control::Control;
use crate::data::Origin;
use crate::kernel::tests::{TEXTURES, matrix_of, plain, samples};
use crate::kernel::{Family, Kernel};
use crate::matrix::{self, Budget, Usage};
use crate::solver::Status;
use crate::solver::qp::{Qp, TolScale};

/// A C-SVC on noisy labels.
fn classification(rows: &[Vec<f64>], c: f64) -> Qp {
    let label =
        |(k, row): (usize, &Vec<f64>)| if (row[1] > 0.5) != (k % 11 == 0) { 1.0 } else { -1.0 };
    let variables =
        rows.iter().enumerate().map(label).map(|y| Variable::up_to(c * y, y, 0)).collect();
    Qp { samples: (0..rows.len() as u32).collect(), variables, tol_scale: TolScale::Fixed(1.0) }
}

#[test]
fn the_proven_violation_is_never_below_the_true_one() {
    let staged = [("smallest_staged_problem", 0.0), ("largest_first_stage", 40.0)];
    let by_pivots = [("pair_steps_per_variable", 0.0)];
    for (thresholds, path) in [(&staged[..], "stage"), (&by_pivots, "active set"), (&[], "float32")]
    {
        for (texture, c) in
            TEXTURES.into_iter().flat_map(|texture| [(texture, 1.0), (texture, 300.0)])
        {
            let control = thresholds.iter().fold(
                Control::default().with_threshold("largest_whole_problem", 0.0).unwrap(),
                |control, &(name, value)| control.with_threshold(name, value).unwrap(),
            );
            let (rows, kernel) =
                (samples(texture, 400, 5), Kernel { family: Family::Rbf, gamma: 1.0 });
            let (features, mut qp) = (matrix_of(&rows), classification(&rows, c));
            let usage = Usage {
                is_reused: false,
                segments: vec![0, 400],
                budget: Budget::new(None),
                linear_origin: Origin::Zero,
            };
            let matrix =
                matrix::of_kernel(kernel.clone(), features.subset(&qp.samples), &usage, &control)
                    .unwrap();
            let settings = Settings { tol: 1e-3, max_iter: None, shrinking: true, certify: true };
            let smo = Smo {
                workspace: &LocalWorkspace { matrix, control: &control },
                settings,
                control: &control,
            };
            let solution = smo.solve(qp.clone()).unwrap();

            let (terms, mut kkt) = (&solution.coefficients, KktBounds::EMPTY);
            terms.iter().for_each(|&(k, value)| qp.variables[k as usize].value = value);
            for (x, variable) in rows.iter().zip(&qp.variables) {
                assert!((variable.lower..=variable.upper).contains(&variable.value));
                let output: f64 = terms
                    .iter()
                    .map(|&(k, value)| value * plain(&kernel, x, &rows[k as usize]))
                    .sum();
                kkt.include(variable, variable.target - output);
            }
            assert!(terms.iter().map(|term| term.1).sum::<f64>().abs() < 1e-9 * c);
            let proven = solution.proven.violation();
            assert!(
                kkt.violation() <= proven && proven <= (kkt.violation() + 1e-7).min(1e-3),
                "{texture:?} {c} {path}"
            );
            assert!(
                solution.status == Status::Converged && control.stats().paths.contains_key(path)
            );
        }
    }
}

#[test]
fn the_direct_method_minimises_in_a_box() {
    // ½ ‖x‖² + x₀ x₁ / 2 − 3 x₀ − x₁ + x₂ on [0, 2]³ has its minimum at (2, 0, 0).
    let variables = [3.0, 1.0, -1.0].map(|target| Variable::up_to(2.0, target, 0));
    let hessian = |i: usize, j: usize| if i == j { 1.0 } else { 0.5 * f64::from(i + j == 1) };
    let found = minimise_in_box(hessian, &variables, 1e-12, &Control::default()).unwrap();
    assert!(
        found.iter().zip([2.0, 0.0, 0.0]).all(|(found, expected)| (found - expected).abs() < 1e-12)
    );
}
