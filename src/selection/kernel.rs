//! The trials of a kernel machine.
//!
//! Each fold builds the training set that a plain fit would, and solves its problems on a kernel
//! matrix of all rows. Folds that have the same kernel share that matrix. Under `Gamma::Scale` each
//! has its own γ, and then they share the dot products.

use std::sync::Arc;

use super::fold::{Rows, Training};
use super::shared::SharedProducts;
use super::{Batch, Fold, Trial, by_machine, leave_one_out};
use crate::backend::Backend;
use crate::calibration::Sigmoid;
use crate::control::Control;
use crate::error::Result;
use crate::formulation::{Fitted, Formulation, Problem};
use crate::kernel::Kernel;
use crate::matrix::{Budget, Products};
use crate::model::{Model, Output};
use crate::parallel;
use crate::solver::smo::Settings;
use crate::train::{Calibrator, Options, SharedRows, Task, Trainer, TrainingSet, linear_origin};

/// The trials by γ, then by machine, then by fold.
pub(super) fn run(
    batch: &Batch,
    task: Task,
    options: Options,
    control: &Control,
) -> Result<Vec<Trial>> {
    let backend = task.samples.open(control)?;
    let is_permuted = batch.folds.iter().any(|fold| fold.permutation.is_some());
    let shared = SharedRows::new(task.samples.len(), task.labels().filter(|_| !is_permuted));
    let rows = Rows {
        count: task.samples.len(),
        targets: task.targets,
        weights: task.weights,
        balanced: batch.balanced,
    };
    let weights = Vec::from_iter(shared.set.rows.iter().map(|&row| rows.weight(row as usize)));
    let kernel = backend.kernel(&shared.set.rows, &weights)?;
    let gamma_follows_fold = batch.gammas.is_empty() && task.samples.gamma_follows_rows();
    let products = match kernel.as_ref().zip(backend.features()) {
        Some((kernel, features)) => {
            let samples = features.matrix.subset(&shared.set.rows);
            // A linear kernel's sums go through its weights, which beats reading values.
            let is_reused = !gamma_follows_fold && kernel.linear_constant().is_none();
            let uses = if is_reused { batch.folds.len() } else { 1 };
            Products::if_worth_sharing(
                kernel,
                samples,
                linear_origin(task.formulation),
                uses,
                control,
            )?
        }
        None => None,
    };
    let folds = KernelFolds {
        batch,
        task,
        rows,
        backend: &SharedProducts { backend: &*backend, products, control },
        shared: &shared,
        budget: Budget::new(options.cache_bytes),
        settings: Settings { certify: false, ..options.settings() },
        control,
    };
    let with_gamma = |&gamma| task.samples.kernel_at(gamma);
    let mut kernels = Vec::from_iter(batch.gammas.iter().map(with_gamma));
    if kernels.is_empty() {
        kernels.push(kernel);
    }
    let by_gamma = parallel::map(kernels, |kernel| {
        let trainer = if gamma_follows_fold { None } else { Some(folds.trainer(kernel.clone())?) };
        let source = KernelSource { kernel: kernel.as_ref(), trainer: trainer.as_ref() };
        if leave_one_out::applies(&folds, source.kernel) {
            return leave_one_out::run(&folds, source);
        }
        parallel::map(batch.folds, |fold| folds.try_fold(fold, source)).map(by_machine)
    })?;
    Ok(by_gamma.into_iter().flatten().collect())
}

/// What all trials on one set of columns share.
pub(super) struct KernelFolds<'a> {
    pub(super) batch: &'a Batch<'a>,
    pub(super) task: Task<'a>,
    pub(super) rows: Rows<'a>,
    pub(super) backend: &'a dyn Backend,
    pub(super) shared: &'a SharedRows,
    budget: Arc<Budget>,
    pub(super) settings: Settings,
    pub(super) control: &'a Control<'a>,
}

/// Where the folds get their kernel values from.
#[derive(Clone, Copy)]
pub(super) struct KernelSource<'a> {
    /// The kernel of a fit on all rows.
    pub(super) kernel: Option<&'a Kernel>,
    /// Its matrix, if every fold has this same kernel.
    pub(super) trainer: Option<&'a Trainer<'a>>,
}

impl<'a> KernelFolds<'a> {
    pub(super) fn trainer(&self, kernel: Option<Kernel>) -> Result<Trainer<'a>> {
        let (set, budget) = (&self.shared.set, self.budget.clone());
        Trainer::new(self.backend, set, kernel, self.task.formulation, budget, self.control)
    }

    /// Does `work` with the kernel matrix that a fit on this `set` would have.
    pub(super) fn with_trainer<T>(
        &self,
        source: KernelSource,
        set: &TrainingSet,
        work: impl FnOnce(&Trainer) -> Result<T>,
    ) -> Result<T> {
        match source.trainer {
            Some(trainer) => work(trainer),
            None => work(&self.trainer(self.backend.kernel(&set.rows, &set.weights)?)?),
        }
    }

    /// The plain fit of one machine on a fold.
    pub(super) fn task_of<'t>(&'t self, training: &'t Training, machine: Formulation) -> Task<'t> {
        let mut formulation = machine;
        if let Formulation::NuSvc { nu } = &mut formulation
            && self.batch.lenient
        {
            let totals = || training.present_classes().map(|(_, total)| total);
            let extremes = [totals().fold(f64::MAX, f64::min), totals().fold(0.0, f64::max)];
            *nu = nu.min(Problem::largest_nu(extremes));
        }
        let weights = Some(&training.weights[..]);
        Task { formulation, targets: training.targets(), weights, start: None, ..self.task }
    }

    /// A fold's trials, in the order of the machines.
    fn try_fold(&self, fold: &Fold, source: KernelSource) -> Result<Vec<Trial>> {
        let (training, count) = (self.rows.training(fold), self.batch.machines().count());
        if let Some(trial) = self.lone_class(&training, fold) {
            self.control.finish_in_batch(count);
            return Ok(vec![trial; count]);
        }
        let by_path = parallel::map(self.batch.paths, |path| {
            let mut trials = Vec::with_capacity(path.len());
            let outcome = self.follow(path, fold, &training, source, &mut trials);
            // A failure ends the path. The caller may try its later machines in plain fits.
            trials.resize(path.len(), Trial::or_failure(outcome.map(|()| Trial::default()))?);
            Ok(trials)
        })?;
        Ok(by_path.into_iter().flatten().collect())
    }

    /// What a lenient fold gives if it has only one class.
    pub(super) fn lone_class(&self, training: &Training, fold: &Fold) -> Option<Trial> {
        let mut present = training.present_classes();
        let (class, _) =
            present.next().filter(|_| self.batch.lenient && present.next().is_none())?;
        let of_row = |output: &Output| match output {
            Output::Labels | Output::HighestScore => Some(vec![class as f64]),
            Output::Probabilities => {
                Some((0..training.class_weights.len()).map(|k| f64::from(k == class)).collect())
            }
            _ => None,
        };
        let of_output = |output| Some(of_row(output)?.repeat(fold.held_out.len()));
        let outputs = self.batch.outputs.iter().map(of_output).collect::<Option<_>>()?;
        Some(Trial { outputs, lacks_class: true, ..Trial::default() })
    }

    /// Adds a trial for each machine of the `path`, where each starts from the one before it.
    fn follow(
        &self,
        path: &[Formulation],
        fold: &Fold,
        training: &Training,
        source: KernelSource,
        trials: &mut Vec<Trial>,
    ) -> Result<()> {
        let Some(&first) = path.first() else { return Ok(()) };
        let set = TrainingSet::new(&self.task_of(training, first), self.backend, self.control)?;
        let held_out = Vec::from_iter(fold.held_out.iter().map(|&row| self.shared.sample_of(row)));
        self.with_trainer(source, &set, |trainer| {
            let solver = self.shared.solver(trainer, &set);
            let mut earlier: Option<(Vec<Formulation>, Vec<Fitted>)> = None;
            for &machine in path {
                let task = self.task_of(training, machine);
                set.check_classes(task.formulation)?;
                let start = |problem: &mut Problem, index: usize| {
                    if let Some((before, fitted)) = &earlier {
                        problem.start_from(before[index], |k| fitted[index].coefficient(k));
                    }
                };
                let (formulations, fitted) = task.solve_all(&set, &solver, self.settings, start)?;
                let calibrates = self.batch.outputs.contains(&Output::Probabilities);
                let sigmoids = match calibrates.then(|| Calibrator::new(&task, self.backend, &set))
                {
                    Some(Some(own)) => {
                        own.sigmoids(&solver, &formulations, &fitted, self.settings)?
                    }
                    _ => Vec::new(),
                };
                let table = parallel::map(&fitted, |own| solver.shared_decisions(own, &held_out))?;
                trials.push(Trial {
                    outputs: self.outputs(&set, table.concat(), &sigmoids)?,
                    certificate: fitted.iter().map(|own| own.certificate).sum(),
                    lacks_class: training.lacks_class(),
                    failure: None,
                });
                self.control.finish_in_batch(1);
                earlier = Some((formulations, fitted));
            }
            Ok(())
        })
    }

    /// The batch's outputs, from a `table` with each function's decision values in a row.
    pub(super) fn outputs(
        &self,
        set: &TrainingSet,
        mut table: Vec<f64>,
        sigmoids: &[Sigmoid],
    ) -> Result<Vec<Vec<f64>>> {
        let functions = set.splits().len();
        let reader = Model::reader(self.task.formulation, set.classes.clone(), functions, sigmoids);
        let read = |&output: &Output| reader.read_decisions(&mut table, output, self.control);
        self.batch.outputs.iter().map(read).collect()
    }
}
