//! The products of matrices that a warp holds between its lanes, in the tiles of [`super::matrix`].

use std::array;

use super::lanewise::INTEGERS;
use super::matrix::by_whole_warp;
use super::{Execute, Operands};
use crate::float::{BF16, F16, F32, F64, Format, Rounding, TF32};
use crate::lanes::EVERY_LANE;
use crate::narrow::NARROW;
use crate::registers::{Registers, Row};
use crate::tensor::{self, COLUMNS, Term, Terms};

/// The rows of A and C, and the length of each sum.
#[rustfmt::skip]
const SHAPES: &[(&str, (usize, usize))] = &[
    ("1684", (16, 4)), ("1688", (16, 8)), ("16816", (16, 16)), ("16832", (16, 32)), ("16864", (16, 64)), ("8816", (8, 16)),
    ("88128", (8, 128)), ("168128", (16, 128)), ("168256", (16, 256)),
    ("8x8x4", (8, 4)), ("16x8x4", (16, 4)), ("16x8x8", (16, 8)), ("16x8x16", (16, 16)),
];
const LONGEST_SUM: usize = 64;
const LONGEST_FLOAT_SUM: usize = 32;

/// The operands of `D = A * B + C`. B is held by columns.
///
/// A and B are read in cells, which are a lane's share of a tile: a word, or a double.
#[derive(Clone, Copy)]
struct Product {
    rows: usize,
    /// The elements and the cells in a row of A.
    length: usize,
    cells: usize,
    /// The bits of an element of C and D.
    sum_bits: usize,
    d: [Row; 8],
    a: [Row; 16],
    b: [Row; 8],
    c: [Row; 8],
    sparsity: Option<Sparsity>,
}

/// Which two of each four units of A are held. The others are zeros.
#[derive(Clone, Copy)]
struct Sparsity {
    /// Four bits for each four units.
    places: Row,
    /// The first lane of each four that holds them.
    lane: usize,
    /// A byte for bytes, and otherwise a half.
    unit_bits: usize,
}

impl Product {
    fn take(o: &mut Operands<'_>, factor_bits: usize, sum_bits: usize) -> Option<Product> {
        let (rows, length) = o.pick(SHAPES)?;
        let words = |elements: usize, bits: usize| (elements * bits / 1024) as u16;
        let sum_words = words(rows * COLUMNS, sum_bits);
        let (cells, is_sparse) = (length * factor_bits / factor_bits.max(32), o.has("SP"));
        let unit_bits = factor_bits.min(16);
        // The places of two rows take this many lanes.
        let holders = cells * 2 / unit_bits;
        Some(Product {
            rows,
            length,
            cells,
            sum_bits,
            d: o.outputs(sum_words)?,
            a: o.inputs(words(rows * length, factor_bits) >> u8::from(is_sparse))?,
            b: o.inputs(words(COLUMNS * length, factor_bits))?,
            c: o.inputs(sum_words)?,
            sparsity: match is_sparse {
                true => Some(Sparsity {
                    places: o.inputs::<1>(1)?[0],
                    lane: Some(o.immediate()? as usize * holders).filter(|&lane| lane < 4)?,
                    unit_bits,
                }),
                false => None,
            },
        })
    }

    /// A lane's share of one tile of an operand.
    #[inline(always)]
    fn cell(&self, registers: &Registers, rows: &[Row], tile: usize, lane: usize) -> u64 {
        let word = |index: usize| u64::from(registers.row(rows[index])[lane]);
        match self.sum_bits {
            64 => word(2 * tile + 1) << 32 | word(2 * tile),
            _ => word(tile),
        }
    }

    #[inline(always)]
    fn a(&self, registers: &Registers, m: usize, cell: usize) -> u64 {
        let Some(Sparsity {
            places,
            lane,
            unit_bits,
        }) = self.sparsity
        else {
            return self.held(registers, m, cell);
        };
        let (four, within) = (cell * 8 / unit_bits, cell * 32 % (4 * unit_bits));
        let (holder, shift) = match unit_bits {
            8 => (four / 8 * 2 + m / 8, four % 8 * 4),
            _ => (four / 4, four % 4 * 4 + m / 8 * 16),
        };
        let places = registers.row(places)[m % 8 * 4 + lane + holder] >> shift;
        let pair = self.held(registers, m, cell / 2) >> (four * 2 * unit_bits % 32);
        let unit = |n: usize| {
            (pair >> (n * unit_bits) & ((1 << unit_bits) - 1))
                << ((places as usize >> (2 * n) & 3) * unit_bits)
        };
        (unit(0) | unit(1)) >> within & 0xffff_ffff
    }

    #[inline(always)]
    fn held(&self, registers: &Registers, m: usize, cell: usize) -> u64 {
        self.cell(
            registers,
            &self.a,
            cell / 4 * (self.rows / 8) + m / 8,
            m % 8 * 4 + cell % 4,
        )
    }

    #[inline(always)]
    fn b(&self, registers: &Registers, n: usize, cell: usize) -> u64 {
        self.cell(registers, &self.b, cell / 4, n * 4 + cell % 4)
    }

    /// The lane that holds an element of C or D, and the element's first bit among its registers.
    #[inline(always)]
    fn place(&self, m: usize, n: usize) -> (usize, usize) {
        (m % 8 * 4 + n / 2, (m / 8 * 2 + n % 2) * self.sum_bits)
    }

    /// Gives `sums` each row's number and its elements of C, and writes what it returns to D.
    #[inline(always)]
    fn each_row(
        &self,
        registers: &mut Registers,
        mut sums: impl FnMut(&Registers, usize, [u64; COLUMNS]) -> [u64; COLUMNS],
    ) {
        let mut d = [[0; 32]; 8];
        for m in 0..self.rows {
            let mut c = [0; COLUMNS];
            for (n, c) in c.iter_mut().enumerate() {
                let (lane, bit) = self.place(m, n);
                let tile = if self.sum_bits == 64 {
                    bit / 64
                } else {
                    bit / 32
                };
                *c = self.cell(registers, &self.c, tile, lane) >> (bit % 32);
            }
            for (n, sum) in sums(registers, m, c).into_iter().enumerate() {
                let (lane, bit) = self.place(m, n);
                d[bit / 32][lane] |= (sum as u32) << (bit % 32);
                if self.sum_bits == 64 {
                    d[bit / 32 + 1][lane] = (sum >> 32) as u32;
                }
            }
        }
        for (to, words) in self.d.into_iter().zip(&d) {
            registers.write(to, words, EVERY_LANE);
        }
    }
}

/// IMMA.
pub(super) fn bytes(o: &mut Operands<'_>) -> Option<Execute> {
    let kinds: [_; 2] = Vec::from_iter(o.all(INTEGERS)).try_into().ok()?;
    let (saturates, product) = (o.has("SAT"), Product::take(o, 8, 32)?);
    let widen = move |side: usize, word: u64, to: &mut [i16]| {
        for (to, byte) in to.iter_mut().zip(word.to_le_bytes()) {
            *to = if kinds[side].signed {
                (byte as i8).into()
            } else {
                byte.into()
            };
        }
    };
    by_whole_warp(move |registers, _| {
        let mut b = [[0; LONGEST_SUM]; COLUMNS];
        for (n, column) in b.iter_mut().enumerate() {
            for (cell, to) in column.chunks_mut(4).take(product.cells).enumerate() {
                widen(1, product.b(registers, n, cell), to);
            }
        }
        product.each_row(registers, |registers, m, mut sums| {
            let mut a = [0; LONGEST_SUM];
            for (cell, to) in a.chunks_mut(4).take(product.cells).enumerate() {
                widen(0, product.a(registers, m, cell), to);
            }
            for (sum, b) in sums.iter_mut().zip(&b) {
                let terms = a.iter().zip(b).map(|(&a, &b)| i32::from(a) * i32::from(b));
                let (dot, c) = (terms.fold(0, i32::wrapping_add), *sum as i32);
                *sum = if saturates {
                    dot.saturating_add(c)
                } else {
                    dot.wrapping_add(c)
                } as u64;
            }
            sums
        });
        Ok(())
    })
}

/// BMMA counts the bits that a row and a column share.
pub(super) fn bits(o: &mut Operands<'_>) -> Option<Execute> {
    let product = Product::take(o, 1, 32)?;
    by_whole_warp(move |registers, _| {
        product.each_row(registers, |registers, m, c| {
            array::from_fn(|n| {
                let both = |cell| product.a(registers, m, cell) & product.b(registers, n, cell);
                c[n] + u64::from(
                    (0..product.cells)
                        .map(|cell| both(cell).count_ones())
                        .sum::<u32>(),
                )
            })
        });
        Ok(())
    })
}

/// DMMA, which is a chain of fused multiply-adds.
pub(super) fn doubles(o: &mut Operands<'_>) -> Option<Execute> {
    let (rounding, product) = (o.rounding(), Product::take(o, 64, 64)?);
    by_whole_warp(move |registers, _| {
        product.each_row(registers, |registers, m, c| {
            array::from_fn(|n| {
                (0..product.cells).fold(c[n], |sum, k| {
                    let terms = [product.a(registers, m, k), product.b(registers, n, k), sum];
                    F64.fused(terms.map(f64::from_bits), rounding)
                })
            })
        });
        Ok(())
    })
}

/// HMMA.
pub(super) fn halves(o: &mut Operands<'_>) -> Option<Execute> {
    if o.has("TF32") {
        floats::<32>(o, |_, bits| TF32.split(bits >> 13))
    } else if o.has("BF16") {
        floats::<16>(o, |_, bits| BF16.split(bits))
    } else {
        floats::<16>(o, |_, bits| F16.split(bits))
    }
}

/// QMMA. Its factors are widened to halves, as the code for Hopper does.
pub(super) fn quarters(o: &mut Operands<'_>) -> Option<Execute> {
    let formats: [_; 2] = Vec::from_iter(o.all(NARROW)).try_into().ok()?;
    let terms: [[Term; 256]; 2] = formats.map(|format| {
        array::from_fn(|bits| F16.split(F16.bits(format.value(bits as u64), Rounding::Nearest)))
    });
    floats::<8>(o, move |side, bits| terms[side][bits as usize % 256])
}

/// `factor` reads an element of A (0) or B (1). C is one more row of B, with a factor of 1.
fn floats<const BITS: usize>(
    o: &mut Operands<'_>,
    factor: impl Fn(usize, u64) -> Term + Send + Sync + 'static,
) -> Option<Execute> {
    match o.pick(&[("F16", F16), ("F32", F32)])? {
        F16 => floats_into::<BITS, 16>(o, factor),
        _ => floats_into::<BITS, 32>(o, factor),
    }
}

/// The sizes are constants, so that each format gets loops of its own.
fn floats_into<const BITS: usize, const SUM_BITS: usize>(
    o: &mut Operands<'_>,
    factor: impl Fn(usize, u64) -> Term + Send + Sync + 'static,
) -> Option<Execute> {
    let product = Product::take(o, BITS, SUM_BITS)?;
    let length = product.length;
    by_whole_warp(move |registers, context| {
        let format = if SUM_BITS == 16 { F16 } else { F32 };
        let product = Product {
            sum_bits: SUM_BITS,
            ..product
        };
        let mut a = [(1.0, 0); LONGEST_FLOAT_SUM + 1];
        let mut b = [Terms::default(); LONGEST_FLOAT_SUM + 1];
        for (cell, rows) in b[..length].chunks_exact_mut(32 / BITS).enumerate() {
            for n in 0..COLUMNS {
                let word = product.b(registers, n, cell);
                for (index, row) in rows.iter_mut().enumerate() {
                    row.set(n, factor(1, word >> (index * BITS)));
                }
            }
        }
        product.each_row(registers, |registers, m, mut elements| {
            for (cell, terms) in a[..length].chunks_exact_mut(32 / BITS).enumerate() {
                let word = product.a(registers, m, cell);
                for (index, term) in terms.iter_mut().enumerate() {
                    *term = factor(0, word >> (index * BITS));
                }
            }
            for (n, &bits) in elements.iter().enumerate() {
                b[length].set(n, format.split(bits));
            }
            let (sums, is_cut) = tensor::row(&a[..=length], &b);
            let inexact = &mut context.approximation.inexact;
            for (element, sum) in elements.iter_mut().zip(sums) {
                *element = round_sum(format, sum);
                *inexact = *inexact || is_cut || format.value(*element) != sum;
            }
            elements
        });
        Ok(())
    })
}

/// A sum is rounded to the nearest half, but cut to a float.
#[inline(always)]
fn round_sum(format: Format, sum: f64) -> u64 {
    if format != F32 || sum.is_nan() {
        return format.bits(sum, Rounding::Nearest);
    }
    let nearest = sum as f32;
    let is_outward = (f64::from(nearest).abs() > sum.abs()) & (sum.abs() < 2f64.powi(128));
    u64::from(nearest.to_bits() - u32::from(is_outward))
}
