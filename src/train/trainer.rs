//! One kernel matrix, and the solving of any problem on it. Fits, folds and searches all use this.

use std::sync::Arc;

use super::linear_kernel::LinearKernel;
use super::set::TrainingSet;
use crate::backend::Backend;
use crate::control::Control;
use crate::data::Origin;
use crate::error::Result;
use crate::formulation::{Fitted, Formulation, Problem};
use crate::kernel::Kernel;
use crate::matrix::{Budget, Precision, Terms, Usage};
use crate::memory;
use crate::solver::smo::{Settings, Smo, Workspace};

/// What a problem, its QP and its start take, in bytes for each sample.
const BYTES_PER_SAMPLE: usize = 160;

pub(crate) struct Trainer<'a> {
    workspace: Box<dyn Workspace + 'a>,
    /// Present if the kernel is linear and the features are in this process.
    linear: Option<LinearKernel<'a>>,
    /// Whether it fits an SVDD whose decision values have a term in K(x, x).
    has_own_term: bool,
    pub(crate) control: &'a Control<'a>,
}

impl<'a> Trainer<'a> {
    pub(crate) fn new(
        backend: &'a dyn Backend,
        set: &'a TrainingSet,
        kernel: Option<Kernel>,
        formulation: Formulation,
        budget: Arc<Budget>,
        control: &'a Control<'a>,
    ) -> Result<Self> {
        kernel.as_ref().map_or(Ok(()), Kernel::check)?;
        let has_own_term = formulation.has_own_term(kernel.as_ref());
        let segments = match &set.classes {
            Some(classes) if classes.is_paired() => set.class_starts.clone(),
            _ => vec![0, set.rows.len() as u32],
        };
        let linear_origin = linear_origin(formulation);
        let usage = Usage { segments, budget, linear_origin, is_reused: false };
        let workspace = control
            .recorder
            .time("kernel matrix", || backend.workspace(kernel.clone(), &set.rows, &usage))?;
        let linear =
            kernel.filter(|kernel| kernel.linear_constant().is_some()).zip(backend.features());
        let linear = linear.map(|(kernel, features)| {
            LinearKernel::new(kernel, features, &set.rows, linear_origin)
        });
        memory::require(BYTES_PER_SAMPLE * set.rows.len())?;
        Ok(Self { workspace, linear, has_own_term, control })
    }

    /// Frees the kernel matrix, before the model takes its own memory.
    pub(super) fn into_linear(self) -> Option<LinearKernel<'a>> {
        self.linear
    }

    pub(crate) fn smo(&self, settings: Settings) -> Smo<'_> {
        Smo { workspace: &*self.workspace, settings, control: self.control }
    }

    /// `None` if the machine needs a margin and has none.
    pub(crate) fn try_solve(
        &self,
        problem: &Problem,
        settings: Settings,
    ) -> Result<Option<Fitted>> {
        memory::require(BYTES_PER_SAMPLE * problem.samples.len())?;
        let smo = self.smo(settings);
        match (&self.linear, problem.formulation) {
            (Some(linear), _) => linear.solve(problem, &smo),
            (None, Formulation::Svdd { nu }) if !self.has_own_term => {
                problem.svdd_on_unit_sphere(nu, &smo).map(Some)
            }
            (None, _) => problem.solve(&smo),
        }
    }

    /// The decision values at ascending samples of a function with these `terms`, in the precision
    /// that it was solved in, or in `f64` if nothing bounds the errors of that one.
    pub(super) fn decisions(
        &self,
        fitted: &Fitted,
        terms: &Terms,
        samples: &[u32],
    ) -> Result<Vec<f64>> {
        let matrix = self.workspace.matrix();
        let is_bounded = matrix.rounding().unbounded_single.is_none();
        let precision = if is_bounded { fitted.precision } else { Precision::Double };
        let mut sums = match (&self.linear, &fitted.weights) {
            _ if terms.is_empty() || samples.is_empty() => vec![0.0; samples.len()],
            (Some(linear), Some(weights)) => linear.products(weights, samples),
            _ => matrix.sums(precision, terms, samples)?.values,
        };
        if self.has_own_term {
            let (total, own) =
                (terms.iter().map(|term| term.1).sum::<f64>(), matrix.diagonal(samples)?);
            sums.iter_mut().zip(own.values).for_each(|(sum, own)| *sum -= total / 2.0 * own);
        }
        Ok(sums.into_iter().map(|sum| sum + fitted.intercept).collect())
    }
}

/// The point from which a linear kernel may be measured. Only where the coefficients sum to zero
/// does the intercept make up for a change of origin.
pub(crate) fn linear_origin(formulation: Formulation) -> Origin {
    if formulation.detects_outliers() { Origin::Zero } else { Origin::Central }
}
