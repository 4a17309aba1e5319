//! Reading lines, numbers and `index:value` lists, which data files and model files share.

use crate::error::{Error, Result, ensure, invalid};

/// LIBSVM's indices are C ints, and so is a count of columns that starts from zero.
pub(super) const LARGEST_INDEX: u32 = i32::MAX as u32 - 1;

/// The lines that hold something, with their numbers. A line ends with LF, CRLF or CR.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, Line<'_>)> {
    let mut rest = text;
    let all = std::iter::from_fn(move || {
        let end = memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
        let (line, tail) = (!rest.is_empty()).then(|| rest.split_at(end))?;
        rest = tail.strip_prefix(b"\r\n").or(tail.get(1..)).unwrap_or_default();
        // Joining files leaves byte-order marks on later lines too.
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        Some(Line(line[..memchr::memchr(b'#', line).unwrap_or(line.len())].trim_ascii()))
    });
    (1..).zip(all).filter(|(_, line)| !line.0.is_empty())
}

pub(super) fn at_line(number: usize) -> impl Fn(Error) -> Error {
    move |cause| invalid!("line {number}: {cause}")
}

/// What is left of a line, from the start of a word.
#[derive(Clone, Copy)]
pub(super) struct Line<'a>(pub(super) &'a [u8]);

impl<'a> Iterator for Line<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let end = self.0.iter().position(u8::is_ascii_whitespace).unwrap_or(self.0.len());
        let (word, rest) = self.0.split_at(end);
        self.0 = rest.trim_ascii_start();
        (end > 0).then_some(word)
    }
}

/// The start of a word, fit for a message.
pub(super) fn quoted(word: &[u8]) -> String {
    let more = if word.len() > 40 { "..." } else { "" };
    format!("{:?}{more}", String::from_utf8_lossy(&word[..word.len().min(40)]))
}

pub(super) fn finite(word: &[u8]) -> Option<f64> {
    fast_float2::parse(word).ok().filter(|value: &f64| value.is_finite())
}

/// CSR parts whose columns are the indices as the file has them. Zeros are not stored.
#[derive(Clone, Debug, PartialEq)]
pub struct Rows {
    /// The values, row after row.
    pub values: Vec<f64>,
    /// The index of each value.
    pub indices: Vec<u32>,
    /// Where each row starts, and the last one ends.
    pub starts: Vec<usize>,
    /// The largest index, even if its value was zero.
    pub largest_index: u32,
    /// The first line that has the index 0.
    pub line_with_zero: Option<usize>,
}

impl Default for Rows {
    fn default() -> Self {
        let (values, indices) = Default::default();
        Self { values, indices, starts: vec![0], largest_index: 0, line_with_zero: None }
    }
}

impl Rows {
    /// Reads the rest of a line as a row.
    pub(super) fn push(&mut self, number: usize, Line(mut rest): Line) -> Result<()> {
        let mut least = 0;
        while !rest.is_empty() {
            let Some((index, value, after)) = entry(rest) else {
                return Err(entry_fault(Line(rest).next().unwrap_or_default()));
            };
            ensure!(index >= least, "index {index} follows {}; indices must ascend", least - 1);
            if index == 0 {
                self.line_with_zero.get_or_insert(number);
            }
            if value != 0.0 {
                self.indices.push(index);
                self.values.push(value);
            }
            (least, rest) = (index + 1, after);
        }
        self.largest_index = self.largest_index.max(least.saturating_sub(1));
        self.starts.push(self.values.len());
        Ok(())
    }
}

/// The `index:value` that starts the text, and the text from the next word on.
#[inline]
fn entry(text: &[u8]) -> Option<(u32, f64, &[u8])> {
    let (index, digits) = leading_digits(text);
    let text = text[digits..].strip_prefix(b":")?;
    // Counts and flags are the commonest values, and need no float parser.
    let (value, len) = match leading_digits(text) {
        (whole, len @ 1..) if text.get(len).is_none_or(|&byte| byte == b' ') => (whole as f64, len),
        _ => fast_float2::parse_partial(text).ok()?,
    };
    let ends = text.get(len).is_none_or(u8::is_ascii_whitespace);
    (digits > 0 && index <= LARGEST_INDEX.into() && value.is_finite() && ends)
        .then(|| (index as u32, value, text[len..].trim_ascii_start()))
}

/// The value and the count of up to 15 leading digits, which a float holds exactly.
#[inline]
fn leading_digits(text: &[u8]) -> (u64, usize) {
    let digits = text.iter().take(15).take_while(|byte| byte.is_ascii_digit());
    digits.fold((0, 0), |(value, len), digit| (10 * value + u64::from(digit - b'0'), len + 1))
}

#[cold]
fn entry_fault(word: &[u8]) -> Error {
    let shown = quoted(word);
    let Some(colon) = memchr::memchr(b':', word) else {
        return invalid!(
            "expected index:value, found {shown}; a table of plain columns is not LIBSVM's format"
        );
    };
    let (index, value) = (&word[..colon], &word[colon + 1..]);
    if index.is_empty() || !index.iter().all(u8::is_ascii_digit) {
        invalid!("the index in {shown} is not a whole number from 0 up")
    } else if finite(value).is_some() {
        invalid!("the index in {shown} is too large; the limit is {LARGEST_INDEX}")
    } else {
        invalid!("the value in {shown} is not a finite number")
    }
}
