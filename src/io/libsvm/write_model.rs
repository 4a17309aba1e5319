//! Writes model files for svm-predict.

use super::print::{Digits, Zeros, first_index, push_number, push_row};
use super::{Extras, type_name, zero_is_positive};
use crate::error::{Result, ensure, invalid};
use crate::kernel::{Family, Kernel};
use crate::model::{Classes, DecisionFunction, Expansion, Model, Split, class_spans};

/// The text of a model file. For a precomputed kernel, `serial_numbers` may say what the data
/// files call each training row; by default they count from one.
pub fn format_model(
    model: &Model,
    extras: &Extras,
    zero_based: bool,
    serial_numbers: Option<&[u32]>,
) -> Result<Vec<u8>> {
    ensure!(model.steps().is_empty(), "LIBSVM's format cannot hold the steps of a pipeline");
    ensure!(
        model.classes().is_some() || model.functions().len() == 1,
        "LIBSVM's format cannot hold several targets"
    );
    let (expansion, support) = (model.basis().expansion(), model.support());
    ensure!(
        support.is_some() || expansion.is_some(),
        "LIBSVM's format cannot hold a model that has only weights"
    );
    ensure!(
        !model.has_own_term(),
        "LIBSVM's format cannot hold the term in K(x, x) of an SVDD; it holds one under the RBF kernel"
    );
    let (kernel, rows) =
        (expansion.map(|own| &own.kernel), support.map_or(0, |own| own.training_rows));
    ensure!(serial_numbers.is_none_or(|n| n.len() == rows), "{rows} serial numbers are needed");
    let layout = match model.classes() {
        Some(classes) => Layout::of_classes(model, classes)?,
        None => Layout::of_one(model)?,
    };
    let mut out = format!("svm_type {}\n", type_name(model.formulation())).into_bytes();
    push_kernel(&mut out, kernel)?;
    push_field(&mut out, "nr_class", [layout.width as f64 + 1.0]);
    push_field(&mut out, "total_sv", [layout.order.len() as f64]);
    // The format's linear kernel has no constant, so its share of each sum joins the intercept.
    let constant = match kernel.map(|kernel| kernel.family.clone()) {
        Some(Family::Linear { constant }) => constant,
        _ => 0.0,
    };
    let rho = |machine: &&DecisionFunction| {
        let margin =
            if zero_is_positive(model.formulation(), model.classes().map_or(2, Classes::len)) {
                machine.tie_margin()
            } else {
                0.0
            };
        let shares = machine.terms.iter().map(|term| constant * term.1);
        0.0 - (machine.intercept + margin) - shares.sum::<f64>()
    };
    push_field(&mut out, "rho", layout.machines.iter().map(rho));
    if let Some(classes) = model.classes() {
        ensure!(extras.labels.len() == classes.len(), "{} labels are needed", classes.len());
        let sigmoids = || layout.machines.iter().filter_map(|machine| machine.sigmoid);
        push_field(&mut out, "label", layout.classes.iter().map(|&k| extras.labels[k].into()));
        push_field(&mut out, "probA", sigmoids().map(|sigmoid| -sigmoid.slope));
        push_field(&mut out, "probB", sigmoids().map(|sigmoid| -sigmoid.offset));
        let counts = layout.classes.iter().map(|&k| classes.support_counts[k].into());
        push_field(&mut out, "nr_sv", counts);
    } else {
        push_field(&mut out, "probA", extras.laplace_scale);
        push_field(&mut out, "prob_density_marks", extras.density_marks.iter().copied());
    }
    out.extend(b"SV\n");
    for &vector in &layout.order {
        for &coefficient in &layout.coefficients[vector * layout.width..][..layout.width] {
            push_number(&mut out, coefficient);
            out.push(b' ');
        }
        out.pop();
        if let Some(Expansion { vectors, .. }) = expansion {
            let first = first_index(vectors, zero_based)?;
            push_row(&mut out, vectors, vector, first, Digits::Exact, Zeros::Omit);
        } else if let Some(support) = support {
            let row = support.rows[vector];
            let number = serial_numbers.map_or(row + 1, |numbers| numbers[row as usize]);
            out.extend(format!(" 0:{number}\n").as_bytes());
        }
    }
    Ok(out)
}

/// A model in the order of the file, where each machine favours the earlier of its classes.
struct Layout<'a> {
    classes: Vec<usize>,
    machines: Vec<&'a DecisionFunction>,
    /// The support vectors, by class.
    order: Vec<usize>,
    /// `width` for each support vector.
    coefficients: Vec<f64>,
    width: usize,
}

impl<'a> Layout<'a> {
    fn of_one(model: &'a Model) -> Result<Self> {
        Ok(Self {
            classes: Vec::new(),
            machines: model.functions().iter().collect(),
            order: (0..model.vector_count()).collect(),
            coefficients: model.dual_coefficients()?.0,
            width: 1,
        })
    }

    /// Classes that had no weight in training are left out, as they are never predicted.
    fn of_classes(model: &'a Model, all: &Classes) -> Result<Self> {
        ensure!(
            all.len() == 2 || all.is_paired(),
            "LIBSVM's format cannot hold a one-vs-rest model; fit with one-vs-one classification"
        );
        ensure!(
            !all.support_counts.is_empty(),
            "LIBSVM's format needs vectors that each belong to a class"
        );
        let classes = match all.len() {
            2 => vec![1, 0],
            len => (0..len).filter(|&class| all.present[class]).collect(),
        };
        ensure!(classes.len() >= 2, "LIBSVM's format needs two classes");
        let members = class_spans(&all.support_counts);
        let place = |class: usize| classes.iter().position(|&listed| listed == class);
        let width = classes.len() - 1;
        let (mut machines, mut coefficients) =
            (Vec::new(), vec![0.0; width * model.vector_count()]);
        for (Split { positive: first, negative: second }, machine) in
            all.splits().zip(model.functions())
        {
            let Some((a, b)) = place(first).zip(second.and_then(place)) else { continue };
            for &(vector, coefficient) in &machine.terms {
                let slot = if members[first].contains(&vector) { b - 1 } else { a };
                coefficients[vector as usize * width + slot] = coefficient;
            }
            machines.push(machine);
        }
        let order =
            classes.iter().flat_map(|&class| members[class].clone()).map(|k| k as usize).collect();
        Ok(Self { classes, machines, order, coefficients, width })
    }
}

fn push_kernel(out: &mut Vec<u8>, kernel: Option<&Kernel>) -> Result<()> {
    let gamma = kernel.map(|kernel| kernel.gamma);
    let (name, degree, gamma, coef0) = match kernel.map(|kernel| kernel.family.clone()) {
        None => ("precomputed", None, None, None),
        Some(Family::Linear { .. }) => ("linear", None, None, None),
        Some(Family::Polynomial { degree, coef0 }) => {
            ("polynomial", Some(degree), gamma, Some(coef0))
        }
        Some(Family::Rbf) => ("rbf", None, gamma, None),
        Some(Family::Sigmoid { coef0 }) => ("sigmoid", None, gamma, Some(coef0)),
        Some(other) => {
            return Err(invalid!(
                "LIBSVM's format cannot hold the {} kernel; it has only linear, poly, rbf, \
                 sigmoid and precomputed",
                other.description().name
            ));
        }
    };
    out.extend(format!("kernel_type {name}\n").as_bytes());
    push_field(out, "degree", degree.map(f64::from));
    push_field(out, "gamma", gamma);
    push_field(out, "coef0", coef0);
    Ok(())
}

/// A line of the header, unless it has no values.
fn push_field(out: &mut Vec<u8>, key: &str, values: impl IntoIterator<Item = f64>) {
    let mut values = values.into_iter().peekable();
    if values.peek().is_some() {
        out.extend(key.as_bytes());
        for value in values {
            out.push(b' ');
            push_number(out, value);
        }
        out.push(b'\n');
    }
}
