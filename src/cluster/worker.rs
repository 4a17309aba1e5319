//! A worker's side of a fit.

use foldhash::HashMap;

use super::protocol::{Command, decode, encode};
use crate::control::Control;
use crate::data::{Matrix, mean_and_variance};
use crate::error::{Result, ensure, invalid};
use crate::gram::{Precision, Sums, fused_sums};
use crate::kernel::{Evaluator, Kernel};
use crate::parallel;
use crate::smo::{Scores, State};

/// What a worker remembers between messages.
#[derive(Default)]
pub struct Worker {
    prepared: Option<Prepared>,
    problem: Option<(Scores, State)>,
}

struct Prepared {
    evaluator: Evaluator,
    /// By own row.
    rounding: Vec<f64>,
    /// The features of the samples that terms may name, and the row of each.
    learnt: Matrix<'static>,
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

    fn obey(
        &mut self,
        own: &Matrix,
        command: Command,
        control: &Control,
    ) -> Result<Option<Vec<u8>>> {
        Ok(Some(match (command, &mut self.prepared) {
            (Command::Survey(rows, weights), _) => {
                own.check_finite()?;
                encode(&if rows.is_empty() {
                    (0.0, 0.0)
                } else {
                    mean_and_variance(own, &rows, &weights)
                })
            }
            (Command::Prepare(kernel, rows), prepared) => {
                kernel.check_domain(own)?;
                let (evaluator, factors) = Evaluator::new(kernel, own, &rows, false);
                let answer = encode(&(&factors, evaluator.cost(), evaluator.suits_single));
                let mut rounding = vec![0.0; own.rows()];
                rows.iter().zip(factors).for_each(|(&row, factor)| rounding[row as usize] = factor);
                *prepared = Some(Prepared {
                    evaluator,
                    rounding,
                    learnt: own.select(&[]),
                    rows: HashMap::default(),
                });
                answer
            }
            (Command::Fetch(rows), _) => encode(&own.select(&rows)),
            (_, None) => return Ok(None),
            (Command::Learn(samples, features), Some(prepared)) => {
                prepared.rows.extend(samples.into_iter().zip(prepared.learnt.rows() as u32..));
                prepared.learnt.append(&features);
                Vec::new()
            }
            (command, Some(prepared)) => {
                solve(&mut self.problem, &View { prepared, own, control }, command)?
            }
        }))
    }
}

fn solve(problem: &mut Option<(Scores, State)>, sums: &View, command: Command) -> Result<Vec<u8>> {
    Ok(match (command, problem) {
        (Command::Sum(precision, terms, rows), _) => {
            let mut found = vec![0.0; rows.len()];
            sums.accumulate(precision, &terms, &rows, &mut found)?;
            encode(&found)
        }
        (Command::Open(opening, state), problem) => {
            *problem = Some((Scores::new(sums, opening, &state)?, state));
            Vec::new()
        }
        (Command::Apply(precision, values, coefficients), Some((scores, state))) => {
            scores.apply(
                sums,
                values.into_iter(),
                &state.coefficients.set(&coefficients),
                precision,
            )?;
            Vec::new()
        }
        (Command::Shrink(thresholds, distance), Some((scores, state))) => {
            scores.shrink(thresholds, distance, state);
            Vec::new()
        }
        (Command::Offer(request), Some((scores, _))) => {
            encode(&(scores.census(), scores.offer(&request).1))
        }
        (Command::Widen(precision), Some((scores, state))) => {
            state.precision = precision;
            let levels = scores.widen(sums, state)?;
            encode(&(scores.census(), levels))
        }
        (Command::Audit(precision, expected, tolerance), Some((scores, state))) => {
            state.precision = precision;
            encode(&(scores.census(), scores.audit(sums, expected, tolerance, state)?))
        }
        (Command::Totals(thresholds), Some((scores, _))) => encode(&scores.totals(thresholds)),
        _ => return Err(invalid!("a worker was asked about a problem that it has not been given")),
    })
}

/// Sums of learnt samples' kernel values at the worker's own rows.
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
        let Prepared { evaluator, learnt, rows, .. } = self.prepared;
        let terms: Vec<_> =
            terms.iter().map(|&(sample, coefficient)| (rows[&sample], coefficient)).collect();
        let sum =
            if precision == Precision::Single { fused_sums::<f32> } else { fused_sums::<f64> };
        sum(evaluator, (learnt, &terms), (self.own, columns), sums, self.control)?;
        ensure!(sums.iter().all(|sum| sum.is_finite()), "{}", Kernel::OVERFLOW);
        Ok(())
    }

    fn rounding(&self, column: u32) -> f64 {
        self.prepared.rounding[column as usize]
    }
}
