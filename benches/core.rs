//! Kernel tiles beside the machine's matrix-product peak, the cache, the inner solver and whole fits.

use std::hint::black_box;
use std::time::{Duration, Instant};

use criterion::Criterion;
use svmrs::*;

/// Two overlapping classes.
struct Blobs {
    values: Vec<f64>,
    labels: Vec<u32>,
    features: usize,
}

impl Blobs {
    fn new(rows: usize, features: usize) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let shift = 0.6 / (features as f64).sqrt();
        let value = |k: usize| random.f64() + shift * (k / features % 2) as f64;
        let labels = (0..rows as u32).map(|row| row % 2).collect();
        Self { values: (0..rows * features).map(value).collect(), labels, features }
    }

    fn matrix(&self) -> Matrix<'_> {
        Matrix::dense(&self.values[..], [self.labels.len(), self.features], Order::Rows).unwrap()
    }

    fn fit(&self, c: f64, options: Options) -> Model {
        let task = Task {
            formulation: Formulation::CSvc { c },
            samples: Samples::Features(&self.matrix(), &Family::Rbf, Gamma::Scale),
            targets: Targets::Classes(Labels {
                labels: &self.labels,
                class_weights: &[1.0, 1.0],
                multiclass: Multiclass::OneVsOne,
                calibration: None,
            }),
            weights: None,
            start: None,
        };
        task.fit(&options, &Control::default()).unwrap()
    }
}

fn best_seconds(mut work: impl FnMut()) -> f64 {
    let time = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    (0..9).map(time).fold(f64::INFINITY, f64::min)
}

/// The GFLOP/s of faer's matrix product on one thread.
fn peak<T: faer::traits::RealField + From<f32>>() -> f64 {
    let side = 1536;
    let (a, mut out) =
        (faer::Mat::from_fn(side, side, |_, _| T::from(1.0)), faer::Mat::zeros(side, side));
    let product = || {
        faer::linalg::matmul::matmul(
            &mut out,
            faer::Accum::Replace,
            &a,
            &a,
            T::from(1.0),
            faer::Par::Seq,
        )
    };
    2e-9 * side.pow(3) as f64 / best_seconds(product)
}

/// Prediction is nothing but tiles: labels from `f32` sums, and
/// decision values in `f64`.
fn report_tiles() {
    let control = Control::default().with_threads(Some(1));
    for (name, output, peak) in
        [("labels", Output::Labels, peak::<f32>()), ("decisions", Output::Decisions, peak::<f64>())]
    {
        for features in [8, 64, 784] {
            let data = Blobs::new(4096, features);
            let (model, queries) = (data.fit(1.0, Options::default()), data.matrix());
            let seconds = best_seconds(|| {
                drop(black_box(model.predict(Queries::Samples(&queries), output, &control)))
            });
            let rate = 1e-9 * (queries.rows() * model.vector_count()) as f64 / seconds;
            let share = 200.0 * rate * features as f64 / peak;
            println!(
                "tiles/{name}/{features}: {rate:.2} G values/s, {share:.0}% of {peak:.0} GFLOP/s ({})",
                simd_level()
            );
        }
    }
}

fn main() {
    report_tiles();
    let (short, long) = (Duration::from_millis(300), Duration::from_secs(2));
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(short)
        .measurement_time(long)
        .configure_from_args();
    let defaults = Options::default();
    let cases = [
        ("cache/on", (3000, 400), 10.0, defaults),
        ("cache/off", (3000, 400), 10.0, Options { cache_bytes: Some(0), ..defaults }),
        ("inner/pair steps", (1000, 10), 100.0, defaults),
        ("inner/direct steps", (250, 4), 1e6, defaults),
        ("fit/150 rows", (150, 4), 1.0, defaults),
        ("fit/20000 rows", (20_000, 10), 1.0, defaults),
    ];
    for (name, (rows, features), c, options) in cases {
        let data = Blobs::new(rows, features);
        criterion.bench_function(name, |bencher| bencher.iter(|| data.fit(c, options)));
    }
    criterion.final_summary();
}
