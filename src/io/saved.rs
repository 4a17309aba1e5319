//! The frame of a saved model, which is the same in every version: magic, version, length, body
//! and checksum. `docs/files.md` gives the layout.

use std::ops::Range;

use bytemuck::pod_read_unaligned;

use super::{version1, version2};
use crate::error::{Result, ensure, invalid};
use crate::model::Model;

/// The version that this release writes. It reads this one and all before it.
pub const FORMAT_VERSION: u32 = 2;

/// The high bit and the line end show whether a transfer treated the file as text.
const MAGIC: &[u8; 8] = b"\x89SVMRS\r\n";
const VERSION_FIELD: Range<usize> = 8..12;
const LENGTH_FIELD: Range<usize> = 12..20;
const HEADER_LEN: usize = LENGTH_FIELD.end;
const CHECKSUM_LEN: usize = 4;

/// The contents of a saved model, from this crate or from the Python package.
///
/// ```
/// use svmrs::{Control, Matrix, Order, Output, Queries, io::Saved};
///
/// let saved = Saved::from_bytes(&std::fs::read("tests/models/v1/svc.svmrs")?)?;
/// let x = Matrix::dense(&[4.0, 0.0][..], [1, 2], Order::Rows)?;
/// let class = saved.model.predict(Queries::Samples(&x), Output::Labels, &Control::default())?;
/// assert_eq!(saved.class_names[class[0] as usize], "east");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Saved {
    /// Everything that prediction needs.
    pub model: Model,
    /// The label of each class number, as text; empty if there are none.
    pub class_names: Vec<String>,
    /// The Python estimator's parameters and attributes, as JSON; empty if there is none.
    pub description: String,
}

impl Saved {
    /// Reads and checks a file of any version up to [`FORMAT_VERSION`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (version, body) = open_frame(bytes)?;
        ensure!(
            version <= FORMAT_VERSION,
            "the model has format version {version}, and this release reads up to version \
             {FORMAT_VERSION}; upgrade svmrs"
        );
        let saved = match version {
            1 => version1::decode(body),
            2 => version2::decode(body),
            _ => Err(invalid!("there is no format version {version}")),
        };
        saved.and_then(Self::checked).map_err(|cause| invalid!("the model is invalid: {cause}"))
    }

    fn checked(self) -> Result<Self> {
        let (names, classes) =
            (self.class_names.len(), self.model.classes().map_or(0, |classes| classes.len()));
        ensure!(names == 0 || names == classes, "it has {names} names for {classes} classes");
        Ok(self)
    }
}

impl Model {
    /// The model in the format of saved files.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.to_described_bytes(&[], "")
    }

    /// The same, with the other fields of [`Saved`].
    pub fn to_described_bytes(&self, class_names: &[String], description: &str) -> Vec<u8> {
        let mut bytes = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes(), &[0; 8]].concat();
        bytes = version2::encode(self, class_names, description, bytes);
        let body_len = (bytes.len() - HEADER_LEN) as u64;
        bytes[LENGTH_FIELD].copy_from_slice(&body_len.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// The model in a saved file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Saved::from_bytes(bytes)?.model)
    }
}

/// The version and the body, once the length and the checksum agree with them.
fn open_frame(bytes: &[u8]) -> Result<(u32, &[u8])> {
    let found = bytes.len();
    let hint = match bytes {
        [b's', b'v', b'm', b'_', ..] => {
            "; it looks like a LIBSVM model, for the reader of LIBSVM models"
        }
        [0x80, ..] => "; it looks like a pickle",
        _ => "",
    };
    ensure!(
        MAGIC.starts_with(&bytes[..found.min(MAGIC.len())]),
        "this is not a saved svmrs model{hint}"
    );
    let Some(header) = bytes.first_chunk::<HEADER_LEN>() else {
        return Err(invalid!("the model is truncated: it has only {found} bytes"));
    };
    let version = u32::from_le_bytes(pod_read_unaligned(&header[VERSION_FIELD]));
    let body_len = u64::from_le_bytes(pod_read_unaligned(&header[LENGTH_FIELD]));
    let expected = u128::from(body_len) + (HEADER_LEN + CHECKSUM_LEN) as u128;
    let fault = if (found as u128) < expected { "truncated" } else { "corrupt" };
    ensure!(
        found as u128 == expected,
        "the model is {fault}: it has {found} bytes, and its header promises {expected}"
    );
    let (covered, checksum) = bytes.split_at(found - CHECKSUM_LEN);
    ensure!(
        crc32fast::hash(covered).to_le_bytes() == checksum,
        "the model is corrupt: its checksum does not match"
    );
    Ok((version, &covered[HEADER_LEN..]))
}
