//! The table of asynchronous copies, mbarriers and dependent launches.

use super::Notation::Unsigned;
use super::row::Part::*;
use super::row::*;

const AT: Part = Group(&[Address(40, 64), Plus(64)]);
const PREFETCH: &str = ",LTC64B,LTC128B,LTC256B";
const SIZE: &str = ",64,128";
const COUNTED: &str = "#,ARVCNT,TRANSCNT";

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    one("LDGSTS", 0xfae + U, &[
        Always("E"), Choice(81, 82, "BYPASS,"), Choice(84, 87, "EF,,EL,LU,EU,NA"),
        On(
            SM90,
            &[Choice(71, 73, PREFETCH), Choice(73, 75, SIZE), Fixed(75, 76, 1), Fixed(70, 71, 1)],
            &[Choice(72, 74, PREFETCH), Choice(74, 76, SIZE), Fixed(83, 84, 1)],
        ),
        Flag(82, "ZFILL"), Fixed(76, 77, 1),
        ScaledAddress(16, 44, 64, 1), Address(32, 44), Descriptor(64), Optional(&In(87)),
    ]),
    one("LDGDEPBAR", 0x9af, &[]),
    one("DEPBAR", 0x91a, &[Choice(47, 48, "#,LE"), Name(44, 47, "SB0,SB1,SB2,SB3,SB4,SB5"), Immediate(38, 44, Unsigned)]),
    one("BLKCP", 0x3ba + U, &[Choice(73, 75, "#,S.G,G.S"), Pointer(32), Pointer(24), Reg(64)]).uniform(),
    one("TMACMDFLUSH", 0x9b7, &[]).uniform(),
    one("ARRIVES", 0x9b0 + U, &[
        Always("LDGSTSBAR"), Always("64"), Fixed(73, 76, 5), On(SM90, &[Choice(70, 72, COUNTED)], &[Choice(76, 78, COUNTED)]), AT,
    ]),

    one("SYNCS", 0x5b2 + U, &[Choice(72, 73, "#,EXCH"), Always("64"), Reg(16), Address(40, 64), Reg(32)])
        .uniform().spelled("SYNCS"),
    one("SYNCS", 0x9a7 + U, &[
        Always("ARRIVE"), Always("TRANS64"), Choice(73, 75, ",TMASK,RED"), Flag(75, "OPTOUT"),
        Choice(84, 87, ",A1T0,A0T1,A0TR,A0TX,ART0"), Reg(16), AT, Reg(32),
    ]),
    one("SYNCS", 0x5a7 + U, &[
        Always("PHASECHK"), On(SM90, &[Fixed(70, 72, 1)], &[Fixed(76, 78, 1)]), Always("TRANS64"), Flag(72, "TRYWAIT"),
        Out(81), AT, Reg(32),
    ]),
    one("SYNCS", 0x9b1 + U, &[Always("CCTL"), Always("IV"), AT]),
    one("SYNCS", 0x9b1, &[Always("CCTL"), Always("IVALL")]),

    one("FENCE", 0x3c6, &[Always("VIEW"), Always("ASYNC"), Choice(72, 73, "S,G")]),
    one("ACQBULK", 0x82e, &[]),
    one("PREEXIT", 0x82d, &[]),
];
