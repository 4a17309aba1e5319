//! Writing numbers and `index:value` lists, which data files and model files share.

use std::io::Write;

use super::text::{LARGEST_INDEX, finite};
use crate::data::Matrix;
use crate::error::{Result, ensure};

/// How values are printed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Digits {
    /// The fewest that read back as the same number.
    Exact,
    /// Six significant ones, as svm-scale prints.
    Six,
}

pub(super) fn push_number(out: &mut Vec<u8>, value: f64) {
    let mut buffer = ryu::Buffer::new();
    let text = buffer.format(value);
    out.extend(text.strip_suffix(".0").unwrap_or(text).as_bytes());
}

/// Whether the zeros that a matrix stores are written.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Zeros {
    Keep,
    Omit,
}

/// Ends a line with the entries of a row, whose first column has the index `first`.
pub(super) fn push_row(
    out: &mut Vec<u8>,
    x: &Matrix,
    row: usize,
    first: usize,
    digits: Digits,
    zeros: Zeros,
) {
    x.row(row).for_each(|column, value| {
        if value != 0.0 || zeros == Zeros::Keep {
            write!(out, " {}:", column + first).expect("a vector grows");
            let rounded =
                (digits == Digits::Six).then(|| finite(format!("{value:.5e}").as_bytes()));
            push_number(out, rounded.flatten().unwrap_or(value));
        }
    });
    out.push(b'\n');
}

/// The index of the first column, if the last one then has an index that LIBSVM can read.
pub(super) fn first_index(x: &Matrix, zero_based: bool) -> Result<usize> {
    let (first, columns) = (usize::from(!zero_based), x.columns());
    ensure!(
        columns + first <= LARGEST_INDEX as usize + 1,
        "LIBSVM's format cannot hold {columns} features; its last index is {LARGEST_INDEX}"
    );
    Ok(first)
}
