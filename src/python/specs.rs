//! The tuples in which Python describes a kernel, a machine and labels.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;

use crate::error::invalid;
use crate::{Family, FamilyDescription, Formulation, Gamma, Labels, Multiclass};

#[derive(FromPyObject)]
pub(super) enum GammaSpec {
    Value(f64),
    Rule(String),
}

/// Python's `(name, gamma, degree, coef0, order)`.
#[derive(FromPyObject)]
pub(super) struct KernelSpec(String, GammaSpec, u32, f64, f64);

impl KernelSpec {
    pub(super) fn parse(&self) -> crate::Result<(Family, Gamma)> {
        let Self(name, gamma, degree, coef0, order) = self;
        let gamma = match gamma {
            GammaSpec::Value(value) => Gamma::Value(*value),
            GammaSpec::Rule(rule) if rule == "scale" => Gamma::Scale,
            GammaSpec::Rule(_) => Gamma::Auto,
        };
        Ok((
            Family::named(FamilyDescription {
                name,
                degree: *degree,
                coef0: *coef0,
                order: *order,
            })?,
            gamma,
        ))
    }
}

/// Python's `(name, C, nu, epsilon)`.
#[derive(FromPyObject)]
pub(super) struct FormulationSpec(String, f64, f64, f64);

impl FormulationSpec {
    pub(super) fn parse(&self) -> crate::Result<Formulation> {
        let Self(ref name, c, nu, epsilon) = *self;
        let all = [
            Formulation::CSvc { c },
            Formulation::NuSvc { nu },
            Formulation::Svr { c, epsilon },
            Formulation::NuSvr { c, nu },
            Formulation::OneClass { nu },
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
    }
}

/// Python's `(labels, class weights, one-vs-rest, calibration seed)`.
#[derive(FromPyObject)]
pub(super) struct LabelSpec<'py>(
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, f64>,
    bool,
    Option<u64>,
);

impl LabelSpec<'_> {
    pub(super) fn parse(&self) -> PyResult<Labels<'_>> {
        let Self(labels, class_weights, rest, calibration) = self;
        Ok(Labels {
            labels: labels.as_slice()?,
            class_weights: class_weights.as_slice()?,
            multiclass: if *rest { Multiclass::OneVsRest } else { Multiclass::OneVsOne },
            calibration: *calibration,
        })
    }
}
