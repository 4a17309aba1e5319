//! The body of a version 1 file: these records in the postcard encoding.
//!
//! The records are frozen, and repeat the model's own types so that those are free to change.
//! Anything that they cannot hold needs a `version2.rs` beside this file.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Saved;
use super::check::checked;
use crate::calibration::Sigmoid;
use crate::data::{Matrix, Order, Values};
use crate::error::{Result, ensure, invalid};
use crate::formulation::Formulation;
use crate::kernel::{Family, Kernel, Metric};
use crate::model::{Classes, DecisionFunction, Multiclass, Parts};
use crate::solver::Certificate;
use crate::solver::Status;

#[derive(Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
enum FormulationRecord {
    CSvc { c: f64 },
    NuSvc { nu: f64 },
    Svr { c: f64, epsilon: f64 },
    NuSvr { c: f64, nu: f64 },
    OneClass { nu: f64 },
}

#[derive(Serialize, Deserialize)]
struct ClassesRecord {
    one_vs_rest: bool,
    present: Vec<bool>,
    support_counts: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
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

#[derive(Serialize, Deserialize)]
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

mirror!(Status, StatusRecord: Converged, Stalled, IterationLimit, TimeLimit);
mirror!(Formulation, FormulationRecord:
    CSvc { c }, NuSvc { nu }, Svr { c, epsilon }, NuSvr { c, nu }, OneClass { nu });

/// Appends the body to `bytes`.
pub(super) fn encode(
    parts: &Parts,
    names: &[String],
    description: &str,
    bytes: Vec<u8>,
) -> Vec<u8> {
    let body = Body {
        description,
        class_names: names.into(),
        formulation: parts.formulation.into(),
        classes: parts.classes.as_ref().map(|classes| ClassesRecord {
            one_vs_rest: classes.multiclass == Multiclass::OneVsRest,
            present: classes.present.clone(),
            support_counts: classes.support_counts.clone(),
        }),
        training_rows: parts.training_rows as u32,
        support: parts.support.as_slice().into(),
        basis: parts.basis.as_ref().map(|(kernel, vectors)| BasisRecord::new(kernel, vectors)),
        machines: parts.machines.iter().map(MachineRecord::new).collect(),
    };
    postcard::to_extend(&body, bytes).expect("the records have known lengths")
}

/// Lists grow as their items are read, so a false length costs no memory.
pub(super) fn decode(bytes: &[u8]) -> Result<Saved> {
    let (body, rest): (Body, _) = postcard::take_from_bytes(bytes)
        .map_err(|cause| invalid!("its records cannot be read ({cause})"))?;
    ensure!(rest.is_empty(), "{} bytes follow its last record", rest.len());
    let classes = body.classes.map(|ClassesRecord { one_vs_rest, present, support_counts }| {
        let multiclass = if one_vs_rest { Multiclass::OneVsRest } else { Multiclass::OneVsOne };
        Classes { multiclass, present, support_counts }
    });
    let (names, class_count) = (body.class_names.len(), classes.as_ref().map_or(0, Classes::len));
    ensure!(names == 0 || names == class_count, "it has {names} names for {class_count} classes");
    let model = checked(Parts {
        formulation: body.formulation.into(),
        classes,
        training_rows: body.training_rows as usize,
        basis: body.basis.map(|basis| basis.restore(body.support.len())).transpose()?,
        support: body.support.into_owned(),
        machines: body.machines.into_iter().map(MachineRecord::restore).collect(),
    })?;
    let (class_names, description) = (body.class_names.into_owned(), body.description.into());
    Ok(Saved { model, class_names, description })
}

impl<'a> BasisRecord<'a> {
    fn new(&Kernel { family, gamma }: &Kernel, vectors: &'a Matrix) -> Self {
        let kernel = match family {
            Family::Linear { constant } => KernelRecord::Linear { constant },
            Family::Polynomial { degree, coef0 } => KernelRecord::Polynomial { degree, coef0 },
            Family::Rbf => KernelRecord::Rbf,
            Family::Sigmoid { coef0 } => KernelRecord::Sigmoid { coef0 },
            Family::Laplace { metric: Metric::Euclidean } => KernelRecord::Laplace,
            Family::Laplace { metric: Metric::Manhattan } => KernelRecord::LaplaceManhattan,
            Family::Bessel { order, degree } => KernelRecord::Bessel { order, degree },
            Family::Anova { degree } => KernelRecord::Anova { degree },
            Family::Spline => KernelRecord::Spline,
        };
        let values = match vectors.values() {
            Values::F64(values) => Cow::Borrowed(&values[..]),
            Values::F32(values) => values.iter().copied().map(f64::from).collect(),
        };
        let sparsity = vectors.sparsity().map(|(columns, starts)| (columns.into(), starts.into()));
        Self { kernel, gamma, features: vectors.columns() as u32, values, sparsity }
    }

    fn restore(self, rows: usize) -> Result<(Kernel, Matrix<'static>)> {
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
        Ok((Kernel { family, gamma: self.gamma }, vectors))
    }
}

impl<'a> MachineRecord<'a> {
    fn new(machine: &'a DecisionFunction) -> Self {
        let Certificate { violation, objective, duality_gap, iterations, status } =
            machine.certificate;
        Self {
            terms: machine.terms.as_slice().into(),
            intercept: machine.intercept,
            sigmoid: machine.sigmoid.map(|sigmoid| (sigmoid.slope, sigmoid.offset)),
            violation,
            objective,
            duality_gap,
            iterations,
            status: status.into(),
        }
    }

    fn restore(self) -> DecisionFunction {
        let Self { violation, objective, duality_gap, iterations, .. } = self;
        DecisionFunction {
            terms: self.terms.into_owned(),
            intercept: self.intercept,
            sigmoid: self.sigmoid.map(|(slope, offset)| Sigmoid { slope, offset }),
            certificate: Certificate {
                violation,
                objective,
                duality_gap,
                iterations,
                status: self.status.into(),
            },
        }
    }
}
