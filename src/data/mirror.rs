//! Completing a symmetric square from its upper part.

use super::PANEL;
use crate::parallel;
use crate::simd::{Real, transpose_into};

/// Completes a square of side `len`, row after row, that has its upper triangle.
pub(crate) fn mirror_triangle(values: &mut [f64], len: usize) {
    let mut square = Vec::from_iter(values.chunks_mut(len.max(1)));
    for (first, rows) in (0..).step_by(PANEL).zip(square.chunks_mut(PANEL)) {
        for i in 1..rows.len() {
            let (above, own) = rows.split_at_mut(i);
            own[0][first..].iter_mut().zip(above).for_each(|(out, row)| *out = row[first + i]);
        }
    }
    mirror_panels(&mut square);
}

/// Completes a square of which each row has its own panel and the later ones.
pub(crate) fn mirror_panels<T: Real>(square: &mut [&mut [T]]) {
    let (mut lower, mut upper) = (Vec::new(), Vec::<&[T]>::new());
    for (i, row) in square.iter_mut().enumerate() {
        let (before, rest) = row.split_at_mut(i / PANEL * PANEL);
        lower.push(before);
        upper.push(rest);
    }
    parallel::for_each(lower.chunks_mut(PANEL).enumerate().skip(1).rev(), |(panel, out)| {
        let from_panel = |j: usize| &upper[j][(panel - j / PANEL) * PANEL..];
        transpose_into(&Vec::from_iter((0..panel * PANEL).map(from_panel)), out, 0);
    });
}
