//! The body of a version 2 file: these records in the postcard encoding.
//!
//! The records repeat the model's own types, so that those are free to change. Postcard writes an
//! enum's variant as its number, so a variant that is added at the end leaves older files readable.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::Saved;
use super::version1::{FormulationRecord, mirror};
use crate::calibration::Sigmoid;
use crate::data::{Matrix, Order, Values};
use crate::error::{Result, ensure, invalid};
use crate::kernel::{Composite, Family, FamilyDescription, Kernel, Part, Symbol};
use crate::model::{
    Basis, Classes, DecisionFunction, Expansion, Model, Multiclass, Norm, Step, Support,
};
use crate::solver::{Certificate, Status};

#[derive(Serialize, Deserialize)]
struct Body<'a> {
    description: &'a str,
    class_names: Cow<'a, [String]>,
    formulation: FormulationRecord,
    targets: TargetsRecord,
    #[serde(borrow)]
    basis: BasisRecord<'a>,
    /// The training row of each vector, and the number of training rows.
    support: Option<(Cow<'a, [u32]>, u32)>,
    functions: Vec<FunctionRecord<'a>>,
    steps: Vec<StepRecord<'a>>,
}

#[derive(Serialize, Deserialize)]
enum StepRecord<'a> {
    Shift(Cow<'a, [f64]>),
    Scale(Cow<'a, [f64]>),
    Clip { low: f64, high: f64 },
    Normalize(NormRecord),
    Impute { missing: f64, fills: Cow<'a, [f64]>, flagged: Cow<'a, [u32]> },
    Select { columns: Cow<'a, [u32]>, width: u32 },
    Project { components: Cow<'a, [f64]>, width: u32 },
}

#[derive(Serialize, Deserialize)]
enum NormRecord {
    L1,
    L2,
    Max,
}

mirror!(Norm, NormRecord: L1, L2, Max);

/// What the functions predict.
#[derive(Serialize, Deserialize)]
enum TargetsRecord {
    /// Each function has a target of its own.
    Independent,
    Classes {
        one_vs_rest: bool,
        present: Vec<bool>,
        support_counts: Vec<u32>,
        tie_order: Vec<u32>,
    },
}

#[derive(Serialize, Deserialize)]
enum BasisRecord<'a> {
    Primal {
        weights: MatrixRecord<'a>,
        #[serde(borrow)]
        expansion: Option<ExpansionRecord<'a>>,
    },
    Expansion(ExpansionRecord<'a>),
    Precomputed,
}

#[derive(Serialize, Deserialize)]
struct ExpansionRecord<'a> {
    #[serde(borrow)]
    kernel: KernelRecord<'a>,
    vectors: MatrixRecord<'a>,
}

#[derive(Serialize, Deserialize)]
enum KernelRecord<'a> {
    /// A built-in kernel by name, so that a new one needs no new record.
    Named { name: &'a str, gamma: f64, degree: u32, coef0: f64, order: f64 },
    Composite {
        gamma: f64,
        #[serde(borrow)]
        formula: Vec<SymbolRecord<'a>>,
    },
}

#[derive(Serialize, Deserialize)]
enum SymbolRecord<'a> {
    Part {
        name: &'a str,
        gamma: Option<f64>,
        degree: u32,
        coef0: f64,
        order: f64,
        columns: Option<Vec<u32>>,
    },
    Add,
    Multiply,
    Scale(f64),
}

#[derive(Serialize, Deserialize)]
struct MatrixRecord<'a> {
    rows: u32,
    columns: u32,
    values: ValuesRecord<'a>,
    layout: LayoutRecord<'a>,
}

#[derive(Serialize, Deserialize)]
enum ValuesRecord<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
    U8(Cow<'a, [u8]>),
}

#[derive(Serialize, Deserialize)]
enum LayoutRecord<'a> {
    Rows,
    Columns,
    Sparse { columns: Cow<'a, [u32]>, starts: Cow<'a, [usize]> },
}

#[derive(Serialize, Deserialize)]
struct FunctionRecord<'a> {
    terms: Cow<'a, [(u32, f64)]>,
    intercept: f64,
    /// The slope and the offset.
    sigmoid: Option<(f64, f64)>,
    epsilon: Option<f64>,
    certificate: Option<CertificateRecord>,
}

#[derive(Serialize, Deserialize)]
struct CertificateRecord {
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
    RaisedNu,
}

mirror!(Status, StatusRecord: Converged, Stalled, IterationLimit, TimeLimit, RaisedNu);

/// Appends the body to `bytes`.
pub(super) fn encode(
    model: &Model,
    names: &[String],
    description: &str,
    bytes: Vec<u8>,
) -> Vec<u8> {
    let body = Body {
        description,
        class_names: names.into(),
        formulation: model.formulation().into(),
        targets: model.classes().cloned().map_or(TargetsRecord::Independent, |classes| {
            TargetsRecord::Classes {
                one_vs_rest: classes.multiclass == Multiclass::OneVsRest,
                present: classes.present,
                support_counts: classes.support_counts,
                tie_order: classes.tie_order,
            }
        }),
        basis: match model.basis() {
            Basis::Primal { weights, expansion } => BasisRecord::Primal {
                weights: MatrixRecord::new(weights),
                expansion: expansion.as_ref().map(ExpansionRecord::new),
            },
            Basis::Expansion(expansion) => BasisRecord::Expansion(ExpansionRecord::new(expansion)),
            Basis::Precomputed => BasisRecord::Precomputed,
        },
        support: model
            .support()
            .map(|support| (support.rows.as_slice().into(), support.training_rows as u32)),
        functions: model.functions().iter().map(FunctionRecord::new).collect(),
        steps: model.steps().iter().map(StepRecord::new).collect(),
    };
    postcard::to_extend(&body, bytes).expect("the records have known lengths")
}

/// Reads a whole body. Lists grow as their items are read, so a false length costs no memory.
pub(super) fn read_records<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T> {
    let (body, rest) = postcard::take_from_bytes(bytes)
        .map_err(|cause| invalid!("its records cannot be read ({cause})"))?;
    ensure!(rest.is_empty(), "{} bytes follow its last record", rest.len());
    Ok(body)
}

pub(super) fn decode(bytes: &[u8]) -> Result<Saved> {
    let body: Body = read_records(bytes)?;
    let classes = match body.targets {
        TargetsRecord::Independent => None,
        TargetsRecord::Classes { one_vs_rest, present, support_counts, tie_order } => {
            let multiclass = if one_vs_rest { Multiclass::OneVsRest } else { Multiclass::OneVsOne };
            Some(Classes { multiclass, present, support_counts, tie_order })
        }
    };
    let basis = match body.basis {
        BasisRecord::Primal { weights, expansion } => Basis::Primal {
            weights: weights.restore()?,
            expansion: expansion.map(ExpansionRecord::restore).transpose()?,
        },
        BasisRecord::Expansion(expansion) => Basis::Expansion(expansion.restore()?),
        BasisRecord::Precomputed => Basis::Precomputed,
    };
    let support = body
        .support
        .map(|(rows, count)| Support { rows: rows.into_owned(), training_rows: count as usize });
    let functions = body.functions.into_iter().map(FunctionRecord::restore).collect();
    let model = Model::new(body.formulation.into(), classes, functions, basis, support)?;
    Ok(Saved {
        model: model.after(body.steps.into_iter().map(StepRecord::restore).collect())?,
        class_names: body.class_names.into_owned(),
        description: body.description.into(),
    })
}

impl<'a> StepRecord<'a> {
    fn new(step: &'a Step) -> Self {
        match *step {
            Step::Shift(ref amounts) => Self::Shift(amounts.into()),
            Step::Scale(ref factors) => Self::Scale(factors.into()),
            Step::Clip { low, high } => Self::Clip { low, high },
            Step::Normalize(norm) => Self::Normalize(norm.into()),
            Step::Impute { missing, ref fills, ref flagged } => {
                Self::Impute { missing, fills: fills.into(), flagged: flagged.into() }
            }
            Step::Select { ref columns, width } => Self::Select { columns: columns.into(), width },
            Step::Project { ref components, width } => {
                Self::Project { components: components.into(), width }
            }
        }
    }

    fn restore(self) -> Step {
        match self {
            Self::Shift(amounts) => Step::Shift(amounts.into()),
            Self::Scale(factors) => Step::Scale(factors.into()),
            Self::Clip { low, high } => Step::Clip { low, high },
            Self::Normalize(norm) => Step::Normalize(norm.into()),
            Self::Impute { missing, fills, flagged } => {
                Step::Impute { missing, fills: fills.into(), flagged: flagged.into() }
            }
            Self::Select { columns, width } => Step::Select { columns: columns.into(), width },
            Self::Project { components, width } => {
                Step::Project { components: components.into(), width }
            }
        }
    }
}

impl<'a> ExpansionRecord<'a> {
    fn new(Expansion { kernel, vectors }: &'a Expansion) -> Self {
        Self { kernel: KernelRecord::new(kernel), vectors: MatrixRecord::new(vectors) }
    }

    fn restore(self) -> Result<Expansion> {
        Ok(Expansion { kernel: self.kernel.restore()?, vectors: self.vectors.restore()? })
    }
}

impl KernelRecord<'_> {
    fn new(&Kernel { ref family, gamma }: &Kernel) -> Self {
        if let Family::Composite(composite) = family {
            return Self::Composite {
                gamma,
                formula: composite.formula().iter().map(SymbolRecord::new).collect(),
            };
        }
        let FamilyDescription { name, degree, coef0, order } = family.description();
        Self::Named { name, gamma, degree, coef0, order }
    }

    fn restore(self) -> Result<Kernel> {
        Ok(match self {
            Self::Named { name, gamma, degree, coef0, order } => {
                let family = Family::named(FamilyDescription { name, degree, coef0, order })?;
                Kernel { family, gamma }
            }
            Self::Composite { gamma, formula } => {
                let formula =
                    formula.into_iter().map(SymbolRecord::restore).collect::<Result<_>>()?;
                Kernel { family: Family::Composite(Composite::new(formula)?), gamma }
            }
        })
    }
}

impl SymbolRecord<'_> {
    fn new(symbol: &Symbol) -> Self {
        match *symbol {
            Symbol::Part(Part { ref family, gamma, ref columns }) => {
                let FamilyDescription { name, degree, coef0, order } = family.description();
                Self::Part { name, gamma, degree, coef0, order, columns: columns.clone() }
            }
            Symbol::Add => Self::Add,
            Symbol::Multiply => Self::Multiply,
            Symbol::Scale(weight) => Self::Scale(weight),
        }
    }

    fn restore(self) -> Result<Symbol> {
        Ok(match self {
            Self::Part { name, gamma, degree, coef0, order, columns } => {
                let family = Family::named(FamilyDescription { name, degree, coef0, order })?;
                Symbol::Part(Part { family, gamma, columns })
            }
            Self::Add => Symbol::Add,
            Self::Multiply => Symbol::Multiply,
            Self::Scale(weight) => Symbol::Scale(weight),
        })
    }
}

impl<'a> MatrixRecord<'a> {
    fn new(matrix: &'a Matrix) -> Self {
        let values = match matrix.values() {
            Values::F32(values) => ValuesRecord::F32(values[..].into()),
            Values::F64(values) => ValuesRecord::F64(values[..].into()),
            Values::U8(values) => ValuesRecord::U8(values[..].into()),
        };
        let layout = match matrix.sparsity() {
            Some((columns, starts)) => {
                LayoutRecord::Sparse { columns: columns.into(), starts: starts.into() }
            }
            None if matrix.order() == Some(Order::Columns) => LayoutRecord::Columns,
            None => LayoutRecord::Rows,
        };
        Self { rows: matrix.rows() as u32, columns: matrix.columns() as u32, values, layout }
    }

    fn restore(self) -> Result<Matrix<'static>> {
        let values: Values = match self.values {
            ValuesRecord::F32(values) => values.into_owned().into(),
            ValuesRecord::F64(values) => values.into_owned().into(),
            ValuesRecord::U8(values) => values.into_owned().into(),
        };
        let shape = [self.rows as usize, self.columns as usize];
        match self.layout {
            LayoutRecord::Rows => Matrix::dense(values, shape, Order::Rows),
            LayoutRecord::Columns => Matrix::dense(values, shape, Order::Columns),
            LayoutRecord::Sparse { columns, starts } => {
                Matrix::sparse(values, columns.into_owned(), starts.into_owned(), shape)
            }
        }
    }
}

impl<'a> FunctionRecord<'a> {
    fn new(function: &'a DecisionFunction) -> Self {
        Self {
            terms: function.terms.as_slice().into(),
            intercept: function.intercept,
            sigmoid: function.sigmoid.map(|sigmoid| (sigmoid.slope, sigmoid.offset)),
            epsilon: function.epsilon,
            certificate: function.certificate.map(
                |Certificate { violation, objective, duality_gap, iterations, status }| {
                    CertificateRecord {
                        violation,
                        objective,
                        duality_gap,
                        iterations,
                        status: status.into(),
                    }
                },
            ),
        }
    }

    fn restore(self) -> DecisionFunction {
        DecisionFunction {
            terms: self.terms.into_owned(),
            intercept: self.intercept,
            sigmoid: self.sigmoid.map(|(slope, offset)| Sigmoid { slope, offset }),
            epsilon: self.epsilon,
            certificate: self.certificate.map(
                |CertificateRecord { violation, objective, duality_gap, iterations, status }| {
                    Certificate {
                        violation,
                        objective,
                        duality_gap,
                        iterations,
                        status: status.into(),
                    }
                },
            ),
        }
    }
}
