//! A worker's side of a fit.

use foldhash::HashMap;

use super::protocol::{Command, Preparation, ShardCall, decode, encode};
use crate::control::Control;
use crate::data::{Matrix, Origin, RowSummaries};
use crate::error::{Result, invalid};
use crate::kernel::{Evaluator, Kernel};
use crate::matrix::{Costs, Precision, Sums, Terms, WeightedRow, fused_sums};
use crate::parallel;
use crate::solver::smo::{Gradient, State};

/// What a worker remembers between messages.
#[derive(Default)]
pub struct Worker {
    prepared: Option<Prepared>,
    problem: Option<(Gradient, State)>,
}

struct Prepared {
    evaluator: Evaluator,
    /// The rounding factor of each of the worker's own rows.
    factors: Vec<f64>,
    /// The features of the samples that terms may name.
    received: Matrix<'static>,
    /// Each such sample's row there, and its rounding factor.
    places: HashMap<u32, (u32, f64)>,
}

impl Worker {
    /// Answers a coordinator's message. `samples` are this worker's rows, the same at every call.
    /// `None` asks the coordinator for the state that a restarted worker has lost.
    pub fn handle(
        &mut self,
        samples: &Matrix,
        message: &[u8],
        control: &Control,
    ) -> Result<Option<Vec<u8>>> {
        let commands: Vec<Command> = decode(message)?;
        parallel::run(control, 1e3 * samples.rows() as f64, || {
            let mut reply = Vec::new();
            for command in commands {
                let Some(answer) = self.obey(samples, command, control)? else { return Ok(None) };
                reply = answer;
            }
            Ok(Some(reply))
        })
    }

    /// The answer, which is empty if the command has none; `None` if it needs a lost kernel.
    fn obey(
        &mut self,
        own: &Matrix,
        command: Command,
        control: &Control,
    ) -> Result<Option<Vec<u8>>> {
        Ok(Some(match (command, &mut self.prepared) {
            (Command::Survey { rows, weights, columns: Some(columns) }, _) => {
                encode(&RowSummaries::of_columns(own.subset(&rows), &columns, &weights, control)?)
            }
            (Command::Survey { rows, weights, columns: None }, _) => {
                let summaries = RowSummaries::new(own, control)?;
                encode(&summaries.mean_and_variance(&rows, &weights))
            }
            (Command::Prepare { kernel, rows }, slot) => {
                let (prepared, preparation) = Prepared::new(kernel, own, &rows, control)?;
                *slot = Some(prepared);
                encode(&preparation)
            }
            (Command::Fetch { rows }, _) => encode(&own.select(&rows)?),
            (_, None) => return Ok(None),
            (Command::Receive { samples, features }, Some(prepared)) => {
                prepared.receive(&samples, &features)?;
                Vec::new()
            }
            (Command::Sum { precision, terms, rows }, Some(prepared)) => {
                encode(&prepared.sums(own, control)(precision, &terms, &rows)?)
            }
            (Command::Open(start, state), Some(_)) => {
                self.problem = Some((Gradient::new(start)?, state));
                Vec::new()
            }
            (Command::Shard(call), Some(prepared)) => {
                let (gradient, state) = self.problem.as_mut().ok_or_else(|| {
                    invalid!("a worker was asked about a problem that it has not been given")
                })?;
                serve(call, gradient, state, &prepared.sums(own, control))?
            }
        }))
    }
}

impl Prepared {
    fn new(
        kernel: Kernel,
        own: &Matrix,
        rows: &[u32],
        control: &Control,
    ) -> Result<(Self, Preparation)> {
        kernel.check_domain(own)?;
        let (evaluator, rounding) =
            Evaluator::new(kernel, own.subset(rows), Origin::Zero, control)?;
        let mut factors = vec![0.0; own.rows()];
        rows.iter().zip(&rounding).for_each(|(&row, &factor)| factors[row as usize] = factor);
        let (costs, suits_single) =
            (Costs::uniform(evaluator.cost() as f64), evaluator.suits_single());
        let prepared =
            Self { evaluator, factors, received: own.select(&[])?, places: HashMap::default() };
        Ok((prepared, Preparation { rounding, costs, suits_single }))
    }

    /// The factors are this worker's own, since its origin is not that of the samples' owner.
    fn receive(&mut self, samples: &[u32], features: &Matrix) -> Result<()> {
        for (row, &sample) in (0..).zip(samples) {
            let place = self.received.rows() as u32 + row;
            self.places.insert(sample, (place, self.evaluator.rounding_factor(features, row)));
        }
        self.received.append(features)
    }

    /// Gives sums over received samples at the worker's `own` rows.
    fn sums(
        &self,
        own: &Matrix,
        control: &Control,
    ) -> impl Fn(Precision, &Terms, &[u32]) -> Result<Sums> {
        move |precision, terms, rows| {
            let terms = Vec::from_iter(terms.iter().map(|&(sample, coefficient)| {
                let (row, factor) = self.places[&sample];
                WeightedRow { row, coefficient, factor }
            }));
            let factor = |k: usize| self.factors[rows[k] as usize];
            fused_sums(
                &self.evaluator,
                precision,
                &self.received,
                &terms,
                own.subset(rows),
                factor,
                control,
            )
        }
    }
}

fn serve(
    call: ShardCall,
    gradient: &mut Gradient,
    state: &mut State,
    sums: &impl Fn(Precision, &Terms, &[u32]) -> Result<Sums>,
) -> Result<Vec<u8>> {
    match call {
        ShardCall::Update { precision, values, coefficients } => {
            gradient.set_values(values.into_iter());
            gradient.update_active(sums, precision, &state.coefficients.set(&coefficients), &[])?;
        }
        ShardCall::Shrink { multipliers, distance } => {
            gradient.shrink(multipliers, distance, state)
        }
        ShardCall::QueueInactive => gradient.queue_inactive(),
        ShardCall::Select(request) => {
            return Ok(encode(&(gradient.counts(), gradient.select(&request).members)));
        }
        ShardCall::Reconstruct { precision, most_values } => {
            state.precision = precision;
            let kkt = gradient.reconstruct(sums, most_values, state)?;
            return Ok(encode(&(gradient.counts(), kkt)));
        }
        ShardCall::Certify { precision, tolerance } => {
            state.precision = precision;
            let certified = gradient.certify(sums, tolerance, state)?;
            return Ok(encode(&(gradient.counts(), certified)));
        }
        ShardCall::Totals { multipliers } => return Ok(encode(&gradient.totals(multipliers))),
    }
    Ok(Vec::new())
}
