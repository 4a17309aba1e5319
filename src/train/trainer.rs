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
use crate::matrix::{Budget, Terms, Usage};
use crate::memory;
use crate::solver::smo::{Settings, Smo, Workspace};

/// What a problem, its QP and its start take, in bytes for each sample.
const BYTES_PER_SAMPLE: usize = 160;

pub(crate) struct Trainer<'a> {
    workspace: Box<dyn Workspace + 'a>,
    /// Present if the kernel is linear and the features are in this process.
    linear: Option<LinearKernel<'a>>,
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
        let segments = match &set.classes {
            Some(classes) if classes.is_paired() => set.class_starts.clone(),
            _ => vec![0, set.rows.len() as u32],
        };
        let linear_origin = linear_origin(formulation);
        let usage = Usage { segments, budget, linear_origin };
        let workspace = control
            .recorder
            .time("kernel matrix", || backend.workspace(kernel.clone(), &set.rows, &usage))?;
        let linear =
            kernel.filter(|kernel| kernel.linear_constant().is_some()).zip(backend.features());
        let linear = linear.map(|(kernel, features)| {
            LinearKernel::new(kernel, features, &set.rows, linear_origin)
        });
        memory::require(BYTES_PER_SAMPLE * set.rows.len())?;
        Ok(Self { workspace, linear, control })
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
        match &self.linear {
            Some(linear) => linear.solve(problem, &self.smo(settings)),
            None => problem.solve(&self.smo(settings)),
        }
    }

    /// The decision values at ascending samples of a function with these `terms`, in the precision
    /// that it was solved in.
    pub(super) fn decisions(
        &self,
        fitted: &Fitted,
        terms: &Terms,
        samples: &[u32],
    ) -> Result<Vec<f64>> {
        let sums = match (&self.linear, &fitted.weights) {
            _ if terms.is_empty() || samples.is_empty() => vec![0.0; samples.len()],
            (Some(linear), Some(weights)) => linear.products(weights, samples),
            _ => self.workspace.matrix().sums(fitted.precision, terms, samples)?.values,
        };
        Ok(sums.into_iter().map(|sum| sum + fitted.intercept).collect())
    }
}

/// The point from which a linear kernel may be measured. Only where the coefficients sum to zero
/// does the intercept make up for a change of origin.
pub(crate) fn linear_origin(formulation: Formulation) -> Origin {
    match formulation {
        Formulation::OneClass { .. } => Origin::Zero,
        _ => Origin::Central,
    }
}
