//! Kernels as Python describes them, and back.

use pyo3::prelude::*;

use crate::error::{Result, invalid};
use crate::{Composite, Family, FamilyDescription, Gamma, Kernel, Part, Symbol};

#[derive(Clone, FromPyObject, IntoPyObject)]
enum GammaSpec {
    Value(f64),
    Rule(String),
}

/// It comes from Python as a named tuple, and goes back as a dictionary of that tuple's fields.
#[derive(Clone, FromPyObject, IntoPyObject)]
pub(super) struct KernelSpec {
    name: String,
    gamma: GammaSpec,
    degree: u32,
    coef0: f64,
    order: f64,
    /// The columns that a part of a composite kernel reads.
    columns: Option<Vec<u32>>,
    /// The formula of a composite kernel.
    formula: Vec<SymbolSpec>,
}

#[derive(Clone, FromPyObject, IntoPyObject)]
pub(super) enum SymbolSpec {
    Weight(f64),
    Operator(String),
    Part(KernelSpec),
}

impl KernelSpec {
    pub(super) fn parse(&self) -> Result<(Family, Gamma)> {
        let Self { ref name, degree, coef0, order, .. } = *self;
        let gamma = match &self.gamma {
            GammaSpec::Value(value) => Gamma::Value(*value),
            GammaSpec::Rule(rule) if rule == "scale" => Gamma::Scale,
            GammaSpec::Rule(_) => Gamma::Auto,
        };
        let family = if self.formula.is_empty() {
            Family::named(FamilyDescription { name, degree, coef0, order })?
        } else {
            let formula = self.formula.iter().map(SymbolSpec::parse).collect::<Result<_>>()?;
            Family::Composite(Composite::new(formula)?)
        };
        Ok((family, gamma))
    }

    pub(super) fn of_simple(kernel: &Kernel) -> Self {
        let FamilyDescription { name, degree, coef0, order } = kernel.family.description();
        let gamma = GammaSpec::Value(kernel.gamma);
        Self { name: name.into(), gamma, degree, coef0, order, columns: None, formula: Vec::new() }
    }

    fn of_part(part: &Part, gamma: f64) -> Self {
        Self { columns: part.columns.clone(), ..Self::of_simple(&part.kernel(gamma)) }
    }
}

impl SymbolSpec {
    /// A part whose γ is a rule takes the γ of the whole kernel.
    fn parse(&self) -> Result<Symbol> {
        Ok(match self {
            Self::Weight(weight) => Symbol::Scale(*weight),
            Self::Operator(sign) if sign == "+" => Symbol::Add,
            Self::Operator(sign) if sign == "*" => Symbol::Multiply,
            Self::Operator(sign) => return Err(invalid!("kernels have no operator {sign:?}")),
            Self::Part(spec) => {
                let (family, gamma) = spec.parse()?;
                let gamma = if let Gamma::Value(gamma) = gamma { Some(gamma) } else { None };
                Symbol::Part(Part { family, gamma, columns: spec.columns.clone() })
            }
        })
    }

    /// The formula of a composite kernel, in which each part has its γ. A simple kernel has none.
    pub(super) fn of(kernel: &Kernel) -> Vec<Self> {
        let Family::Composite(composite) = &kernel.family else { return Vec::new() };
        let spec = |symbol: &Symbol| match symbol {
            Symbol::Scale(weight) => Self::Weight(*weight),
            Symbol::Add => Self::Operator("+".into()),
            Symbol::Multiply => Self::Operator("*".into()),
            Symbol::Part(part) => Self::Part(KernelSpec::of_part(part, kernel.gamma)),
        };
        composite.formula().iter().map(spec).collect()
    }
}
