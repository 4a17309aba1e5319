//! The crate predicts from the files that Python saved, in every version of the format.

use svmrs::io::Saved;
use svmrs::{Control, Matrix, Order, Output, Queries};

/// Each was fitted to points around (4, 0), (0, 4) and (1, 1).
const CLASSIFIERS: [&str; 4] = ["svc", "svc_one_vs_rest", "linear_svc", "svc_search"];

fn read(name: &str) -> Vec<u8> {
    std::fs::read(format!("tests/models/v1/{name}.svmrs")).unwrap()
}

fn predict(saved: &Saved, output: Output) -> Vec<f64> {
    let x = Matrix::dense(vec![4.0, 0.0, 0.0, 4.0, 1.0, 1.0], [3, 2], Order::Rows).unwrap();
    saved.model.predict(Queries::Samples(&x), output, &Control::default()).unwrap()
}

#[test]
fn classifiers_name_their_classes() {
    for name in CLASSIFIERS {
        let saved = Saved::from_bytes(&read(name)).unwrap();
        let numbers = predict(&saved, Output::Labels);
        let found = Vec::from_iter(numbers.iter().map(|&k| &saved.class_names[k as usize]));
        assert_eq!(found, ["east", "north", "home"], "{name}");
    }
}

/// Each was fitted to the first feature less the second.
#[test]
fn regressions_give_their_values() {
    for name in ["svr", "linear_svr", "svr_search"] {
        let found = predict(&Saved::from_bytes(&read(name)).unwrap(), Output::Decisions);
        assert!(found.iter().zip([4.0, -4.0, 0.0]).all(|(a, b)| (a - b).abs() < 0.3), "{name}");
    }
}

#[test]
fn an_old_file_is_written_again_in_the_current_version() {
    for name in CLASSIFIERS {
        let old = Saved::from_bytes(&read(name)).unwrap();
        let new =
            Saved::from_bytes(&old.model.to_described_bytes(&old.class_names, &old.description))
                .unwrap();
        assert_eq!(predict(&new, Output::Decisions), predict(&old, Output::Decisions), "{name}");
        assert_eq!(
            (new.model.basis(), new.model.functions()),
            (old.model.basis(), old.model.functions())
        );
    }
}
