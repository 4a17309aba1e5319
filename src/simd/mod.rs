//! Vector code: one generic body, run at the best level that the processor has.

mod buffer;
mod math;
mod slices;
mod transpose;

use std::sync::LazyLock;

use fearless_simd::{Fallback, Level, SimdFloatElement};

pub(crate) use buffer::Buffer;
pub(crate) use fearless_simd::prelude::*;
pub(crate) use math::Math;
pub(crate) use slices::{
    add_combination, add_scaled, add_widened, add_with_sizes, all_finite, dot, prefetch,
};
pub(crate) use transpose::{sum_lanes, transpose, transpose_into};

/// The widest vector of `T` at level `S`.
pub(crate) type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// Lengths that are a multiple of this fill whole vectors at every level.
pub(crate) const MAX_LANES: usize = 16;

/// The instruction sets that we compile for.
#[derive(Clone, Copy)]
pub(crate) enum Isa {
    Scalar(Fallback),
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::x86::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::aarch64::Neon),
}

pub(crate) static ISA: LazyLock<(Isa, &str)> = LazyLock::new(|| {
    let cap = std::env::var("SVMRS_SIMD").unwrap_or_default();
    let level = if cap == "scalar" { Level::fallback() } else { Level::new() };
    #[cfg(target_arch = "x86_64")]
    if let Some(token) = level.as_avx512().filter(|_| cap != "avx2") {
        return (Isa::Avx512(token), "avx512");
    } else if let Some(token) = level.as_avx2() {
        return (Isa::Avx2(token), "avx2");
    }
    #[cfg(target_arch = "aarch64")]
    if let Some(token) = level.as_neon() {
        return (Isa::Neon(token), "neon");
    }
    (Isa::Scalar(Fallback::new()), "scalar")
});

/// The vector instructions in use: `avx512`, `avx2`, `neon` or `scalar`.
///
/// The environment variable `SVMRS_SIMD=avx2|scalar`, read once, caps the level.
pub fn simd_level() -> &'static str {
    ISA.1
}

/// Evaluates the body with `simd` bound to the current level's token. Whatever the body calls must
/// be `#[inline(always)]` to be compiled for that level.
///
/// `vectorized!(try body)` is for a loop that uses `?`, and gives a `Result`.
macro_rules! vectorized {
    (try $body:expr) => {
        vectorized!(_ => {
            $body;
            $crate::error::Result::Ok(())
        })
    };
    ($simd:pat => $body:expr) => {
        match $crate::simd::ISA.0 {
            $crate::simd::Isa::Scalar(token) => vectorized!(token, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx2(token) => vectorized!(token, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Isa::Avx512(token) => vectorized!(token, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::simd::Isa::Neon(token) => vectorized!(token, $simd, $body),
        }
    };
    ($token:ident, $simd:pat, $body:expr) => {
        fearless_simd::Simd::vectorize(
            $token,
            #[inline(always)]
            || {
                let $simd = $token;
                $body
            },
        )
    };
}
pub(crate) use vectorized;

/// `f32` or `f64`.
pub trait Real: SimdFloatElement + bytemuck::Pod + Send + Sync {
    /// The largest relative error of one rounding.
    const ROUNDOFF: f64 = 1.0 / (2u64 << Self::MANTISSA_BITS) as f64;
    /// The stored bits of the mantissa.
    const MANTISSA_BITS: u32;
    /// The exponent's bias.
    const BIAS: f64;
    /// Coefficients, highest first, of q in 2^f ≈ 1 + f q(f) for |f| ≤ ½ (Chebyshev fits).
    const EXP2: &[f64];

    /// The most that the vector `exp2` is off by, in roundoffs of its result. The remainder of
    /// Chebyshev interpolation bounds the polynomial's error by 5, and its operations add under 7.
    const EXP2_ROUNDINGS: f64 = 12.0;

    /// The nearest value.
    fn of(value: f64) -> Self;
    /// The same value as an `f64`.
    fn wide(self) -> f64;
    /// The value with these low bits.
    fn from_pattern(bits: u64) -> Self;
    /// The value's bits.
    fn pattern(self) -> u64;
}

impl Real for f32 {
    const MANTISSA_BITS: u32 = 23;
    const BIAS: f64 = 127.0;
    const EXP2: &[f64] = &[
        0.0013381302537320797,
        0.009666368515385448,
        0.05550381013796457,
        0.2402234903802036,
        std::f64::consts::LN_2,
    ];

    #[inline(always)]
    fn of(value: f64) -> Self {
        value as f32
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        self.into()
    }
    #[inline(always)]
    fn from_pattern(bits: u64) -> Self {
        f32::from_bits(bits as u32)
    }
    #[inline(always)]
    fn pattern(self) -> u64 {
        self.to_bits().into()
    }
}

impl Real for f64 {
    const MANTISSA_BITS: u32 = 52;
    const BIAS: f64 = 1023.0;
    const EXP2: &[f64] = &[
        4.4549605981865186e-10,
        7.072585949269223e-09,
        1.0178062445845774e-07,
        1.321544258792169e-06,
        1.525273382983612e-05,
        0.0001540353044173605,
        0.0013333558146416936,
        0.009618129107606888,
        0.0555041086648216,
        0.24022650695910097,
        std::f64::consts::LN_2,
    ];

    #[inline(always)]
    fn of(value: f64) -> Self {
        value
    }
    #[inline(always)]
    fn wide(self) -> f64 {
        self
    }
    #[inline(always)]
    fn from_pattern(bits: u64) -> Self {
        f64::from_bits(bits)
    }
    #[inline(always)]
    fn pattern(self) -> u64 {
        self.to_bits()
    }
}

/// Loads vector number `index` of a slice.
#[inline(always)]
pub(crate) fn load<S: Simd, T: Real>(simd: S, slice: &[T], index: usize) -> Vector<T, S> {
    let lanes = Vector::<T, S>::LEN;
    Vector::<T, S>::from_slice(simd, &slice[index * lanes..(index + 1) * lanes])
}

/// Stores vector number `index` of a slice.
#[inline(always)]
pub(crate) fn store<S: Simd, V: SimdFloat<S>>(vector: V, slice: &mut [V::Element], index: usize) {
    vector.store_slice(&mut slice[index * V::LEN..(index + 1) * V::LEN]);
}

#[inline(always)]
pub(crate) fn splat<S: Simd, T: Real>(simd: S, value: T) -> Vector<T, S> {
    Vector::<T, S>::splat(simd, value)
}
