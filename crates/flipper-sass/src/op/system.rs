//! The table of special registers, exchanges between lanes, block barriers, calls and exits.

use super::Notation::Unsigned;
use super::row::Part::*;
use super::row::*;

pub(super) const SPECIAL_REGISTERS: &[(u64, &str)] = &[
    (0, "SR_LANEID"),
    (3, "SR_VIRTID"),
    (33, "SR_TID.X"),
    (34, "SR_TID.Y"),
    (35, "SR_TID.Z"),
    (37, "SR_CTAID.X"),
    (38, "SR_CTAID.Y"),
    (39, "SR_CTAID.Z"),
    (47, "SR_SWINHI"),
    (55, "SR_LMEMHIOFF"),
    (56, "SR_EQMASK"),
    (57, "SR_LTMASK"),
    (58, "SR_LEMASK"),
    (59, "SR_GTMASK"),
    (60, "SR_GEMASK"),
    (67, "SR_VIRTUALSMID"),
    (80, "SR_CLOCKLO"),
    (81, "SR_CLOCKHI"),
    (82, "SR_GLOBALTIMERLO"),
    (83, "SR_GLOBALTIMERHI"),
    (136, "SR_CgaCtaId"),
    (138, "SR_CgaSize"),
    (255, "SRZ"),
];

const D: Part = Reg(16);
const A: Part = Reg(24);
/// The second predicate of a control instruction.
const WHEN: Part = Optional(&In(87));
const VOTE: Part = Choice(72, 74, "ALL,ANY,EQ");
const SHUFFLE: Part = Group(&[Choice(58, 60, "IDX,UP,DOWN,BFLY"), Out(81), D, A]);
const LANE: Part = Immediate(53, 58, Unsigned);
const CLAMP: Part = Immediate(40, 53, Unsigned);
const BAR: Part = Group(&[
    Choice(77, 79, "SYNC,ARV,RED"),
    If(78, &[Choice(74, 76, "POPC,AND,OR")], &[]),
    If(77, &[], &[Flag(80, "DEFER_BLOCKING")]),
]);
const BAR_NUMBER: Part = Immediate(54, 58, Unsigned);
const BAR_THREADS: Part = If(
    77,
    &[Immediate(42, 54, Unsigned)],
    &[Optional(&Immediate(42, 54, Unsigned))],
);
const BAR_VOTE: Part = If(78, &[In(87)], &[]);
const RETURN_ADDRESS: Part = Name(31, 32, "Rpc.LO,Rpc.HI");
const NO_DEPTH: Part = Flag(86, "NOINC");

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    one("NOP", 0x918, &[]),
    one("S2R", 0x919, &[D, Special]),
    one("S2R", 0x9c3, &[D, Special]).uniform().spelled("S2UR"),
    one("CS2R", 0x805, &[Choice(80, 81, "32,"), D, Special]),
    one("CS2R", 0x8cb, &[Choice(80, 81, "32,"), D, Special]).uniform().spelled("CS2UR").on(SM12X),
    one("LEPC", 0x34e, &[D]),
    one("LEPC", 0x94e, &[D, Here]),

    one("R2UR", 0x2ca, &[On(SM90, &[], &[Flag(86, "FILL")]), Optional(&Out(81)), UniformReg(16), A]),
    one("ELECT", 0x82f, &[Out(81), UniformReg(16), In(87)]),
    one("VOTE", 0x806, &[VOTE, Optional(&Reg(16)), Out(81), In(87)]),
    one("VOTE", 0x886, &[VOTE, Optional(&UniformReg(16)), UniformOut(81), In(87)]).spelled("VOTEU"),
    one("SHFL", 0x389, &[SHUFFLE, Reg(32), Reg(64)]),
    one("SHFL", 0x589, &[SHUFFLE, Reg(32), CLAMP]),
    one("SHFL", 0x989, &[SHUFFLE, LANE, Reg(64)]),
    one("SHFL", 0xf89, &[SHUFFLE, LANE, CLAMP]),
    one("MATCH", 0x3a1, &[If(79, &[Always("ANY"), Fixed(81, 84, 7)], &[Always("ALL"), Out(81)]), Flag(73, "U64"), D, A]),
    one("REDUX", 0x3c4, &[Choice(78, 81, ",OR,XOR,SUM,MIN,MAX"), Flag(73, "S32"), UniformReg(16), A]),
    one("REDUX", 0x2cc, &[Choice(79, 80, "MAX,MIN"), Flag(73, "S32"), UniformReg(16), A]).spelled("CREDUX").on(SM10X),
    one("REDUX", 0x2cc, &[Choice(78, 80, "MAX,MAXABS,MIN,MINABS"), Choice(74, 75, "#,F32"), Flag(77, "NAN"), UniformReg(16), A])
        .spelled("CREDUX").on(SM10X),

    one("BAR", 0xb1d, &[BAR, BAR_NUMBER, BAR_THREADS, BAR_VOTE]),
    one("BAR", 0x91d, &[BAR, BAR_NUMBER, Reg(32), BAR_VOTE]),
    one("BAR", 0x51d, &[BAR, Reg(32), BAR_THREADS, BAR_VOTE]),
    one("BAR", 0x31d, &[BAR, Reg(32), Reg(32), BAR_VOTE]),
    one("B2R", 0x31c, &[Choice(78, 80, "#,RESULT"), D, Optional(&Out(81))]),

    one("BMOV", 0x355, &[Always("32"), Flag(84, "CLEAR"), D, Barrier(24)]),
    one("BMOV", 0x356, &[Always("32"), Barrier(24), Reg(32)]),
    one("YIELD", 0x946, &[WHEN]),
    one("NANOSLEEP", 0x35d, &[Flag(84, "SYNCS"), WHEN, Reg(32)]),
    one("NANOSLEEP", 0x95d, &[Flag(84, "SYNCS"), WHEN, Immediate(32, 64, Unsigned)]),
    one("ENDCOLLECTIVE", 0x91b, &[WHEN]),
    one("EXIT", 0x94d, &[WHEN]),
    one("BPT", 0x95c, &[Choice(84, 87, "#,#,#,TRAP"), Optional(&Immediate(34, 37, Unsigned))]),
    one("BRX", 0x949, &[WHEN, A, Optional(&Distance)]),
    one("BRX", 0x958 + U, &[WHEN, UniformReg(24), Optional(&Distance)]).spelled("BRXU"),
    one("CALL", 0x944, &[Always("REL"), NO_DEPTH, WHEN, Target]),
    one("CALL", 0x344, &[Always("REL"), Choice(86, 87, "#,NOINC"), WHEN, A, Target]),
    one("CALL", 0x343, &[Always("ABS"), NO_DEPTH, WHEN, A]),
    one("CALL", 0x943, &[Always("ABS"), NO_DEPTH, WHEN, Absolute, Fixed(110, 113, 7)]),
    one("RPCMOV", 0x353, &[Always("32"), D, RETURN_ADDRESS]),
    one("RPCMOV", 0x352, &[Always("32"), RETURN_ADDRESS, Reg(32)]),
    one("RET", 0x950, &[Choice(85, 86, "REL,ABS"), Flag(86, "NODEC"), WHEN, A, If(85, &[Distance], &[Target])]),
];
