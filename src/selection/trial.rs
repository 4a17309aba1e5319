//! From the held-out rows' decision values to their predictions and scores.

use super::Search;
use crate::data::PANEL;
use crate::model::Classes;
use crate::solver::Certificate;

/// What one machine, trained on one fold, gives for the held-out rows.
#[derive(Clone, Debug)]
pub struct Trial {
    /// Class numbers, or predicted values.
    pub predictions: Vec<f64>,
    /// If asked for: the decision values of two classes, or each row's score for every class.
    pub scores: Vec<f64>,
    /// How near to its optimum the machine was.
    pub certificate: Certificate,
}

impl Search<'_> {
    /// The trial whose machines gave these `decisions`, at the `places` of the held-out rows.
    pub(super) fn trial(
        &self,
        classes: Option<&Classes>,
        decisions: &[&[f64]],
        places: &[usize],
        certificate: Certificate,
    ) -> Trial {
        let lone_decisions = || places.iter().map(|&place| decisions[0][place]).collect();
        let Some(classes) = classes else {
            return Trial { predictions: lone_decisions(), scores: Vec::new(), certificate };
        };
        let (mut predictions, mut scores) = (Vec::new(), Vec::new());
        for places in places.chunks(PANEL) {
            let lanes = places.len();
            let table = Vec::from_iter(
                decisions.iter().flat_map(|values| places.iter().map(|&place| values[place])),
            );
            let votes = classes.votes(&table, lanes, |_| 0.0);
            predictions.extend((0..lanes).map(|lane| classes.winner(&votes, lanes, lane) as f64));
            if self.with_scores && classes.len() > 2 {
                let by_class = classes.scores(&table, lanes);
                scores.extend((0..lanes).flat_map(|lane| by_class[lane..].iter().step_by(lanes)));
            }
        }
        if self.with_scores && classes.len() == 2 {
            scores = lone_decisions();
        }
        Trial { predictions, scores, certificate }
    }
}
