//! Data files: a line `label index:value ...` for each sample.

use super::print::{Digits, Zeros, first_index, push_number, push_row};
use super::text::{self, Line, Rows, at_line, finite, quoted};
use crate::data::Matrix;
use crate::error::{Error, Result, ensure, invalid};

/// The contents of a data file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dataset {
    /// The label or target of each sample.
    pub labels: Vec<f64>,
    /// The samples.
    pub rows: Rows,
}

impl Dataset {
    /// Reads a file's text. Comments, blank lines and `qid:` are skipped.
    pub fn parse(text: &[u8]) -> Result<Self> {
        let mut data = Self::default();
        for (number, line) in text::lines(text) {
            data.push(number, line).map_err(at_line(number))?;
        }
        ensure!(!data.labels.is_empty(), "there are no samples in it");
        Ok(data)
    }

    fn push(&mut self, number: usize, whole: Line) -> Result<()> {
        let mut line = whole;
        let label = line.next().unwrap_or_default();
        self.labels.push(finite(label).ok_or_else(|| label_fault(label, whole.0))?);
        if line.0.starts_with(b"qid:") {
            line.next();
        }
        self.rows.push(number, line)
    }
}

#[cold]
fn label_fault(label: &[u8], line: &[u8]) -> Error {
    let shown = quoted(label);
    match label {
        b"svm_type" => invalid!("this is a model file, not a data file"),
        _ if line.contains(&0) => invalid!("this is a binary file, not LIBSVM's text format"),
        _ if (line.contains(&b',') || line.contains(&b';')) && !line.contains(&b':') => {
            invalid!("{shown} looks like CSV; LIBSVM's format is `label index:value ...`")
        }
        _ if label.contains(&b':') => {
            invalid!("the line starts with {shown}, and not with a label")
        }
        _ if label.contains(&b',') => {
            invalid!("the label {shown} has a comma; multilabel targets are not supported")
        }
        _ => invalid!("the label {shown} is not a finite number"),
    }
}

/// The text of a data file. Every stored value is written, so a dense matrix keeps its zeros:
/// LIBSVM finds the values of a precomputed kernel by their position in the line.
pub fn format_data(
    x: &Matrix,
    labels: &[f64],
    zero_based: bool,
    digits: Digits,
) -> Result<Vec<u8>> {
    let (rows, first) = (x.rows(), first_index(x, zero_based)?);
    ensure!(labels.len() == rows, "y has {} values, but X has {rows} samples", labels.len());
    if let Some((row, column, value)) = x.find(f64::is_finite) {
        return Err(invalid!("X contains {value} at row {row}, column {column}"));
    }
    let mut out = Vec::new();
    for (row, &label) in labels.iter().enumerate() {
        ensure!(label.is_finite(), "y contains {label} at row {row}");
        push_number(&mut out, label);
        push_row(&mut out, x, row, first, digits, Zeros::Keep);
    }
    Ok(out)
}
