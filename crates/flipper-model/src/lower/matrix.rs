//! Matrices that a warp holds between its lanes.
//!
//! A register holds a tile of eight rows, each in four lanes.

use std::array;

use super::access::Address;
use super::{Context, Execute, Operands};
use crate::End;
use crate::float::{BF16, F16, F32, F64, Format, Rounding};
use crate::lanes::{self, EVERY_LANE, Lanes};
use crate::narrow::NARROW;
use crate::registers::{Registers, Row};
use crate::spaces::Space;
use crate::tensor::{self, COLUMNS, Terms};

/// The rows of A and C, and the length of each sum.
#[rustfmt::skip]
const SHAPES: &[(&str, (usize, usize))] = &[
    ("1684", (16, 4)), ("1688", (16, 8)), ("16816", (16, 16)), ("16832", (16, 32)), ("16864", (16, 64)), ("8816", (8, 16)),
    ("88128", (8, 128)), ("168128", (16, 128)), ("168256", (16, 256)),
    ("8x8x4", (8, 4)), ("16x8x4", (16, 4)), ("16x8x8", (16, 8)), ("16x8x16", (16, 16)),
];
const LONGEST_FLOAT_SUM: usize = 32;

/// An instruction whose result is undefined unless all 32 lanes issue it together.
fn by_whole_warp(
    execute: impl Fn(&mut Registers, &mut Context<'_>) -> Result<(), End> + Send + Sync + 'static,
) -> Option<Execute> {
    Some(Box::new(move |registers, context, mask| match mask {
        EVERY_LANE => execute(registers, context),
        _ => Err(End::Unmodelled(format!(
            "it needs the whole warp, and only lanes {mask:08x} are here"
        ))),
    }))
}

/// Transposes a tile of halves.
fn transpose(tile: &Lanes) -> Lanes {
    lanes::compute(|lane| {
        let half = |row: usize| tile[4 * row + lane / 8] >> (lane / 4 % 2 * 16) & 0xffff;
        half(lane % 4 * 2 + 1) << 16 | half(lane % 4 * 2)
    })
}

/// LDSM and STSM. Each lane gives the address of one row.
pub(super) fn access(o: &mut Operands<'_>) -> Option<Execute> {
    let (count, transposes) = (o.pick(&[("2", 2), ("4", 4)]).unwrap_or(1), o.has("MT88"));
    let arrange = move |tile: Lanes| if transposes { transpose(&tile) } else { tile };
    if o.instruction.name == "LDSM" {
        let (to, address): ([Row; 4], _) = (o.outputs(count)?, Address::take(o)?);
        return by_whole_warp(move |registers, context| {
            let addresses = address.of_lanes(registers);
            for (number, &to) in to[..count.into()].iter().enumerate() {
                let mut tile = [0; 32];
                for (lane, row) in (8 * number..).zip(tile.chunks_mut(4)) {
                    let bits = context
                        .spaces
                        .load(Space::Shared, lane, addresses[lane], 16)?;
                    row.copy_from_slice(&[0, 32, 64, 96].map(|shift| (bits >> shift) as u32));
                }
                registers.write(to, &arrange(tile), EVERY_LANE);
            }
            Ok(())
        });
    }
    let (address, from): (_, [Row; 4]) = (Address::take(o)?, o.inputs(count)?);
    by_whole_warp(move |registers, context| {
        let addresses = address.of_lanes(registers);
        for (number, &from) in from[..count.into()].iter().enumerate() {
            for (lane, row) in (8 * number..).zip(arrange(*registers.row(from)).chunks(4)) {
                let bits = row
                    .iter()
                    .rfold(0, |bits, &word| bits << 32 | u128::from(word));
                context
                    .spaces
                    .update(Space::Shared, lane, addresses[lane], 16, |_| bits)?;
            }
        }
        Ok(())
    })
}

/// MOVM transposes a tile, or widens a tile of nibbles into two of bytes.
pub(super) fn rearrange(o: &mut Operands<'_>) -> Option<Execute> {
    let widens = o.has("U4TO8");
    let (to, [from]): ([Row; 2], _) = (o.outputs(1 + u16::from(widens))?, o.inputs(1)?);
    by_whole_warp(move |registers, _| {
        let tile = *registers.row(from);
        let widened = |half: usize| {
            lanes::compute(|lane| {
                let nibbles = tile[lane & !3 | half << 1 | (lane % 4 / 2)] >> (lane % 2 * 16);
                u32::from_le_bytes([0, 4, 8, 12].map(|shift| (nibbles >> shift) as u8 & 15))
            })
        };
        let tiles = if widens {
            [0, 1].map(widened)
        } else {
            [transpose(&tile); 2]
        };
        for (to, tile) in to.into_iter().zip(&tiles) {
            registers.write(to, tile, EVERY_LANE);
        }
        Ok(())
    })
}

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

    #[inline]
    fn cell(&self, registers: &Registers, rows: &[Row], tile: usize, lane: usize) -> u64 {
        let word = |index: usize| u64::from(registers.row(rows[index])[lane]);
        match self.sum_bits {
            64 => word(2 * tile + 1) << 32 | word(2 * tile),
            _ => word(tile),
        }
    }

    #[inline]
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

    #[inline]
    fn held(&self, registers: &Registers, m: usize, cell: usize) -> u64 {
        self.cell(
            registers,
            &self.a,
            cell / 4 * (self.rows / 8) + m / 8,
            m % 8 * 4 + cell % 4,
        )
    }

    #[inline]
    fn b(&self, registers: &Registers, n: usize, cell: usize) -> u64 {
        self.cell(registers, &self.b, cell / 4, n * 4 + cell % 4)
    }

    /// The lane that holds an element of C or D, and the element's first bit among its registers.
    #[inline]
    fn place(&self, m: usize, n: usize) -> (usize, usize) {
        (m % 8 * 4 + n / 2, (m / 8 * 2 + n % 2) * self.sum_bits)
    }

    /// Gives `sums` each row's number and its elements of C, and writes what it returns to D.
    #[inline]
    fn each_row(
        &self,
        registers: &mut Registers,
        mut sums: impl FnMut(&Registers, usize, [u64; COLUMNS]) -> [u64; COLUMNS],
    ) {
        let mut d = [[0; 32]; 8];
        for m in 0..self.rows {
            let c = array::from_fn(|n| {
                let (lane, bit) = self.place(m, n);
                self.cell(registers, &self.c, bit / self.sum_bits.max(32), lane) >> (bit % 32)
            });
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

/// IMMA and BMMA.
pub(super) fn integers(o: &mut Operands<'_>) -> Option<Execute> {
    let (is_binary, saturates) = (o.has("POPC"), o.has("SAT"));
    let signs = Vec::from_iter(o.all(&[("U8", false), ("S8", true)]));
    let product = Product::take(o, if is_binary { 1 } else { 8 }, 32)?;
    let dot = move |a: u64, b: u64| -> i64 {
        let byte = |bits: u64, signed: bool| {
            if signed {
                (bits as i8).into()
            } else {
                i64::from(bits as u8)
            }
        };
        match signs[..] {
            [x, y] => [0, 8, 16, 24]
                .map(|shift| byte(a >> shift, x) * byte(b >> shift, y))
                .iter()
                .sum(),
            _ => (a & b).count_ones().into(),
        }
    };
    by_whole_warp(move |registers, _| {
        product.each_row(registers, |registers, m, c| {
            array::from_fn(|n| {
                let dots = (0..product.cells)
                    .map(|cell| dot(product.a(registers, m, cell), product.b(registers, n, cell)));
                match dots.sum::<i64>() + i64::from(c[n] as i32) {
                    sum if saturates => sum.clamp(i32::MIN.into(), i32::MAX.into()) as u64,
                    sum => sum as u64,
                }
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
        floats(o, 32, |_, bits| (F32.value(bits & !0x1fff), -126))
    } else if o.has("BF16") {
        floats(o, 16, |_, bits| (BF16.value(bits), -126))
    } else {
        floats(o, 16, |_, bits| (F16.value(bits), -14))
    }
}

/// QMMA.
pub(super) fn quarters(o: &mut Operands<'_>) -> Option<Execute> {
    let formats: [_; 2] = Vec::from_iter(o.all(NARROW)).try_into().ok()?;
    floats(o, 8, move |side, bits| {
        (formats[side].value(bits), formats[side].least_exponent())
    })
}

/// `factor` reads an element of A (0) or B (1), and gives its format's least exponent too.
#[inline]
fn floats(
    o: &mut Operands<'_>,
    bits: usize,
    factor: impl Fn(usize, u64) -> (f64, i32) + Send + Sync + 'static,
) -> Option<Execute> {
    let (format, sum_bits, least_exponent): (Format, _, _) =
        o.pick(&[("F16", (F16, 16, -14)), ("F32", (F32, 32, -126))])?;
    let product = Product::take(o, bits, sum_bits)?;
    let per_cell = 32 / bits;
    by_whole_warp(move |registers, context| {
        let mut b = [Terms::<COLUMNS>::ZEROS; LONGEST_FLOAT_SUM];
        for (cell, terms) in b.chunks_mut(per_cell).take(product.cells).enumerate() {
            for n in 0..COLUMNS {
                let word = product.b(registers, n, cell);
                for (index, terms) in terms.iter_mut().enumerate() {
                    let (value, least) = factor(1, word >> (index * bits));
                    terms.set(n, value, least);
                }
            }
        }
        product.each_row(registers, |registers, m, elements| {
            let (mut a, mut c) = (Terms::<LONGEST_FLOAT_SUM>::ZEROS, Terms::ZEROS);
            for cell in 0..product.cells {
                let word = product.a(registers, m, cell);
                for index in 0..per_cell {
                    let (value, least) = factor(0, word >> (index * bits));
                    a.set(cell * per_cell + index, value, least);
                }
            }
            for (n, bits) in elements.into_iter().enumerate() {
                c.set(n, format.value(bits), least_exponent);
            }
            let (sums, is_cut) = tensor::row(&a, &b[..product.length], &c);
            let results = sums.map(|sum| round_sum(format, sum));
            let is_rounded = |n: usize| format.value(results[n]) != sums[n];
            context.approximation.inexact |= is_cut || (0..COLUMNS).any(is_rounded);
            results
        });
        Ok(())
    })
}

/// A sum is rounded to the nearest half, but cut to a float.
#[inline]
fn round_sum(format: Format, sum: f64) -> u64 {
    let nearest = format.bits(sum, Rounding::Nearest);
    let is_outward =
        format == F32 && F32.value(nearest).abs() > sum.abs() && sum.abs() < 2f64.powi(128);
    nearest - u64::from(is_outward)
}
