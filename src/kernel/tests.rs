//! Every kernel against a plain loop, and every error against its bound.

use super::*;
use crate::control::Control;
use crate::data::{Matrix, Order, Origin, Twofold};
use crate::matrix::{Precision, WeightedRow, fused_sums};

pub(crate) const FAMILIES: [Family; 12] = [
    Family::Linear { constant: 0.5 },
    Family::Polynomial { degree: 3, coef0: 1.0 },
    Family::Rbf,
    Family::Sigmoid { coef0: -0.5 },
    Family::Laplace { metric: Metric::Euclidean },
    Family::Laplace { metric: Metric::Manhattan },
    Family::Bessel { order: 1.0, degree: 2 },
    Family::Anova { degree: 2 },
    Family::Spline,
    Family::Tanimoto,
    Family::Intersection,
    Family::Chi2,
];

/// The simple families, and formulas over them for samples with so many features.
fn families(features: usize) -> Vec<Family> {
    let part = |k: usize, gamma, columns| {
        Symbol::Part(Part { family: FAMILIES[k].clone(), gamma, columns })
    };
    let every = |step| Some(Vec::from_iter((0..features as u32).step_by(step)));
    let last_half = Some(Vec::from_iter(features as u32 / 2..features as u32));
    let formulas = [
        vec![part(2, None, None), Symbol::Scale(0.3), part(0, None, None), Symbol::Add],
        vec![part(1, None, every(2)), part(3, Some(0.1), last_half.clone()), Symbol::Multiply],
        vec![
            part(9, None, last_half),
            part(11, None, every(3)),
            part(10, None, None),
            Symbol::Add,
            Symbol::Multiply,
            Symbol::Scale(7e3),
        ],
    ];
    let composites = formulas.map(|formula| Family::Composite(Composite::new(formula).unwrap()));
    FAMILIES.into_iter().chain(composites).collect()
}

impl composite::Operand for f64 {
    fn add(self, other: Self) -> Self {
        self + other
    }
    fn multiply(self, other: Self) -> Self {
        self * other
    }
    fn scale(self, weight: f64) -> Self {
        self * weight
    }
}

/// Data on which rounding errors do not average out.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Texture {
    Plain,
    Outliers,
    NearCopies,
    MostlyZeros,
    Bits,
}

pub(crate) const TEXTURES: [Texture; 4] =
    [Texture::Plain, Texture::Outliers, Texture::NearCopies, Texture::MostlyZeros];

/// Rows of values that are not negative.
pub(crate) fn samples(texture: Texture, rows: usize, features: usize) -> Vec<Vec<f64>> {
    let mut random = fastrand::Rng::with_seed((rows + features) as u64);
    let mut value = |row: usize, column: usize| match texture {
        Texture::Outliers if row % 29 == 3 => 12.0 * random.f64(),
        Texture::NearCopies => {
            ((row % 3 + 1) * (column % 2 + 1)) as f64 / 7.0 + 1e-9 * random.f64()
        }
        Texture::MostlyZeros if column == 0 => 9.0 + random.f64() / 8.0,
        Texture::MostlyZeros if random.u8(..) > 20 => 0.0,
        Texture::Bits => f64::from(column == 0 || random.u8(..) < 40),
        _ => random.f64(),
    };
    (0..rows).map(|row| (0..features).map(|column| value(row, column)).collect()).collect()
}

pub(crate) fn matrix_of(rows: &[Vec<f64>]) -> Matrix<'static> {
    Matrix::dense(rows.concat(), [rows.len(), rows[0].len()], Order::Rows).unwrap()
}

/// The textbook formula.
pub(crate) fn plain(&Kernel { ref family, gamma }: &Kernel, x: &[f64], z: &[f64]) -> f64 {
    let sum = |term: &dyn Fn(f64, f64) -> f64| {
        x.iter().zip(z).fold(Twofold::default(), |sum, (&x, &z)| sum.plus(term(x, z), 1.0)).value()
    };
    let (product, square) = (sum(&|x, z| x * z), sum(&|x, z| (x - z) * (x - z)));
    match *family {
        Family::Linear { constant } => product + constant,
        Family::Polynomial { degree, coef0 } => (gamma * product + coef0).powi(degree as i32),
        Family::Rbf => (-gamma * square).exp(),
        Family::Sigmoid { coef0 } => (gamma * product + coef0).tanh(),
        Family::Laplace { metric: Metric::Euclidean } => (-gamma * square.sqrt()).exp(),
        Family::Laplace { .. } => (-gamma * sum(&|x, z| (x - z).abs())).exp(),
        Family::Bessel { degree, .. } => {
            let t = gamma * square.sqrt();
            (if t > 0.0 { 2.0 * libm::j1(t) / t } else { 1.0 }).powi(degree as i32)
        }
        Family::Anova { degree } => {
            sum(&|x, z| (-gamma * (x - z) * (x - z)).exp()).powi(degree as i32)
        }
        Family::Spline => {
            let factor = |x: f64, z: f64, m: f64| {
                1.0 + x * z + x * z * m - (x + z) * m * m / 2.0 + m * m * m / 3.0
            };
            x.iter().zip(z).map(|(&x, &z)| factor(x, z, x.min(z))).product()
        }
        Family::Tanimoto if sum(&f64::max) == 0.0 => 1.0,
        Family::Tanimoto => sum(&f64::min) / sum(&f64::max),
        Family::Intersection => sum(&f64::min),
        Family::Chi2 => {
            (-gamma * sum(&|x, z| if x == z { 0.0 } else { (x - z) * (x - z) / (x + z) })).exp()
        }
        Family::Composite(ref composite) => composite.evaluate(composite.parts().map(|part| {
            let [x, z] = [x, z].map(|row| match &part.columns {
                Some(columns) => columns.iter().map(|&k| row[k as usize]).collect(),
                None => row.to_vec(),
            });
            plain(&part.kernel(gamma), &x, &z)
        })),
    }
}

/// The largest error of some sums over its bound, and the largest bound over the size of its sum.
fn errors_and_bounds(
    kernel: &Kernel,
    rows: &[Vec<f64>],
    precision: Precision,
) -> Option<(f64, f64)> {
    let (matrix, control) = (matrix_of(rows), Control::default());
    let numbers = matrix.row_numbers();
    let (evaluator, factors) =
        Evaluator::new(kernel.clone(), matrix.subset(&numbers), Origin::Zero, &control).unwrap();
    if precision == Precision::Single && !evaluator.suits_single() {
        return None;
    }
    let term = |k: usize| WeightedRow {
        row: k as u32,
        coefficient: if k % 5 == 4 { -0.3 } else { 1.1 },
        factor: factors[k],
    };
    let terms = Vec::from_iter((0..rows.len()).map(term));
    let sums = fused_sums(
        &evaluator,
        precision,
        &matrix,
        &terms,
        matrix.subset(&numbers),
        |k| factors[k],
        &control,
    )
    .unwrap();
    let ratios = rows.iter().zip(sums.values).zip(sums.errors).map(|((x, found), bound)| {
        let values = || {
            terms.iter().map(|term| (term.coefficient, plain(kernel, x, &rows[term.row as usize])))
        };
        let expected =
            values().fold(Twofold::default(), |sum, (c, value)| sum.plus(c, value)).value();
        (
            (found - expected).abs() / bound,
            bound / values().map(|(c, value)| (c * value).abs()).sum::<f64>(),
        )
    });
    Some(ratios.fold((0.0, 0.0), |worst: (f64, f64), own| (worst.0.max(own.0), worst.1.max(own.1))))
}

#[test]
fn sums_are_within_their_bounds_at_awkward_sizes() {
    let mut in_single = 0;
    for (rows, features) in [(1, 1), (71, 3), (53, 65), (67, 300)] {
        let textures = || TEXTURES.into_iter().chain([Texture::Bits]);
        for (family, texture) in
            families(features).iter().flat_map(|family| textures().map(move |own| (family, own)))
        {
            if *family == Family::Spline && features > 3 && matches!(texture, Texture::Outliers) {
                continue;
            }
            let kernel = Kernel { family: family.clone(), gamma: 2.0 / features as f64 };
            for (precision, loosest) in
                [(Precision::Single, f64::INFINITY), (Precision::Double, 1e-7)]
            {
                let Some((error, bound)) =
                    errors_and_bounds(&kernel, &samples(texture, rows, features), precision)
                else {
                    continue;
                };
                assert!(
                    error <= 1.0,
                    "{family:?} {texture:?} {features} {precision:?}: {error} bounds off"
                );
                // Over many features, the spline's k(x, x) differs so much between samples that a
                // bound by their geometric mean is true but loose.
                let may_be_loose = *family == Family::Spline && features > 65;
                assert!(
                    may_be_loose || bound < loosest,
                    "{family:?} {texture:?} {features}: the bound is {bound}"
                );
                in_single += usize::from(precision == Precision::Single);
            }
        }
    }
    assert!(in_single > 100);
}

#[test]
fn distant_samples_are_within_their_bounds_too() {
    for gamma in [30.0, 3e3, 3e7] {
        for precision in [Precision::Single, Precision::Double] {
            let found = errors_and_bounds(
                &Kernel { family: Family::Rbf, gamma },
                &samples(Texture::NearCopies, 200, 4),
                precision,
            );
            assert!(found.unwrap().0 <= 1.0, "{gamma} {precision:?}: {found:?}");
        }
    }
}

#[test]
fn a_value_does_not_depend_on_its_place() {
    let textures = [Texture::Plain, Texture::MostlyZeros, Texture::Bits];
    for (family, texture) in
        families(70).iter().flat_map(|own| textures.map(|texture| (own, texture)))
    {
        let (matrix, control) = (matrix_of(&samples(texture, 75, 70)), Control::default());
        let values = Kernel { family: family.clone(), gamma: 0.02 }
            .gram(&matrix, &matrix, &control)
            .unwrap();
        assert!(
            (0..75 * 75).all(|k| values[k] == values[k % 75 * 75 + k / 75]),
            "{family:?} {texture:?}"
        );
    }
}

#[test]
fn bits_give_the_same_values_as_numbers_whatever_they_meet() {
    let control = Control::default();
    for (family, features) in
        [(Family::Tanimoto, 31), (Family::Tanimoto, 97), (Family::Intersection, 64)]
    {
        let kernel = Kernel { family, gamma: 1.0 };
        let mut bits = samples(Texture::Bits, 101, features);
        bits[7].fill(0.0);
        // The first panel is all bits, and the second is not.
        let mixed = [&bits[..70], &samples(Texture::Plain, 5, features)].concat();
        let (x, z) = (matrix_of(&bits), matrix_of(&mixed));
        let numbers = x.row_numbers();
        let (mut evaluator, _) =
            Evaluator::new(kernel.clone(), x.subset(&numbers), Origin::Zero, &control).unwrap();
        let [by_bits, by_numbers] = [true, false].map(|by_bits| {
            evaluator.by_bits = by_bits;
            let mut values = vec![vec![0f32; mixed.len()]; bits.len()];
            let mut out = Vec::from_iter(values.iter_mut().map(Vec::as_mut_slice));
            let (packed, rows) =
                (evaluator.pack(x.subset(&numbers), &control).unwrap(), z.row_numbers());
            evaluator.fill(&packed, z.subset(&rows), Shape::Rectangle, &mut out, &control).unwrap();
            values
        });
        assert_eq!(by_bits, by_numbers);
        for (x, values) in bits.iter().zip(by_bits) {
            for (z, value) in mixed.iter().zip(values) {
                let expected = plain(&kernel, x, z);
                assert!((f64::from(value) - expected).abs() <= 1e-5 * expected, "{kernel:?}");
            }
        }
    }
}

#[test]
fn a_ratio_of_tiny_samples_is_not_taken_in_single_precision() {
    let kernel = Kernel { family: Family::Tanimoto, gamma: 1.0 };
    let rows = [vec![1.0, 2.0], vec![1e-44, 3e-44], vec![2e-44, 1e-50]];
    assert!(errors_and_bounds(&kernel, &rows, Precision::Single).is_none());
    assert!(errors_and_bounds(&kernel, &rows, Precision::Double).unwrap().0 <= 1.0);
}

#[test]
fn a_malformed_formula_is_refused() {
    let on = |columns: &[u32]| {
        Symbol::Part(Part { family: Family::Rbf, gamma: None, columns: Some(columns.to_vec()) })
    };
    for formula in [
        vec![],
        vec![on(&[0]), Symbol::Add],
        vec![on(&[0]), on(&[1])],
        vec![on(&[0]), Symbol::Scale(0.0)],
        vec![on(&[])],
        vec![on(&[1, 1])],
    ] {
        assert!(Composite::new(formula.clone()).is_err(), "{formula:?}");
    }
}
