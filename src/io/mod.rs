//! Files.

use crate::error::{Result, invalid};
use crate::model::Model;

impl Model {
    /// The model as bytes.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self.parts()).expect("a model serialises")
    }

    /// The model that [`Self::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self::new(
            postcard::from_bytes(bytes).map_err(|cause| invalid!("damaged model: {cause}"))?,
        ))
    }
}
