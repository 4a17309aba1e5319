//! The named tuples in which Python describes a machine and labels.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::error::invalid;
use crate::{Formulation, Labels, Multiclass};

#[derive(FromPyObject)]
pub(super) struct FormulationSpec {
    name: String,
    c: f64,
    nu: f64,
    epsilon: f64,
    quantile: f64,
}

impl FormulationSpec {
    pub(super) fn parse(&self) -> crate::Result<Formulation> {
        let Self { ref name, c, nu, epsilon, quantile } = *self;
        let all = [
            Formulation::CSvc { c },
            Formulation::NuSvc { nu },
            Formulation::Svr { c, epsilon },
            Formulation::NuSvr { c, nu },
            Formulation::OneClass { nu },
            Formulation::Svdd { nu },
            Formulation::QuantileSvr { c, quantile },
        ];
        let named = all.into_iter().find(|&formulation| estimator_name(formulation) == name);
        named.ok_or_else(|| invalid!("there is no formulation named {name:?}"))
    }
}

pub(super) fn estimator_name(formulation: Formulation) -> &'static str {
    match formulation {
        Formulation::CSvc { .. } => "SVC",
        Formulation::NuSvc { .. } => "NuSVC",
        Formulation::Svr { .. } => "SVR",
        Formulation::NuSvr { .. } => "NuSVR",
        Formulation::OneClass { .. } => "OneClassSVM",
        Formulation::Svdd { .. } => "SVDD",
        Formulation::QuantileSvr { .. } => "QuantileSVR",
    }
}

#[derive(FromPyObject)]
pub(super) struct LabelSpec<'py> {
    labels: PyReadonlyArray1<'py, u32>,
    class_weights: PyReadonlyArray1<'py, f64>,
    one_vs_rest: bool,
    calibration_seed: Option<u64>,
}

impl LabelSpec<'_> {
    pub(super) fn parse(&self) -> PyResult<Labels<'_>> {
        let Self { labels, class_weights, one_vs_rest, calibration_seed } = self;
        Ok(Labels {
            labels: labels.as_slice()?,
            class_weights: class_weights.as_slice()?,
            multiclass: if *one_vs_rest { Multiclass::OneVsRest } else { Multiclass::OneVsOne },
            calibration: *calibration_seed,
        })
    }
}
