//! Reads the body of a version 1 file, which is these frozen records in the postcard encoding.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Saved;
use super::version2::read_records;
use crate::calibration::Sigmoid;
use crate::data::{Matrix, Order};
use crate::error::Result;
use crate::formulation::Formulation;
use crate::kernel::{Family, Kernel, Metric};
use crate::model::{Basis, Classes, DecisionFunction, Expansion, Model, Multiclass, Support};
use crate::solver::{Certificate, Status};

#[derive(Deserialize)]
struct Body<'a> {
    description: &'a str,
    class_names: Cow<'a, [String]>,
    formulation: FormulationRecord,
    classes: Option<ClassesRecord>,
    training_rows: u32,
    support: Cow<'a, [u32]>,
    basis: Option<BasisRecord<'a>>,
    machines: Vec<MachineRecord<'a>>,
}

/// Version 2 uses it too, and may add variants at its end.
#[derive(Serialize, Deserialize)]
pub(super) enum FormulationRecord {
    CSvc { c: f64 },
    NuSvc { nu: f64 },
    Svr { c: f64, epsilon: f64 },
    NuSvr { c: f64, nu: f64 },
    OneClass { nu: f64 },
    Svdd { nu: f64 },
    QuantileSvr { c: f64, quantile: f64 },
}

#[derive(Deserialize)]
struct ClassesRecord {
    one_vs_rest: bool,
    present: Vec<bool>,
    support_counts: Vec<u32>,
}

#[derive(Deserialize)]
enum KernelRecord {
    Linear { constant: f64 },
    Polynomial { degree: u32, coef0: f64 },
    Rbf,
    Sigmoid { coef0: f64 },
    Laplace,
    LaplaceManhattan,
    Bessel { order: f64, degree: u32 },
    Anova { degree: u32 },
    Spline,
}

#[derive(Deserialize)]
struct BasisRecord<'a> {
    kernel: KernelRecord,
    gamma: f64,
    features: u32,
    values: Cow<'a, [f64]>,
    /// Without it the values lie row after row.
    sparsity: Option<SparsityRecord<'a>>,
}

/// CSR columns and row starts.
type SparsityRecord<'a> = (Cow<'a, [u32]>, Cow<'a, [usize]>);

#[derive(Deserialize)]
struct MachineRecord<'a> {
    terms: Cow<'a, [(u32, f64)]>,
    intercept: f64,
    /// The slope and the offset.
    sigmoid: Option<(f64, f64)>,
    violation: f64,
    objective: f64,
    duality_gap: f64,
    iterations: u64,
    status: StatusRecord,
}

#[derive(Deserialize)]
enum StatusRecord {
    Converged,
    Stalled,
    IterationLimit,
    TimeLimit,
}

/// Converts both ways between an enum and its record, whose variants are written alike.
macro_rules! mirror {
    ($model:ident, $record:ident: $($variant:ident $({ $($field:ident),+ })?),+) => {
        mirror!(@from $model, $record: $($variant $({ $($field),+ })?),+);
        mirror!(@from $record, $model: $($variant $({ $($field),+ })?),+);
    };
    (@from $from:ident, $to:ident: $($variant:ident $({ $($field:ident),+ })?),+) => {
        impl From<$from> for $to {
            fn from(value: $from) -> Self {
                match value {
                    $($from::$variant $({ $($field),+ })? => Self::$variant $({ $($field),+ })?),+
                }
            }
        }
    };
}

pub(crate) use mirror;

mirror!(@from StatusRecord, Status: Converged, Stalled, IterationLimit, TimeLimit);
mirror!(Formulation, FormulationRecord:
    CSvc { c }, NuSvc { nu }, Svr { c, epsilon }, NuSvr { c, nu }, OneClass { nu }, Svdd { nu },
    QuantileSvr { c, quantile });

pub(super) fn decode(bytes: &[u8]) -> Result<Saved> {
    let body: Body = read_records(bytes)?;
    let classes = body.classes.map(|ClassesRecord { one_vs_rest, present, support_counts }| {
        let multiclass = if one_vs_rest { Multiclass::OneVsRest } else { Multiclass::OneVsOne };
        Classes { multiclass, present, support_counts, tie_order: Vec::new() }
    });
    let formulation = body.formulation.into();
    let functions =
        Vec::from_iter(body.machines.into_iter().map(|machine| machine.restore(formulation)));
    // Version 1 kept no weights: those of a linear kernel follow from its support vectors, and a
    // linear estimator's were written as the vectors themselves.
    let basis = match body.basis {
        Some(basis) => Basis::of(basis.restore(body.support.len())?, &functions)?,
        None => Basis::Precomputed,
    };
    let support =
        Support { rows: body.support.into_owned(), training_rows: body.training_rows as usize };
    let model = Model::new(formulation, classes, functions, basis, Some(support))?;
    Ok(Saved {
        model,
        class_names: body.class_names.into_owned(),
        description: body.description.into(),
    })
}

impl BasisRecord<'_> {
    fn restore(self, rows: usize) -> Result<Expansion> {
        let family = match self.kernel {
            KernelRecord::Linear { constant } => Family::Linear { constant },
            KernelRecord::Polynomial { degree, coef0 } => Family::Polynomial { degree, coef0 },
            KernelRecord::Rbf => Family::Rbf,
            KernelRecord::Sigmoid { coef0 } => Family::Sigmoid { coef0 },
            KernelRecord::Laplace => Family::Laplace { metric: Metric::Euclidean },
            KernelRecord::LaplaceManhattan => Family::Laplace { metric: Metric::Manhattan },
            KernelRecord::Bessel { order, degree } => Family::Bessel { order, degree },
            KernelRecord::Anova { degree } => Family::Anova { degree },
            KernelRecord::Spline => Family::Spline,
        };
        let (values, shape) = (self.values.into_owned(), [rows, self.features as usize]);
        let vectors = match self.sparsity {
            Some((columns, starts)) => {
                Matrix::sparse(values, columns.into_owned(), starts.into_owned(), shape)?
            }
            None => Matrix::dense(values, shape, Order::Rows)?,
        };
        Ok(Expansion { kernel: Kernel { family, gamma: self.gamma }, vectors })
    }
}

impl MachineRecord<'_> {
    /// A machine that was solved elsewhere was written with an objective of NaN.
    fn restore(self, formulation: Formulation) -> DecisionFunction {
        let Self { violation, objective, duality_gap, iterations, .. } = self;
        let certificate = Certificate {
            violation,
            objective,
            duality_gap,
            iterations,
            status: self.status.into(),
        };
        let certificate = Some(certificate).filter(|_| !objective.is_nan());
        DecisionFunction {
            terms: self.terms.into_owned(),
            intercept: self.intercept,
            sigmoid: self.sigmoid.map(|(slope, offset)| Sigmoid { slope, offset }),
            epsilon: if let Formulation::Svr { epsilon, .. } = formulation {
                certificate.and(Some(epsilon))
            } else {
                None
            },
            certificate,
        }
    }
}
