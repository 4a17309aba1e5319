//! Whatever is done to a file, reading it gives an error or something that works.
//!
//! `SVMRS_FUZZ_CASES=5000000 cargo test --test damaged_files` makes a long run.

use fastrand::Rng;
use svmrs::io::Saved;
use svmrs::io::libsvm::{Dataset, Digits, format_data, format_model, parse_model};
use svmrs::{Control, Matrix, Model, Norm, Order, Output, Queries, Step};

const WORDS: &str = "0 1 2 3 -1 : 0: 1e308 1e-320 nan inf 2147483646 2147483647 4294967296 \
    99999999999999999999 # qid:1 , . + SV precomputed linear one_class probA \u{feff} \r \n \t";

const DATA: &str = "# note\n+1 qid:3 0:1 2:-0.5 7:3504.\r\n\n-2.5\t1:1e-3 3:0 12:88 # end\n3";

const MODELS: [&str; 4] = [
    "svm_type c_svc\nkernel_type polynomial\ndegree 2\ngamma 0.5\ncoef0 1\nnr_class 3\n\
     total_sv 4\nrho 0.1 -0.2 0\nlabel 3 1 2\nprobA -1 -2 -3\nprobB 0 0.1 0.2\nnr_sv 1 2 1\nSV\n\
     1 0.5 1:1 2:2\n-1 0 1:3\n0 1 2:-1\n-0.5 -1 1:0.5 3:1\n",
    "svm_type nu_svc\nkernel_type rbf\ngamma 1\nnr_class 2\ntotal_sv 3\nrho 1\nlabel 1 -1\n\
     nr_sv 1 2\nSV\n2 1:1\n-1 2:1\n-1\n",
    "svm_type c_svc\nkernel_type precomputed\nnr_class 2\ntotal_sv 2\nrho 1\nlabel 0 1\n\
     nr_sv 1 1\nSV\n1 0:3\n-1 0:1\n",
    "svm_type epsilon_svr\nkernel_type linear\nnr_class 2\ntotal_sv 2\nrho 1\nprobA 0.5\nSV\n\
     1 0:1 1:2\n-1 2:1\n",
];

/// Calls `reads` with damaged copies of the originals, and requires both verdicts to be common.
fn fuzz(originals: &[Vec<u8>], reads: impl Fn(Vec<u8>) -> bool) {
    let cases = std::env::var("SVMRS_FUZZ_CASES").map_or(20_000, |text| text.parse().unwrap());
    assert!(originals.iter().all(|original| reads(original.clone())));
    let (mut rng, words) = (Rng::with_seed(7), Vec::from_iter(WORDS.split(' ').chain([" "])));
    let mut accepted = 0;
    for _ in 0..cases {
        let mut bytes = rng.choice(originals).unwrap().clone();
        for _ in 0..rng.usize(1..4) {
            let at = rng.usize(..=bytes.len());
            let (span, next) =
                (at..(at + rng.usize(..9)).min(bytes.len()), bytes.len().min(at + 1));
            let (span, new) = match rng.u8(..16) {
                0 => (at..bytes.len(), vec![]),
                1..3 => (span, vec![]),
                3..5 => (at..at, bytes[span].to_vec()),
                5 => (span.clone(), vec![0xff; span.len()]),
                6..8 => (at..next, vec![rng.u8(..)]),
                8..10 => (at..next, vec![rng.u8(..9)]),
                _ => (at..next, rng.choice(&words).unwrap().as_bytes().to_vec()),
            };
            bytes.splice(span, new);
        }
        accepted += usize::from(reads(bytes));
    }
    println!("{accepted} of {cases} damaged files were readable");
    assert!((cases / 200..cases * 9 / 10).contains(&accepted));
}

/// Asks for everything that a model offers. Errors are fine, and panics are not.
fn exercise(model: &Model) {
    assert_eq!(Model::from_bytes(&model.to_bytes()).unwrap().to_bytes(), model.to_bytes());
    model.dual_coefficients().unwrap();
    let width = model.features();
    if width > 1000 {
        return;
    }
    let values = Vec::from_iter((0..9 * width).map(|k| (k % 7) as f64 / 4.0));
    let x = Matrix::dense(values, [9, width], Order::Rows).unwrap();
    let queries = if *model.basis() == svmrs::Basis::Precomputed {
        Queries::AgainstTraining
    } else {
        Queries::Samples
    };
    for output in [Output::Decisions, Output::Scores, Output::Labels, Output::Probabilities] {
        if let Ok(found) = model.predict(queries(&x), output, &Control::default()) {
            assert_eq!(found.len(), 9 * model.width(output).unwrap());
        }
    }
}

#[test]
fn data_files() {
    fuzz(&[DATA.into()], |text| {
        let data = match Dataset::parse(&text) {
            Ok(data) => data,
            Err(error) => {
                let message = error.to_string();
                assert!(message.starts_with("line ") || message.contains("no samples"));
                return false;
            }
        };
        let (rows, labels) = (&data.rows, &data.labels);
        let shape = [labels.len(), rows.largest_index as usize + 1];
        let x =
            Matrix::sparse(&rows.values[..], &rows.indices, rows.starts.clone(), shape).unwrap();
        let again = Dataset::parse(&format_data(&x, labels, true, Digits::Exact).unwrap()).unwrap();
        assert_eq!((&again.labels, &again.rows.values), (labels, &rows.values));
        assert_eq!((&again.rows.indices, &again.rows.starts), (&rows.indices, &rows.starts));
        true
    });
}

#[test]
fn libsvm_model_files() {
    fuzz(&MODELS.map(Vec::from), |text| {
        let Ok(read) = parse_model(&text, None, 0) else { return false };
        exercise(&read.model);
        let written = format_model(&read.model, &read.extras, false, None);
        if let Ok(written) = written {
            assert_eq!(parse_model(&written, None, 0).unwrap().extras.labels, read.extras.labels);
        }
        true
    });
}

/// The file of the model after a step of each kind, if it has the two features that these give.
fn with_every_step(bytes: &[u8]) -> Option<Vec<u8>> {
    let steps = vec![
        Step::Impute { missing: f64::NAN, fills: vec![1.0; 3], flagged: vec![2] },
        Step::Shift(vec![1.0; 4]),
        Step::Scale(vec![2.0; 4]),
        Step::Select { columns: vec![3, 0, 1], width: 4 },
        Step::Project { components: vec![0.5; 6], width: 3 },
        Step::Normalize(Norm::L2),
        Step::Clip { low: 0.0, high: 1.0 },
    ];
    Some(Model::from_bytes(bytes).unwrap().with_steps(steps).ok()?.to_bytes())
}

/// The damage gets a true length and checksum, so that it reaches the checks behind those.
#[test]
fn saved_models() {
    let files = std::fs::read_dir("tests/models/v1").unwrap().map(|entry| entry.unwrap().path());
    let mut paths = Vec::from_iter(files.filter(|path| path.extension().unwrap() == "svmrs"));
    paths.sort();
    let bare = |path| Model::from_bytes(&std::fs::read(path).unwrap()).unwrap().to_bytes();
    let mut whole = Vec::from_iter(paths.iter().map(bare));
    let pipelines =
        Vec::from_iter(whole.iter().step_by(3).filter_map(|bytes| with_every_step(bytes)));
    assert!(!pipelines.is_empty());
    whole.extend(pipelines);
    let bodies = Vec::from_iter(whole.iter().map(|bytes| bytes[20..bytes.len() - 4].to_vec()));
    fuzz(&bodies, |body| {
        let mut bytes = [&whole[0][..12], &(body.len() as u64).to_le_bytes(), &body].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        Saved::from_bytes(&bytes).map(|saved| exercise(&saved.model)).is_ok()
    });
}

#[test]
fn every_cut_and_every_flipped_bit_of_a_saved_model_is_noticed() {
    let mut bytes = std::fs::read("tests/models/v1/svc.svmrs").unwrap();
    for at in 0..bytes.len() {
        assert!(Saved::from_bytes(&bytes[..at]).err().unwrap().to_string().contains("truncated"));
        for bit in 0..8 {
            bytes[at] ^= 1 << bit;
            assert!(Saved::from_bytes(&bytes).is_err());
            bytes[at] ^= 1 << bit;
        }
    }
}
