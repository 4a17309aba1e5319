//! Platt scaling: a sigmoid fitted to held-out decision values.

/// P(positive | decision) = 1 / (1 + exp(−slope × decision − offset)), with slope ≥ 0.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sigmoid {
    /// LIBSVM's −A.
    pub slope: f64,
    /// LIBSVM's −B.
    pub offset: f64,
}

impl Sigmoid {
    /// Maximises the weighted likelihood. `labels` are ±1. The targets are pulled toward ½ by
    /// one pseudo-sample a side, so separable data has a finite optimum.
    pub(crate) fn fit(decisions: &[f64], labels: &[f64], weights: &[f64]) -> Self {
        let rows = || decisions.iter().zip(labels).zip(weights).map(|((&x, &y), &w)| (x, y, w));
        let weight_of =
            |sign: f64| rows().filter(|row| row.1 == sign).map(|row| row.2).sum::<f64>();
        let (positive, negative) = (weight_of(1.0), weight_of(-1.0));
        let total = positive + negative;
        // Weights below 1 are shares and not counts: each sample is still one observation.
        let count = |weight: f64, sign: f64| {
            weight.max(labels.iter().filter(|&&y| y == sign).count() as f64)
        };
        let (positive, negative) = (count(positive, 1.0), count(negative, -1.0));
        let targets = [1.0 / (negative + 2.0), (positive + 1.0) / (positive + 2.0)];
        let mean = rows().map(|(x, _, w)| w / total * x).sum::<f64>();
        let spread = rows().map(|(x, _, w)| w / total * (x - mean).powi(2)).sum::<f64>().sqrt();
        let standard = |(x, y, w): (f64, f64, f64)| Point {
            x: (x - mean) / spread,
            target: targets[usize::from(y > 0.0)],
            weight: w / total,
        };
        let points: Vec<Point> = rows().map(standard).collect();
        let base_rate: f64 = points.iter().map(|point| point.weight * point.target).sum();
        let flat = (base_rate / (1.0 - base_rate)).ln();
        // The loss is convex: if it rises with the slope at zero, zero is the best slope allowed.
        let trend: f64 = points.iter().map(|p| p.weight * p.x * (p.target - base_rate)).sum();
        if spread <= 1e-12 * mean.abs() || trend.is_nan() || trend <= 0.0 {
            return Self { slope: 0.0, offset: flat };
        }
        let [slope, offset] = minimise(&points, [0.0, flat]);
        Self { slope: slope / spread, offset: offset - slope * mean / spread }
    }

    /// For so many `rows` that all have the class of this `sign`, with the same pull toward ½.
    pub(crate) fn of_lone_class(sign: f64, rows: usize) -> Self {
        Self { slope: 0.0, offset: sign * (rows as f64 + 1.0).ln() }
    }

    /// The probability of the positive class.
    pub fn probability(&self, decision: f64) -> f64 {
        1.0 / (1.0 + (-self.slope * decision - self.offset).exp())
    }
}

/// A standardised decision value, the probability that it should give, and its share of the weight.
struct Point {
    x: f64,
    target: f64,
    weight: f64,
}

/// The slope and offset of least cross-entropy, by Newton steps that are halved until they descend.
fn minimise(points: &[Point], mut line: [f64; 2]) -> [f64; 2] {
    let (mut loss, mut step) = newton(points, line);
    for _ in 0..200 {
        let trial = [line[0] + step[0], line[1] + step[1]];
        if step[0].abs() + step[1].abs() < 1e-7 {
            return trial;
        }
        match newton(points, trial) {
            (lower, next) if lower <= loss => (line, loss, step) = (trial, lower, next),
            _ => step = step.map(|length| length / 2.0),
        }
    }
    line
}

/// The cross-entropy at a line, and Newton's step from it.
fn newton(points: &[Point], [slope, offset]: [f64; 2]) -> (f64, [f64; 2]) {
    let (mut loss, mut gradient, mut hessian) = (0.0, [0.0; 2], [1e-14, 0.0, 1e-14]);
    for &Point { x, target, weight } in points {
        let logit = slope * x + offset;
        let decay = (-logit.abs()).exp();
        let p = if logit > 0.0 { 1.0 } else { decay } / (1.0 + decay);
        loss += weight * (logit.max(0.0) + decay.ln_1p() - target * logit);
        let (residual, curvature) = (weight * (target - p), weight * p * (1.0 - p));
        gradient = [gradient[0] + residual * x, gradient[1] + residual];
        hessian =
            [hessian[0] + curvature * x * x, hessian[1] + curvature * x, hessian[2] + curvature];
    }
    let ([a, b, c], [g, h]) = (hessian, gradient);
    (loss, [c * g - b * h, a * h - b * g].map(|value| value / (a * c - b * b)))
}
