//! The table of packed single precision, mixed precision and the narrow floats.

use super::Notation::F32;
use super::row::Part::*;
use super::row::*;

const D: Part = Reg(16);
const FLOAT_A: Part = Source(Slot::A, F32, Signs::Float);
const FLOAT_B: Part = Source(Slot::B, F32, Signs::Float);
const FLOAT_C: Part = Source(Slot::C, F32, Signs::Float);
const ADDEND: Part = Source(Slot::Middle, F32, Signs::Float);
const ROUND: Part = Choice(78, 80, ",RM,RP,RZ");
const PACKED: Part = Group(&[Flag(80, "FTZ"), ROUND, D, FLOAT_A, Select(81, 84, PAIRS)]);
/// A pair, a swapped pair or one float twice. `NP` negates the upper result's.
const PAIRS: &str = "F32x2.HI_LO,F32x2.LO_HI,F32,#,F32x2.HI_LO.NP,F32x2.LO_HI.NP,F32.NP";
/// An immediate is one float.
const LAST_PAIR: Part = Shaped(IMMEDIATE_C, &[Fixed(84, 87, 2)], &[Select(84, 87, PAIRS)]);
const FACTOR: Part = Group(&[
    FLOAT_B,
    Shaped(IMMEDIATE_B, &[Fixed(87, 89, 2)], &[Select(87, 89, PAIRS)]),
]);
const MIXED: Part = Group(&[
    Fixed(81, 82, 1),
    Flag(82, "BF16"),
    ROUND,
    Flag(77, "SAT"),
    D,
    FLOAT_A,
    Select(83, 84, ",H1"),
]);

const FINITE: Part = Flag(77, "SATFINITE");
const RELU: Part = Flag(75, "RELU");
const SATURATED: Part = Group(&[Choice(77, 78, "#,SATFINITE"), RELU]);
const NEAREST_OR_ZERO: Part = Choice(79, 81, ",#,#,RZ");
const PLAIN_B: Part = Source(Slot::B, F32, Signs::None);
const NO_A: Part = Fixed(24, 32, 255);
const NO_C: Part = Fixed(64, 72, 255);
const MERGED: Part = Group(&[Source(Slot::C, F32, Signs::None), Select(72, 73, ",H1")]);
const PACK: Part = Group(&[Always("F32"), Scattered(&[78, 90], "#,#,#,PACK_AB_MERGE_C")]);
const TO_BYTE: Part = Scattered(&[76, 87], "#,#,E5M2,E4M3");
const UNPACK: Part = Group(&[Choice(89, 90, "#,UNPACK_B"), D, NO_A, PLAIN_B, NO_C]);
const HALF: Part = Select(88, 89, ",H1");

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("FADD2", 0x04b, ANY_C, &[PACKED, ADDEND, LAST_PAIR]).on(SM10X),
    row("FMUL2", 0x04a, ANY_B, &[PACKED, FACTOR]).on(SM10X),
    row("FFMA2", 0x049, ANY_BC, &[PACKED, FACTOR, FLOAT_C, LAST_PAIR]).on(SM10X),
    row("FHADD", 0x021, REGISTER_C, &[MIXED, ADDEND]).on(BLACKWELL),
    row("FHFMA", 0x023, REGISTER_B | REGISTER_C, &[MIXED, FLOAT_B, Select(84, 85, ",H1"), FLOAT_C]).on(BLACKWELL),

    row("F2FP", 0x03e, ANY_B, &[
        FINITE, RELU, Choice(76, 77, "F16,BF16"), Always("F32"), Always("PACK_AB"), NEAREST_OR_ZERO, D, Reg(24), PLAIN_B, NO_C,
    ]),
    row("F2FP", 0x03e, ANY_B, &[
        RELU, Scattered(&[76, 86], "#,#,#,TF32"), Always("F32"), Scattered(&[78, 89], "#,#,#,PACK_B"), NEAREST_OR_ZERO,
        D, NO_A, PLAIN_B, NO_C,
    ]),
    row("F2FP", 0x03e, ANY_BC, &[SATURATED, TO_BYTE, PACK, D, Reg(24), PLAIN_B, MERGED]),
    row("F2FP", 0x03e, ANY_B, &[
        SATURATED, Scattered(&[76, 85, 86], "#,#,#,E2M1,#,#,E2M3,E3M2"), PACK, D, Reg(24), PLAIN_B,
        If(86, &[MERGED], &[Source(Slot::C, F32, Signs::None)]),
    ]).on(BLACKWELL),
    row("F2FP", 0x03e, ANY_B, &[
        FINITE, Choice(86, 88, "#,#,#,E8"), PACK, Choice(79, 81, "#,#,RP,RZ"), D, Reg(24), PLAIN_B, MERGED,
    ]).on(BLACKWELL),
    row("F2FP", 0x03e, REGISTER_B, &[
        SATURATED, TO_BYTE, Choice(73, 74, "#,F16"), Choice(90, 91, "#,UNPACK_B_MERGE_C"), D, NO_A, PLAIN_B, MERGED,
    ]),
    row("F2FP", 0x03e, REGISTER_B, &[RELU, Always("F16"), Choice(73, 75, "#,#,E5M2,E4M3"), UNPACK, HALF]),
    row("F2FP", 0x03e, REGISTER_B, &[RELU, Always("F16"), Fixed(82, 83, 1), Choice(73, 75, "#,#,E2M3,E3M2"), UNPACK, HALF])
        .on(BLACKWELL),
    row("F2FP", 0x03e, REGISTER_B, &[
        RELU, Always("F16"), Fixed(82, 83, 1), Choice(73, 75, "#,E2M1"), UNPACK, If(88, &[Select(72, 73, "B2,B3")], &[Select(72, 73, ",B1")]),
    ]).on(BLACKWELL),
    row("F2FP", 0x03e, REGISTER_B, &[Choice(76, 77, "#,BF16"), Fixed(73, 75, 3), Choice(83, 84, "#,E8"), UNPACK, HALF])
        .on(BLACKWELL),
    // The immediate holds an E8M0 scale for each of the two.
    one("F2FP", 0xe3e, &[
        Choice(76, 77, "#,BF16"), Choice(73, 75, "#,#,E5M2,E4M3"), Choice(89, 90, "#,UNPACK_B"),
        D, Reg(64), HALF, Immediate(32, 64, F32), Label("H0"),
    ]).on(BLACKWELL),
];
