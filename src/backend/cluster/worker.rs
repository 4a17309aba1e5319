//! A worker's side of a fit.

use foldhash::HashMap;

use super::protocol::{Command, Preparation, ShardCall, decode, encode};
use crate::control::Control;
use crate::data::{Matrix, Origin, mean_and_variance};
use crate::error::{Result, invalid};
use crate::kernel::{Evaluator, Kernel};
use crate::matrix::{Precision, Sums, fused_sums};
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
    quantised: Option<Evaluator>,
    /// By own row.
    rounding: Vec<f64>,
    /// The features of the samples that terms may name, and the row of each.
    received: Matrix<'static>,
    rows: HashMap<u32, u32>,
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
            (Command::Survey { rows, weights }, _) => {
                own.check_finite()?;
                let moments = (!rows.is_empty()).then(|| mean_and_variance(own, &rows, &weights));
                encode(&moments.unwrap_or_default())
            }
            (Command::Prepare { kernel, rows }, slot) => {
                let (prepared, preparation) = Prepared::new(kernel, own, &rows)?;
                *slot = Some(prepared);
                encode(&preparation)
            }
            (Command::Fetch { rows }, _) => encode(&own.select(&rows)),
            (_, None) => return Ok(None),
            (Command::Receive { samples, features }, Some(prepared)) => {
                prepared.rows.extend(samples.into_iter().zip(prepared.received.rows() as u32..));
                prepared.received.append(&features);
                Vec::new()
            }
            (Command::Sum { precision, terms, rows }, Some(prepared)) => {
                let mut sums = vec![0.0; rows.len()];
                View { prepared, own, control }.accumulate(precision, &terms, &rows, &mut sums)?;
                encode(&sums)
            }
            (Command::Open(opening, state), Some(prepared)) => {
                let neg_gradients =
                    Gradient::new(&View { prepared, own, control }, opening, &state)?;
                self.problem = Some((neg_gradients, state));
                Vec::new()
            }
            (Command::Shard(call), Some(prepared)) => {
                let (neg_gradients, state) = self.problem.as_mut().ok_or_else(|| {
                    invalid!("a worker was asked about a problem that it has not been given")
                })?;
                serve(call, neg_gradients, state, &View { prepared, own, control })?
            }
        }))
    }
}

impl Prepared {
    fn new(kernel: Kernel, own: &Matrix, rows: &[u32]) -> Result<(Self, Preparation)> {
        kernel.check_domain(own)?;
        let (evaluator, factors) = Evaluator::new(kernel, own, rows, Origin::Zero);
        let mut rounding = vec![0.0; own.rows()];
        rows.iter().zip(&factors).for_each(|(&row, &factor)| rounding[row as usize] = factor);
        let (cost, suits_single) = (evaluator.cost(), evaluator.suits_single);
        let (received, rows) = (own.select(&[]), HashMap::default());
        let prepared =
            Self { quantised: evaluator.quantised(), evaluator, rounding, received, rows };
        Ok((prepared, Preparation { rounding: factors, cost, suits_single }))
    }
}

fn serve(
    call: ShardCall,
    neg_gradients: &mut Gradient,
    state: &mut State,
    sums: &View,
) -> Result<Vec<u8>> {
    Ok(match call {
        ShardCall::Apply { precision, values, coefficients } => {
            let changes = state.coefficients.set(&coefficients);
            neg_gradients.apply(sums, (values.into_iter(), &[]), &changes, precision)?;
            Vec::new()
        }
        ShardCall::Shrink { multipliers, distance } => {
            neg_gradients.shrink(multipliers, distance, state);
            Vec::new()
        }
        ShardCall::Offer(request) => {
            encode(&(neg_gradients.counts(), neg_gradients.offer(&request).1))
        }
        ShardCall::Widen { precision } => {
            state.precision = precision;
            let kkt = neg_gradients.widen(sums, state)?;
            encode(&(neg_gradients.counts(), kkt))
        }
        ShardCall::Audit { precision, expected_error, tolerance } => {
            state.precision = precision;
            encode(&(
                neg_gradients.counts(),
                neg_gradients.audit(sums, expected_error, tolerance, state)?,
            ))
        }
        ShardCall::Totals { multipliers } => encode(&neg_gradients.totals(multipliers)),
    })
}

/// Sums of received samples' kernel values at the worker's own rows.
struct View<'a> {
    prepared: &'a Prepared,
    own: &'a Matrix<'a>,
    control: &'a Control<'a>,
}

impl Sums for View<'_> {
    fn accumulate(
        &self,
        precision: Precision,
        terms: &[(u32, f64)],
        columns: &[u32],
        sums: &mut [f64],
    ) -> Result<()> {
        let Prepared { evaluator, quantised, received, rows, .. } = self.prepared;
        let coarse = quantised.as_ref().filter(|_| precision == Precision::Coarse);
        let terms: Vec<_> =
            terms.iter().map(|&(sample, coefficient)| (rows[&sample], coefficient)).collect();
        let sum =
            if precision == Precision::Double { fused_sums::<f64> } else { fused_sums::<f32> };
        sum(
            coarse.unwrap_or(evaluator),
            (received, &terms),
            (self.own, columns),
            sums,
            self.control,
        )?;
        Kernel::check_finite(sums)
    }

    fn rounding(&self, column: u32) -> f64 {
        self.prepared.rounding[column as usize]
    }
}
