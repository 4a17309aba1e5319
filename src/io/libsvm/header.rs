//! Reads the lines of a model file that come before `SV`.

use std::collections::{BTreeMap, BTreeSet};

use super::text::{Line, finite, quoted};
use super::type_name;
use crate::calibration::Sigmoid;
use crate::error::{Result, ensure, invalid};
use crate::formulation::Formulation;
use crate::kernel::{Family, Kernel};

const KEYS: &str = "svm_type kernel_type degree gamma coef0 nr_class total_sv rho label probA \
                    probB prob_density_marks nr_sv";

/// The values after each key, with their line.
pub(super) struct Header<'a>(BTreeMap<&'static str, (usize, Line<'a>)>);

impl<'a> Header<'a> {
    pub(super) fn read(lines: &mut impl Iterator<Item = (usize, Line<'a>)>) -> Result<Self> {
        let mut fields = BTreeMap::new();
        for (number, mut line) in lines {
            let word = line.next().unwrap_or_default();
            if word == b"SV" {
                return Ok(Self(fields));
            }
            let Some(key) = KEYS.split(' ').find(|key| key.as_bytes() == word) else {
                let hint = match word {
                    b"solver_type" => "; this is a LIBLINEAR model",
                    b"\x89SVMRS" => "; this is a saved svmrs model, for the reader of saved models",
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

    pub(super) fn numbers(&self, key: &str, len: usize) -> Result<Vec<f64>> {
        self.list(key, len, ("a finite number", finite))
    }

    pub(super) fn optional(&self, key: &str, len: usize) -> Result<Option<Vec<f64>>> {
        self.0.contains_key(key).then(|| self.numbers(key, len)).transpose()
    }

    fn counts(&self, key: &str, len: usize) -> Result<Vec<u32>> {
        self.list(key, len, ("a count", |word: &[u8]| integer(word)?.try_into().ok()))
    }

    pub(super) fn count(&self, key: &str) -> Result<usize> {
        Ok(self.counts(key, 1)?[0] as usize)
    }

    /// With LIBSVM's default parameters, since the file has none.
    pub(super) fn formulation(&self) -> Result<Formulation> {
        let (c, nu, epsilon) = (1.0, 0.5, 0.1);
        let all = [
            Formulation::CSvc { c },
            Formulation::NuSvc { nu },
            Formulation::OneClass { nu },
            Formulation::Svr { c, epsilon },
            Formulation::NuSvr { c, nu },
        ];
        let named = |word: &[u8]| all.into_iter().find(|&one| type_name(one).as_bytes() == word);
        Ok(self.list("svm_type", 1, ("one of LIBSVM's five types", named))?[0])
    }

    /// `None` if it is precomputed.
    pub(super) fn kernel(&self) -> Result<Option<Kernel>> {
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
    pub(super) fn classes(&self, len: usize, total: usize) -> Result<(Vec<i32>, Vec<u32>)> {
        let labels = self.list("label", len, ("an integer", integer))?;
        ensure!(BTreeSet::from_iter(&labels).len() == len, "two classes have the same label");
        let counts = self.counts("nr_sv", len)?;
        let sum: usize = counts.iter().map(|&count| count as usize).sum();
        ensure!(sum == total, "nr_sv adds up to {sum}, but total_sv is {total}");
        Ok((labels, counts))
    }

    pub(super) fn sigmoids(&self, len: usize) -> Result<Vec<Option<Sigmoid>>> {
        let Some(slopes) = self.optional("probA", len)? else { return Ok(vec![None; len]) };
        let sigmoid = |(a, b): (f64, f64)| Some(Sigmoid { slope: -a, offset: -b });
        Ok(slopes.into_iter().zip(self.numbers("probB", len)?).map(sigmoid).collect())
    }
}

fn integer(word: &[u8]) -> Option<i32> {
    str::from_utf8(word).ok()?.parse().ok()
}
