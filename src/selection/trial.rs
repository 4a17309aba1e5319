//! From the held-out rows' decision values to their predictions and scores.

use super::Search;
use crate::data::PANEL;
use crate::model::{Classes, winner};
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
            let lanes = |values: &&[f64]| {
                std::array::from_fn(|lane| places.get(lane).map_or(0.0, |&place| values[place]))
            };
            let panel: Vec<[f64; PANEL]> = decisions.iter().map(lanes).collect();
            let votes = classes.scores(&panel, false, |_, _| 0.0);
            predictions.extend((0..places.len()).map(|lane| winner(&votes, lane) as f64));
            if self.with_scores && classes.len() > 2 {
                let by_class = classes.scores(&panel, true, |_, _| 0.0);
                for lane in 0..places.len() {
                    scores.extend(by_class.iter().map(|scores| scores[lane]));
                }
            }
        }
        if self.with_scores && classes.len() == 2 {
            scores = lone_decisions();
        }
        Trial { predictions, scores, certificate }
    }
}
