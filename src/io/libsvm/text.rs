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
    let value = fast_float2::parse(word).ok().or_else(|| hexadecimal(word));
    value.filter(|value| value.is_finite())
}

/// A number such as `-0x1.8p3`, which C prints with `%a` and LIBSVM reads.
#[cold]
fn hexadecimal(word: &[u8]) -> Option<f64> {
    let word = str::from_utf8(word).ok()?.to_ascii_lowercase();
    let (sign, unsigned) = word.split_once("0x")?;
    let (digits, exponent) = unsigned.split_once('p').unwrap_or((unsigned, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let digits = Some([whole, fraction].concat()).filter(|digits| !digits.starts_with('+'))?;
    let mantissa = u128::from_str_radix(&digits, 16).ok()? as f64;
    let exponent = f64::from(exponent.parse::<i16>().ok()?) - 4.0 * fraction.len() as f64;
    // The power is applied in halves, since the whole may underflow where the number does not.
    let half = (exponent / 2.0).floor();
    let value = mantissa * half.exp2() * (exponent - half).exp2();
    match sign {
        "" | "+" => Some(value),
        "-" => Some(-value),
        _ => None,
    }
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
            let (index, value, after) = plain_entry(rest).map_or_else(|| any_entry(rest), Ok)?;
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

/// The quick reading of [`any_entry`], for an entry that is written in the usual way.
#[inline]
fn plain_entry(text: &[u8]) -> Option<(u32, f64, &[u8])> {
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

/// The `index:value` that starts the text, and the text from the next word on. As in svm-train,
/// the index may have a sign, and spaces may follow the colon.
#[cold]
fn any_entry(text: &[u8]) -> Result<(u32, f64, &[u8])> {
    let word = Line(text).next().unwrap_or_default();
    let colon = memchr::memchr(b':', word).ok_or_else(|| {
        invalid!(
            "expected index:value, found {}; a table of plain columns is not LIBSVM's format",
            quoted(word)
        )
    })?;
    let mut rest = Line(text[colon + 1..].trim_ascii_start());
    let value = rest.next().and_then(finite);
    let shown = || quoted(text[..text.len() - rest.0.len()].trim_ascii_end());
    let index = str::from_utf8(&word[..colon]).ok().and_then(|index| index.parse::<i128>().ok());
    let Some(index @ 0..) = index else {
        return Err(invalid!("the index in {} is not a whole number from 0 up", shown()));
    };
    let value = value.ok_or_else(|| invalid!("the value in {} is not a finite number", shown()))?;
    ensure!(
        index <= LARGEST_INDEX.into(),
        "the index in {} is too large; the limit is {LARGEST_INDEX}",
        shown()
    );
    Ok((index as u32, value, rest.0))
}
