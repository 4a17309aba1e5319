//! Sums, products and positive multiples of simple kernels, each on its own columns.

use serde::{Deserialize, Serialize};

use super::{Family, Gamma, Kernel, MomentsOf};
use crate::error::{Result, ensure};

/// A simple kernel within a [`Composite`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// Any family but a composite.
    pub family: Family,
    /// Its own γ. Without one, it takes that of the whole kernel. If that is a rule, such as
    /// [`Gamma::Scale`], the rule is applied to this part's family and columns.
    pub gamma: Option<f64>,
    /// The columns that it reads, in ascending order; `None` for all.
    pub columns: Option<Vec<u32>>,
}

/// One symbol of a formula in postfix order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Symbol {
    /// Puts a part's value on the stack.
    Part(Part),
    /// Replaces the top two values by their sum.
    Add,
    /// Replaces the top two values by their product.
    Multiply,
    /// Multiplies the top value by a positive number.
    Scale(f64),
}

/// A formula over simple kernels. It is a flat list, so that no file can nest it too deeply to read.
///
/// ```
/// use svmrs::{Composite, Family, Part, Symbol};
///
/// // 0.5 RBF on the first two columns, plus a linear kernel on all.
/// let rbf = Part { family: Family::Rbf, gamma: None, columns: Some(vec![0, 1]) };
/// let linear = Part { family: Family::Linear { constant: 0.0 }, gamma: None, columns: None };
/// let formula = vec![Symbol::Part(rbf), Symbol::Scale(0.5), Symbol::Part(linear), Symbol::Add];
/// let family = Family::Composite(Composite::new(formula)?);
/// # Ok::<(), svmrs::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Composite {
    formula: Vec<Symbol>,
}

impl Composite {
    /// The formula must leave one value on the stack.
    pub fn new(formula: Vec<Symbol>) -> Result<Self> {
        let mut depth = 0;
        for symbol in &formula {
            let operands = match symbol {
                Symbol::Part(part) => part.check().map(|()| 0)?,
                Symbol::Add | Symbol::Multiply => 2,
                &Symbol::Scale(weight) => {
                    ensure!(
                        weight.is_finite() && weight > 0.0,
                        "a kernel's weight must be finite and > 0, got {weight}"
                    );
                    1
                }
            };
            ensure!(depth >= operands, "an operator of a composite kernel lacks an operand");
            depth = depth - operands + 1;
        }
        ensure!(depth == 1, "the formula of a composite kernel leaves {depth} values, not one");
        Ok(Self { formula })
    }

    /// The formula.
    pub fn formula(&self) -> &[Symbol] {
        &self.formula
    }

    pub(super) fn parts(&self) -> impl Iterator<Item = &Part> {
        self.formula
            .iter()
            .filter_map(|symbol| if let Symbol::Part(part) = symbol { Some(part) } else { None })
    }

    /// Refuses data that lacks a column that some part reads.
    pub(super) fn check_width(&self, features: usize) -> Result<()> {
        for &last in self.parts().filter_map(|part| part.columns.as_ref()?.last()) {
            ensure!(
                (last as usize) < features,
                "the kernel reads column {last}, but X has {features} features"
            );
        }
        Ok(())
    }

    /// Applies a rule for γ to each part that needs one. The whole kernel's γ is the first one's.
    pub(super) fn with_rule(
        &self,
        rule: Gamma,
        features: usize,
        moments: MomentsOf,
    ) -> Result<Kernel> {
        self.check_width(features)?;
        let (mut settled, mut first) = (self.clone(), None);
        for symbol in &mut settled.formula {
            if let Symbol::Part(Part { family, gamma: gamma @ None, columns }) = symbol
                && family.has_gamma()
            {
                let (columns, features) =
                    (columns.as_deref(), columns.as_ref().map_or(features, Vec::len));
                *gamma = Some(family.with_gamma(rule, features, &|_| moments(columns))?.gamma);
                first = first.or(*gamma);
            }
        }
        Ok(Kernel { family: Family::Composite(settled), gamma: first.unwrap_or(1.0) })
    }
}

impl Part {
    /// Its kernel, given the γ of the whole.
    pub fn kernel(&self, gamma: f64) -> Kernel {
        Kernel { family: self.family.clone(), gamma: self.gamma.unwrap_or(gamma) }
    }

    fn check(&self) -> Result<()> {
        ensure!(
            !matches!(self.family, Family::Composite(_)),
            "a part of a composite kernel must be a simple kernel"
        );
        ensure!(
            self.columns.as_ref().is_none_or(|own| !own.is_empty() && own.is_sorted_by(u32::lt)),
            "a kernel's columns must be one or more, in ascending order and with no repeats"
        );
        Ok(())
    }
}

/// What a formula can be evaluated on: tiles of values, and bounds on their errors.
pub(super) trait Operand {
    fn add(self, other: Self) -> Self;
    fn multiply(self, other: Self) -> Self;
    fn scale(self, weight: f64) -> Self;
}

impl Composite {
    /// The formula's value, given that of each part in order.
    pub(super) fn evaluate<V: Operand>(&self, mut parts: impl Iterator<Item = V>) -> V {
        let mut stack = Vec::<V>::new();
        for symbol in &self.formula {
            let mut pop = || stack.pop().expect("the formula was checked");
            let value = match *symbol {
                Symbol::Part(_) => parts.next().expect("each part has a value"),
                Symbol::Add => pop().add(pop()),
                Symbol::Multiply => pop().multiply(pop()),
                Symbol::Scale(weight) => pop().scale(weight),
            };
            stack.push(value);
        }
        stack.pop().expect("the formula was checked")
    }
}
