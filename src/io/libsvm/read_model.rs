//! Reads the model files of svm-train.

use std::collections::{BTreeMap, BTreeSet};

use super::Extras;
use super::text::{self, LARGEST_INDEX, Line, Rows, at_line, finite, quoted};
use crate::error::{Result, ensure, invalid};
use crate::io::check::{UNPROVEN, checked};
use crate::{
    Classes, Family, Formulation, Kernel, Machine, Matrix, Model, Multiclass, Parts, Sigmoid,
};

const KEYS: &str = "svm_type kernel_type degree gamma coef0 nr_class total_sv rho label probA \
                    probB prob_density_marks nr_sv";

/// The contents of a model file.
pub struct LibsvmModel {
    /// The file has no C, ν, ε or proof, so those are LIBSVM's defaults and NaN.
    pub model: Model,
    /// Two classes are numbered in ascending order. More keep the order of the file, because a
    /// tied vote goes to the first.
    pub extras: Extras,
    /// The labels in the order of the file.
    pub listed_labels: Vec<i32>,
}

/// Reads a model file's text. The file does not say how many features there are, so the model has
/// as many as it uses, or `least_features` if that is more. Unless `zero_based` is given, indices
/// count from zero only if a feature has the index 0.
pub fn parse_model(
    text: &[u8],
    zero_based: Option<bool>,
    least_features: usize,
) -> Result<LibsvmModel> {
    let mut lines = text::lines(text);
    let header = Header::read(&mut lines)?;
    let (formulation, kernel) = (header.formulation()?, header.kernel()?);
    let (class_count, total) = (header.count("nr_class")?, header.count("total_sv")?);
    let classifies = formulation.is_classifier();
    ensure!(
        class_count == 2 || (class_count > 2 && classifies),
        "nr_class is {class_count}, but a classifier has at least 2 classes and the others have 2"
    );
    let machine_count = class_count * (class_count - 1) / 2;
    let rho = header.numbers("rho", machine_count)?;
    let mut vectors = Vectors::read(lines, class_count - 1, total)?;

    let mut extras = Extras::default();
    let (mut classes, mut listed_labels) = (None, Vec::new());
    let mut order = Vec::from_iter(0..total as u32);
    let machines = if classifies {
        let (labels, mut counts) = header.classes(class_count, total)?;
        let mut machines = vectors.pairs(&counts, &rho, header.sigmoids(machine_count)?)?;
        (extras.labels, listed_labels) = (labels.clone(), labels);
        // A lone machine favours the second class here, and the first in the file.
        match extras.labels[..] {
            [first, second] if first < second => negate(&mut machines[0]),
            [_, _] => {
                order.rotate_left(counts[0] as usize);
                let terms = &mut machines[0].terms;
                terms.iter_mut().for_each(|term| term.0 = (term.0 + counts[1]) % total as u32);
                terms.sort_by_key(|term| term.0);
                extras.labels.reverse();
                counts.reverse();
            }
            _ => {}
        }
        let present = vec![true; class_count];
        classes =
            Some(Classes { multiclass: Multiclass::OneVsOne, present, support_counts: counts });
        machines
    } else {
        extras.laplace_scale = header.optional("probA", 1)?.map(|scale| scale[0]);
        extras.density_marks = header.optional("prob_density_marks", 10)?.unwrap_or_default();
        let terms = (0..).zip(vectors.coefficients.drain(..)).collect();
        vec![Machine { terms, intercept: -rho[0], sigmoid: None, proof: UNPROVEN }]
    };

    let (basis, support, training_rows) = match kernel {
        Some(kernel) => {
            let matrix = features(vectors.rows, zero_based, least_features)?.select(&order);
            (Some((kernel, matrix)), Vec::from_iter(0..total as u32), total)
        }
        None => {
            let first = u32::from(zero_based != Some(true));
            let column = |&vector: &u32| Ok(serial_number(&vectors.rows, vector)? - first);
            let support: Vec<u32> = order.iter().map(column).collect::<Result<_>>()?;
            let width = support.iter().max().map_or(0, |&last| last as usize + 1);
            (None, support, width.max(least_features))
        }
    };
    let training_rows = training_rows.max(1);
    let model = checked(Parts { formulation, classes, training_rows, support, basis, machines })?;
    Ok(LibsvmModel { model, extras, listed_labels })
}

/// The values after each key, with their line.
struct Header<'a>(BTreeMap<&'static str, (usize, Line<'a>)>);

impl<'a> Header<'a> {
    fn read(lines: &mut impl Iterator<Item = (usize, Line<'a>)>) -> Result<Self> {
        let mut fields = BTreeMap::new();
        for (number, mut line) in lines {
            let word = line.next().unwrap_or_default();
            if word == b"SV" {
                return Ok(Self(fields));
            }
            let Some(key) = KEYS.split(' ').find(|key| key.as_bytes() == word) else {
                let hint = match word {
                    b"solver_type" => "; this is a LIBLINEAR model",
                    b"\x89SVMRS" => "; this is a saved svmrs model, for svmrs.load",
                    _ => "",
                };
                let word = quoted(word);
                return Err(invalid!("line {number}: {word} is no key of a LIBSVM model{hint}"));
            };
            ensure!(
                fields.insert(key, (number, line)).is_none(),
                "line {number}: {key} is repeated"
            );
        }
        Err(invalid!("there is no line `SV`, so it is truncated or not a LIBSVM model"))
    }

    /// The `len` words after a key, each of which is `kind`.
    fn list<T>(
        &self,
        key: &str,
        len: usize,
        (kind, parse): (&str, impl Fn(&[u8]) -> Option<T>),
    ) -> Result<Vec<T>> {
        let &(number, line) =
            self.0.get(key).ok_or_else(|| invalid!("there is no line `{key}`"))?;
        let found = line.count();
        ensure!(found == len, "line {number}: {key} has {found} values, and needs {len}");
        let fault = |word| invalid!("line {number}: {key} has {}, not {kind}", quoted(word));
        line.map(|word| parse(word).ok_or_else(|| fault(word))).collect()
    }

    fn numbers(&self, key: &str, len: usize) -> Result<Vec<f64>> {
        self.list(key, len, ("a finite number", finite))
    }

    fn optional(&self, key: &str, len: usize) -> Result<Option<Vec<f64>>> {
        self.0.contains_key(key).then(|| self.numbers(key, len)).transpose()
    }

    fn counts(&self, key: &str, len: usize) -> Result<Vec<u32>> {
        self.list(key, len, ("a count", |word: &[u8]| integer(word)?.try_into().ok()))
    }

    fn count(&self, key: &str) -> Result<usize> {
        Ok(self.counts(key, 1)?[0] as usize)
    }

    fn formulation(&self) -> Result<Formulation> {
        let (c, nu, epsilon) = (1.0, 0.5, 0.1);
        let named = |word: &[u8]| match word {
            b"c_svc" => Some(Formulation::CSvc { c }),
            b"nu_svc" => Some(Formulation::NuSvc { nu }),
            b"one_class" => Some(Formulation::OneClass { nu }),
            b"epsilon_svr" => Some(Formulation::Svr { c, epsilon }),
            b"nu_svr" => Some(Formulation::NuSvr { c, nu }),
            _ => None,
        };
        Ok(self.list("svm_type", 1, ("one of LIBSVM's five types", named))?[0])
    }

    /// `None` if it is precomputed.
    fn kernel(&self) -> Result<Option<Kernel>> {
        let names = ["linear", "polynomial", "rbf", "sigmoid", "precomputed"];
        let named = |word: &[u8]| names.into_iter().find(|name| name.as_bytes() == word);
        let number = |key| self.numbers(key, 1).map(|values| values[0]);
        let family = match self.list("kernel_type", 1, ("one of LIBSVM's kernels", named))?[0] {
            "linear" => {
                return Ok(Some(Kernel { family: Family::Linear { constant: 0.0 }, gamma: 1.0 }));
            }
            "polynomial" => {
                Family::Polynomial { degree: self.count("degree")? as u32, coef0: number("coef0")? }
            }
            "rbf" => Family::Rbf,
            "sigmoid" => Family::Sigmoid { coef0: number("coef0")? },
            _ => return Ok(None),
        };
        Ok(Some(Kernel { family, gamma: number("gamma")? }))
    }

    /// The labels, and the number of support vectors of each.
    fn classes(&self, len: usize, total: usize) -> Result<(Vec<i32>, Vec<u32>)> {
        let labels = self.list("label", len, ("an integer", integer))?;
        ensure!(BTreeSet::from_iter(&labels).len() == len, "two classes have the same label");
        let counts = self.counts("nr_sv", len)?;
        let sum: usize = counts.iter().map(|&count| count as usize).sum();
        ensure!(sum == total, "nr_sv adds up to {sum}, but total_sv is {total}");
        Ok((labels, counts))
    }

    fn sigmoids(&self, len: usize) -> Result<Vec<Option<Sigmoid>>> {
        let Some(slopes) = self.optional("probA", len)? else { return Ok(vec![None; len]) };
        let sigmoid = |(a, b): (f64, f64)| Some(Sigmoid { slope: -a, offset: -b });
        Ok(slopes.into_iter().zip(self.numbers("probB", len)?).map(sigmoid).collect())
    }
}

fn integer(word: &[u8]) -> Option<i32> {
    str::from_utf8(word).ok()?.parse().ok()
}

/// The lines after `SV`: for each support vector, its coefficients and then its features.
#[derive(Default)]
struct Vectors {
    coefficients: Vec<f64>,
    rows: Rows,
}

impl Vectors {
    fn read<'a>(
        lines: impl Iterator<Item = (usize, Line<'a>)>,
        width: usize,
        total: usize,
    ) -> Result<Self> {
        let mut vectors = Self::default();
        for (number, mut line) in lines {
            for _ in 0..width {
                let word = line.next().unwrap_or_default();
                vectors.coefficients.push(finite(word).ok_or_else(|| {
                    invalid!("line {number}: expected {width} coefficients, found {}", quoted(word))
                })?);
            }
            vectors.rows.push(number, line).map_err(at_line(number))?;
        }
        let found = vectors.rows.starts.len() - 1;
        let hint = if found < total { "; the file is truncated" } else { "" };
        ensure!(found == total, "total_sv is {total}, but {found} support vectors follow{hint}");
        Ok(vectors)
    }

    /// A machine for each pair of classes. A vector has a coefficient for each class but its own.
    fn pairs(
        &self,
        counts: &[u32],
        rho: &[f64],
        sigmoids: Vec<Option<Sigmoid>>,
    ) -> Result<Vec<Machine>> {
        let len = counts.len();
        let mut starts = vec![0];
        counts.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
        let side = |class: usize, slot: usize| {
            let term = move |k: u32| (k, self.coefficients[k as usize * (len - 1) + slot]);
            (starts[class]..starts[class + 1]).map(term).filter(|term| term.1 != 0.0)
        };
        let pairs = (0..len).flat_map(|a| (a + 1..len).map(move |b| (a, b)));
        let machine = |(((a, b), &rho), sigmoid): (((usize, usize), &f64), _)| {
            let terms: Vec<_> = side(a, b - 1).chain(side(b, a)).collect();
            ensure!(
                len == 2 || terms.iter().all(|term| (term.1 > 0.0) == (term.0 < starts[a + 1])),
                "a support vector's coefficient has the sign of another class"
            );
            // Far from all vectors the decision is −rho, and LIBSVM gives a zero to the second class.
            let intercept = if rho == 0.0 { -f64::MIN_POSITIVE } else { -rho };
            Ok(Machine { terms, intercept, sigmoid, proof: UNPROVEN })
        };
        pairs.zip(rho).zip(sigmoids).map(machine).collect()
    }
}

fn negate(machine: &mut Machine) {
    machine.terms.iter_mut().for_each(|term| term.1 = -term.1);
    machine.intercept = -machine.intercept;
    if let Some(sigmoid) = &mut machine.sigmoid {
        sigmoid.offset = -sigmoid.offset;
    }
}

fn features(mut rows: Rows, zero_based: Option<bool>, least: usize) -> Result<Matrix<'static>> {
    if let (Some(false), Some(number)) = (zero_based, rows.line_with_zero) {
        return Err(invalid!("line {number}: there is an index 0, but zero_based is False"));
    }
    let first = u32::from(!zero_based.unwrap_or(rows.line_with_zero.is_some()));
    rows.indices.iter_mut().for_each(|index| *index -= first);
    let width = ((rows.largest_index + 1 - first) as usize).max(least).max(1);
    let shape = [rows.starts.len() - 1, width];
    Matrix::sparse(rows.values, rows.indices, rows.starts, shape)
}

/// With a precomputed kernel a support vector is `0:n`, for the n-th training row.
fn serial_number(rows: &Rows, vector: u32) -> Result<u32> {
    let span = rows.starts[vector as usize]..rows.starts[vector as usize + 1];
    match (&rows.indices[span.clone()], &rows.values[span]) {
        ([0], &[n]) if n.fract() == 0.0 && (1.0..=LARGEST_INDEX.into()).contains(&n) => {
            Ok(n as u32)
        }
        _ => Err(invalid!("support vector {} is not `0:n` for a training row n", vector + 1)),
    }
}
