//! The table of the matrix instructions that one warp issues.

use super::Notation::Unsigned;
use super::row::Part::*;
use super::row::*;

const D: Part = Reg(16);
const OPERANDS: Part = Group(&[D, Reg(24), Reg(32), Reg(64)]);
const ROW_BY_COLUMN: Part = Group(&[
    D,
    Reg(24),
    Select(73, 74, "ROW"),
    Reg(32),
    Select(74, 75, "#,COL"),
    Reg(64),
]);
/// Where the places of a sparse A's elements are, and which lanes of each four hold them.
const PLACES: Part = Group(&[Reg(40), Immediate(48, 50, Unsigned)]);
const TILES: Part = Group(&[
    Always("16"),
    Choice(78, 79, "M88,MT88"),
    Choice(72, 74, ",2,4"),
]);
const AT: Part = Address(40, 64);
const SPARSE_HALVES: Part = Group(&[Fixed(75, 76, 1), Choice(78, 79, "16816,16832")]);
const BYTES: Part = Group(&[
    Choice(76, 77, "U8,S8"),
    Choice(78, 79, "U8,S8"),
    Flag(82, "SAT"),
    ROW_BY_COLUMN,
]);

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    one("LDSM", 0x83b, &[TILES, D, AT, Plus(32)]).or_indexed(),
    one("STSM", 0x844, &[TILES, AT, Plus(64), Reg(32)]).or_indexed(),
    one("MOVM", 0x23a, &[Always("16"), Always("MT88"), D, Reg(24)]),
    one("MOVM", 0x23a, &[Choice(75, 76, "#,U4TO8"), Choice(78, 79, "#,M832"), D, Reg(24)]).on(BLACKWELL),

    one("HMMA", 0x23c, &[Choice(75, 76, "1688,16816"), Choice(76, 77, "F16,F32"), OPERANDS]),
    one("HMMA", 0x23c, &[Choice(75, 76, "1688,16816"), Choice(76, 77, "#,F32"), Choice(82, 83, "#,BF16"), OPERANDS]),
    one("HMMA", 0x23c, &[Choice(78, 79, "1688,1684"), Choice(76, 77, "#,F32"), Choice(83, 84, "#,TF32"), OPERANDS]),
    one("HMMA", 0x23c, &[Choice(73, 74, "#,SP"), SPARSE_HALVES, Choice(76, 77, "F16,F32"), OPERANDS, PLACES]),
    one("HMMA", 0x23c, &[Choice(73, 74, "#,SP"), SPARSE_HALVES, Choice(76, 77, "#,F32"), Choice(82, 83, "#,BF16"), OPERANDS, PLACES]),
    one("HMMA", 0x23c, &[
        Choice(73, 74, "#,SP"), Choice(75, 76, "1688,16816"), Choice(76, 77, "#,F32"), Choice(83, 84, "#,TF32"), OPERANDS, PLACES,
    ]),
    one("QMMA", 0x27a, &[
        Choice(74, 76, "#,16816,#,16832"), Choice(77, 78, "F16,F32"),
        Choice(78, 79, "E4M3,E5M2"), Choice(79, 80, "E4M3,E5M2"), OPERANDS,
    ]).on(SM12X),
    one("IMMA", 0x237, &[
        On(SM90, &[Scattered(&[75, 86], "8816,#,16816,16832")], &[Scattered(&[75, 86], "#,#,16816,16832")]),
        BYTES,
    ]),
    one("IMMA", 0x237, &[Choice(72, 73, "#,SP"), Scattered(&[75, 85, 86], "#,#,#,#,#,16832,16864"), BYTES, PLACES]),
    one("BMMA", 0x23d, &[
        Choice(75, 77, "88128,168128,168256"), Choice(78, 79, "#,AND"), Choice(80, 81, "#,POPC"), ROW_BY_COLUMN,
    ]).on(SM90),
    one("DMMA", 0x23f, &[
        On(SM90, &[Choice(76, 78, "8x8x4,16x8x4,16x8x8,16x8x16")], &[Always("8x8x4")]), Choice(78, 80, ",RM,RP,RZ"), OPERANDS,
    ]),
];
