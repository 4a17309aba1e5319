//! Many fits at once, for cross-validation, searches, permutation tests and searchlights.
//!
//! A *trial* is one machine, trained on one fold and applied to the rows that the fold holds out.
//! Each gives the answer of a plain fit on the fold's rows, to within the tolerance. Trials share
//! their kernel values, and along a path each starts from the one before it. None starts from
//! another fold, which has seen its held-out rows; [`leave_one_out`] says why it is an exception.

mod fold;
mod kernel;
mod leave_one_out;
mod linear;
mod shared;

pub use fold::Fold;

use crate::backend::Samples;
use crate::control::Control;
use crate::data::Matrix;
use crate::error::{Error, Result, ensure, invalid};
use crate::formulation::Formulation;
use crate::model::Output;
use crate::parallel;
use crate::solver::Certificate;
use crate::train::{LinearTask, Options, Task};

/// The fit that a batch repeats, as it would be on all rows.
#[derive(Clone, Copy)]
#[allow(missing_docs, reason = "the fields are the arguments of each task's `fit`")]
pub enum Learner<'a> {
    /// A kernel machine.
    Kernel { task: Task<'a>, options: Options },
    /// A linear machine.
    Linear { task: LinearTask<'a>, tol: f64, max_iter: Option<u64> },
}

/// A trial for each combination of a set of columns, a γ, a machine and a fold.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    /// The samples, their targets and weights, and the settings that all trials share.
    pub learner: Learner<'a>,
    /// The columns that each trial may use. If there are no sets, it uses all.
    pub column_sets: &'a [&'a [u32]],
    /// Values for the kernel's γ. If there are none, it follows the task's rule on each fold.
    pub gammas: &'a [f64],
    /// The machines, as paths of similar ones: by rising C, say. A linear task takes its C and ε
    /// from them. If there are no paths, the task's own machine is the only one.
    pub paths: &'a [Vec<Formulation>],
    /// The splits.
    pub folds: &'a [Fold<'a>],
    /// Whether each fold gives its classes equal total weight, in place of the task's class weights.
    pub balanced: bool,
    /// Whether folds bend as those of LIBSVM's `svm-train` do: a fold of one class predicts it, and
    /// a ν that is too large for a fold's classes is lowered. Otherwise such trials fail.
    pub lenient: bool,
    /// What to compute for the held-out rows.
    pub outputs: &'a [Output],
}

/// What one machine, trained on one fold, gives for the held-out rows.
#[derive(Clone, Debug, Default)]
pub struct Trial {
    /// The values of each output, row after row.
    pub outputs: Vec<Vec<f64>>,
    /// How near to its optimum the machine was. It is an estimate, since nothing is proven.
    pub certificate: Certificate,
    /// Whether some class had no weight in training. It keeps its place in the outputs.
    pub lacks_class: bool,
    /// Why the fold could not be fitted, if it could not. Then there are no outputs.
    pub failure: Option<String>,
}

impl Trial {
    /// Turns a refusal of the fold into a failed trial, so that the other trials go on.
    fn or_failure(attempt: Result<Self>) -> Result<Self> {
        match attempt {
            Err(Error::Invalid(cause)) => Ok(Self { failure: Some(cause), ..Self::default() }),
            other => other,
        }
    }
}

impl Batch<'_> {
    /// The trials by set of columns, then by γ, then in the order of the paths, then by fold.
    pub fn run(&self, control: &Control) -> Result<Vec<Trial>> {
        let own = [vec![self.learner.formulation()]];
        let batch = Batch { paths: if self.paths.is_empty() { &own } else { self.paths }, ..*self };
        batch.check()?;
        let settings = self.column_sets.len().max(1) * self.gammas.len().max(1);
        let trials = settings * batch.machines().count() * self.folds.len();
        control.begin_batch(trials);
        parallel::run(control, self.learner.operations() * trials as f64, || {
            if self.column_sets.is_empty() {
                return batch.on_all_columns(control);
            }
            let matrix = self.learner.features()?;
            matrix.check_finite()?;
            let by_set = parallel::map(self.column_sets, |columns| {
                let part = matrix.gather_columns(columns)?;
                Batch { learner: self.learner.with_features(&part), ..batch }
                    .on_all_columns(control)
            })?;
            Ok(by_set.into_iter().flatten().collect())
        })
    }

    fn on_all_columns(&self, control: &Control) -> Result<Vec<Trial>> {
        match self.learner {
            Learner::Kernel { task, options } => kernel::run(self, task, options, control),
            Learner::Linear { task, tol, max_iter } => {
                linear::LinearFolds { batch: self, task, tol, max_iter, control }.run()
            }
        }
    }

    fn machines(&self) -> impl Iterator<Item = Formulation> {
        self.paths.iter().flatten().copied()
    }

    fn check(&self) -> Result<()> {
        let rows = match self.learner {
            Learner::Kernel { task, options } => {
                options.check()?;
                ensure!(
                    !matches!(task.samples, Samples::Spread(..)),
                    "a batch needs its samples in this process"
                );
                self.machines().try_for_each(|formulation| Task { formulation, ..task }.check())?;
                task.samples.len()
            }
            Learner::Linear { task, tol, .. } => {
                ensure!(self.gammas.is_empty(), "a linear machine has no gamma");
                self.machines()
                    .try_for_each(|machine| linear::with_machine(task, machine)?.check(tol))?;
                task.samples.rows()
            }
        };
        self.folds.iter().try_for_each(|fold| fold.check(rows))
    }
}

impl<'a> Learner<'a> {
    pub(crate) fn formulation(&self) -> Formulation {
        match self {
            Self::Kernel { task, .. } => task.formulation,
            Self::Linear { task, .. } => task.formulation(),
        }
    }

    /// A rough count of the arithmetic in one fit that threads could share.
    fn operations(&self) -> f64 {
        match self {
            Self::Kernel { task, .. } => task.operations(),
            Self::Linear { task, .. } => task.operations(),
        }
    }

    fn features(&self) -> Result<&'a Matrix<'a>> {
        match *self {
            Self::Kernel { task: Task { samples: Samples::Features(matrix, ..), .. }, .. } => {
                Ok(matrix)
            }
            Self::Linear { task, .. } => Ok(task.samples),
            _ => Err(invalid!("sets of columns need features, and not the caller's kernel values")),
        }
    }

    /// The same learner on other [`Self::features`].
    fn with_features(mut self, features: &'a Matrix<'a>) -> Self {
        match &mut self {
            Self::Kernel { task: Task { samples: Samples::Features(matrix, ..), .. }, .. }
            | Self::Linear { task: LinearTask { samples: matrix, .. }, .. } => *matrix = features,
            _ => unreachable!("it has features"),
        }
        self
    }
}

/// From each fold's trials in the order of the machines, all trials by machine and then by fold.
fn by_machine(by_fold: Vec<Vec<Trial>>) -> Vec<Trial> {
    let machines = by_fold.first().map_or(0, Vec::len);
    let mut folds = Vec::from_iter(by_fold.into_iter().map(Vec::into_iter));
    let mut trials = Vec::with_capacity(machines * folds.len());
    (0..machines).for_each(|_| trials.extend(folds.iter_mut().filter_map(Iterator::next)));
    trials
}
