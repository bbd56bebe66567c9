//! The table of integer, predicate and floating-point instructions.

use super::Notation::{Bf16, F16, F16Pair, F32, F64, Signed, Unsigned};
use super::row::Part::*;
use super::row::*;

const D: Part = Reg(16);
const A: Part = Reg(24);
/// Integer sources whose immediates are signed, and sources that are plain bits.
const INT_B: Part = Source(Slot::B, Signed, Signs::None);

const BITS_B: Part = Source(Slot::B, Unsigned, Signs::None);
const BITS_C: Part = Source(Slot::C, Unsigned, Signs::None);
const MINUS_B: Part = Source(Slot::B, Unsigned, Signs::Minus);
const NOT_B: Part = Source(Slot::B, Unsigned, Signs::Not);
const TERM_A: Part = Source(Slot::A, Signed, Signs::Carry);
const TERM_B: Part = Source(Slot::B, Signed, Signs::Carry);
const TERM_C: Part = Source(Slot::C, Signed, Signs::Carry);
const F32_A: Part = Source(Slot::A, F32, Signs::Float);
const F32_B: Part = Source(Slot::B, F32, Signs::Float);
const F32_C: Part = Source(Slot::C, F32, Signs::Float);
const F64_A: Part = Source(Slot::A, F64, Signs::Float);
const F64_B: Part = Source(Slot::B, F64, Signs::Float);
const F64_C: Part = Source(Slot::C, F64, Signs::Float);
const HALF_A: Part = Source(Slot::A, F16Pair, Signs::Swizzle);
const HALF_B: Part = Source(Slot::Middle, F16Pair, Signs::Swizzle);
/// One half or bfloat16, as bit 86 says: an immediate, or a part of a register.
const F16_B: Part = Shaped(
    IMMEDIATE_B | IMMEDIATE_B << 8,
    &[If(
        86,
        &[Immediate(32, 48, Bf16)],
        &[Immediate(32, 48, F16)],
    )],
    &[F32_B, Select(60, 61, ",H1")],
);

const MAYBE_OUT: Part = Optional(&Out(81));
const NO_OUT: Part = Fixed(81, 84, 7);
const NO_CARRY: Part = Fixed(87, 91, 15);
const CARRY: Part = If(74, &[Always("X"), In(87)], &[NO_CARRY]);
const CARRIES: Part = If(
    74,
    &[Always("X"), In(87), In(77)],
    &[NO_CARRY, Fixed(77, 81, 15)],
);
const SUM: Part = Group(&[
    D,
    On(SM90, &[MAYBE_OUT, Optional(&Out(84))], &[Out(81), Out(84)]),
    TERM_A,
    TERM_B,
    TERM_C,
    CARRIES,
]);
const LEA: Part = Group(&[
    D,
    MAYBE_OUT,
    TERM_A,
    Source(Slot::B, Unsigned, Signs::Carry),
]);
const HIGH: Part = Choice(80, 81, "#,HI");
const SHIFT: Part = Immediate(75, 80, Unsigned);
const SIGN_BIT: Part = Select(91, 92, "SIGN,SIGN");
const SIGNED: Part = Choice(73, 74, "U32,");
const PACKED: Part = Choice(72, 74, "U32,,U16x2,S16x2");
const RELU: Part = Flag(76, "RELU");
const COMBINE: Part = Choice(74, 76, "AND,OR,XOR");
const TESTS: &str = "F,LT,EQ,LE,GT,NE,GE,NUM,NAN,LTU,EQU,LEU,GTU,NEU,GEU,T";
const TEST: Part = Choice(76, 80, TESTS);
const FTZ: Part = Flag(80, "FTZ");
const SAT: Part = Flag(77, "SAT");
const ROUND: Part = Choice(78, 80, ",RM,RP,RZ");
const TO_WHOLE: Part = Choice(78, 80, ",FLOOR,CEIL,TRUNC");
const BF16: Part = Flag(85, "BF16_V2");
const CLAMP: Part = If(79, &[Always("RELU")], &[SAT]);
const RELU_WHEN: Part = If(79, &[Fixed(87, 91, 7)], &[]);
const HALF_TEST: Part = Group(&[TEST, FTZ, Choice(69, 71, "AND,OR,XOR")]);
const HALF_OF_C: Part = Select(72, 73, ",H1");
const BYTE: &str = ",B1,B2,B3";
/// Bits 75..77 and 72 of F2I.
const TO_INTEGER: Part = If(
    72,
    &[Choice(75, 77, "S8,S16,,S64")],
    &[Choice(75, 77, "U8,U16,U32,U64")],
);
/// Bits 84..86 and 74 of I2F.
const FROM_INTEGER: Part = If(
    74,
    &[Choice(84, 86, "S8,S16,,S64")],
    &[Choice(84, 86, "U8,U16,U32,U64")],
);
/// A byte or a half comes from a part of a register, and never from an immediate.
const INTEGER_PART: Part = If(
    85,
    &[],
    &[
        Choice(9, 12, "#,,#,#,#,#,"),
        If(84, &[Select(60, 62, ",H1")], &[Select(60, 62, BYTE)]),
    ],
);
/// Refuses a 64-bit result.
const NARROW: Part = Choice(75, 77, ",,");
const INTEGER_B: Part = If(74, &[INT_B], &[BITS_B]);
const FROM_HALF: Part = Choice(84, 87, "#,F16,#,#,BF16");
const FROM_F64: Part = Fixed(84, 87, 3);
const TO_F64: Part = Fixed(75, 78, 3);

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    row("MOV", 0x002, ANY_B, &[D, BITS_B, Fixed(72, 76, 15)]),
    row("MOV", 0x002, REGISTER_B, &[Choice(80, 81, "#,64"), D, BITS_B, Fixed(72, 76, 15)]).on(SM12X),
    one("MOV", 0xc02 + U, &[Choice(88, 89, "#,SPILL"), D, BITS_B, Fixed(72, 76, 15)]).on(BLACKWELL),
    one("MOV", 0x402, &[Always("64"), D, Immediate(24, 88, Unsigned)]).on(SM12X),
    one("MOV", 0x882, &[D, BITS_B]).uniform(),
    one("MOV", 0xc82 + U, &[On(SM12X, &[Flag(80, "64")], &[]), D, BITS_B]).uniform(),
    one("MOV", 0x482 + U, &[Always("64"), D, Immediate(24, 88, Unsigned)]).uniform().on(SM12X),
    row("SEL", 0x007, ANY_B, &[D, A, BITS_B, In(87)]).or_uniform(0x087, ALL),
    one("SEL", 0x407, &[Always("64"), D, A, Immediate(32, 65, Signed), In(87)]).or_uniform(0x087, ALL).on(SM12X),
    one("SEL", 0x607, &[Always("64"), D, A, Reg(32), In(87)]).on(SM12X),
    one("SEL", 0xe07 + U, &[Always("64"), D, A, UniformReg(32), In(87)]).on(SM12X),
    one("SEL", 0xc87 + U, &[Always("64"), D, A, Reg(32), In(87)]).uniform().on(SM12X),

    row("P2R", 0x003, ANY_B, &[Choice(76, 78, BYTE), D, PredicateFile, A, BITS_B]),
    one("P2R", 0x883 + U, &[Choice(76, 78, BYTE), D, PredicateFile, A, BITS_B]).uniform().spelled("UP2UR"),
    row("R2P", 0x004, ANY_B, &[PredicateFile, A, Select(76, 78, BYTE), BITS_B]),
    one("R2P", 0x884 + U, &[PredicateFile, A, Select(76, 78, BYTE), BITS_B]).uniform().spelled("UR2UP"),
    one("PLOP3", 0x81c, &[
        Always("LUT"), Out(81), Out(84), In(87), In(77), EitherIn(68, 67), SplitTable, Immediate(16, 24, Unsigned),
    ]),
    one("PLOP3", 0x89c, &[
        Always("LUT"), Out(81), Out(84), In(87), In(77), In(68), SplitTable, Immediate(16, 24, Unsigned),
    ]).uniform(),
    row("PLOP3", 0x01f, REGISTER_B, &[
        Always("LUT"), Out(81), Out(84), A, SIGN_BIT, BITS_B, SIGN_BIT, BITS_C, SIGN_BIT,
        Immediate(72, 80, Unsigned), Immediate(16, 24, Unsigned),
    ]).or_uniform(0x09f, ALL),
    row("ISETP", 0x00c, ANY_B, &[
        Choice(76, 79, "F,LT,EQ,LE,GT,NE,GE,T"),
        On(SM12X, &[If(80, &[Choice(73, 74, "U64,S64")], &[SIGNED])], &[SIGNED]), COMBINE,
        Out(81), Out(84), A, INT_B, In(87), If(72, &[Always("EX"), In(68)], &[Fixed(68, 72, 7)]),
    ]).or_uniform(0x08c, ALL),

    row("IADD3", 0x010, ANY_B, &[SUM]).or_uniform(0x090, ALL),
    row("IADD3", 0x097, UNIFORM_ANY_B, &[Always("64"), SUM]).uniform(),
    row("IADD", 0x035, ANY_B, &[Flag(73, "64"), D, MAYBE_OUT, TERM_A, TERM_B, CARRY]).on(SM12X),
    row("VIADD", 0x036, ANY_B, &[
        On(SM12X, &[Choice(73, 76, "32,16x2,S32,S16x2,U8x4,S8x4"), Flag(80, "ISAT")], &[Flag(73, "16x2")]), D,
        On(SM12X, &[If(72, &[Source(Slot::A, Unsigned, Signs::Minus), BITS_B], &[A, MINUS_B])], &[A, MINUS_B]),
    ]).or_uniform(0x049, SM12X).on(BEFORE_SM110.and(SM12X)),
    row("LEA", 0x011, ANY_B, &[LEA, Ignored(64, 72), SHIFT, CARRY])
        .or_uniform(0x091, ALL),
    row("LEA", 0x011, ANY_B, &[HIGH, LEA, Ignored(64, 72), SHIFT, CARRY, Choice(73, 74, "#,SX32")]).or_uniform(0x091, ALL),
    row("LEA", 0x011, ANY_B, &[HIGH, LEA, BITS_C, SHIFT, CARRY]).or_uniform(0x091, ALL),
    // The shift lies where the second source's sign would.
    row("LEA", 0x011, IMMEDIATE_C, &[HIGH, D, MAYBE_OUT, TERM_A, BITS_B, BITS_C, SHIFT, CARRY]).or_uniform(0x091, ALL),
    row("IMAD", 0x024, ANY_BC, &[SIGNED, D, NO_OUT, A, INT_B, TERM_C, CARRY]).or_uniform(0x0a4, ALL),
    row("IMAD", 0x025, WIDE_C, &[Always("WIDE"), SIGNED, D, MAYBE_OUT, A, INT_B, TERM_C, CARRY]).or_uniform(0x0a5, ALL),
    row("IMAD", 0x027, WIDE_C, &[Always("HI"), SIGNED, D, MAYBE_OUT, A, INT_B, TERM_C, CARRY]).or_uniform(0x0a6, SM12X),
    row("IDP", 0x026, REGISTER_B, &[
        Choice(76, 78, "4A,2A.LO,#,2A.HI"), If(76, &[Choice(73, 74, "U16,S16")], &[Choice(73, 74, "U8,S8")]),
        Choice(74, 75, "U8,S8"), D, A, BITS_B, BITS_C,
    ]),
    row("IABS", 0x013, ANY_B, &[D, INT_B]).or_uniform(0x04d, SM12X),
    row("VABSDIFF", 0x014, ANY_BC, &[SIGNED, D, NO_OUT, A, BITS_B, BITS_C]).on(BEFORE_SM12X),
    row("VABSDIFF4", 0x015, ANY_BC, &[Choice(73, 74, "U8,"), Flag(75, "ACC"), D, NO_OUT, A, BITS_B, BITS_C])
        .on(BEFORE_SM12X),
    row("VIMNMX", 0x048, ANY_B, &[
        PACKED, RELU, D, Fixed(81, 87, 63), On(SM10X, &[Out(81), Out(84)], &[]), A, INT_B, In(87),
    ]).on(BEFORE_SM110),
    row("VIMNMX", 0x048, ANY_B, &[
        Choice(72, 75, "U32,S32,U16x2,S16x2,U8x4,S8x4"), RELU, D, Fixed(81, 87, 63), A, INT_B, In(87),
    ]).or_uniform(0x04a, ALL).on(SM12X),
    row("VIMNMX3", 0x00f, ANY_B, &[PACKED, RELU, D, A, BITS_B, BITS_C, In(87)]).on(BEFORE_SM110),
    row("VIADDMNMX", 0x046, ANY_BC, &[PACKED, RELU, D, A, MINUS_B, BITS_C, In(87)])
        .on(BEFORE_SM110),
    row("IMNMX", 0x017, ANY_B, &[SIGNED, Fixed(77, 87, 0x3ff), D, A, INT_B, In(87)]).on(SM110),
    row("IMNMX", 0x017, ANY_B, &[
        Choice(73, 75, "U32,,U64,S64"), Fixed(77, 87, 0x3ff),
        Out(81), Out(84), D, A, INT_B, In(87), In(77),
    ]).or_uniform(0x085, SM12X).on(SM12X),

    row("LOP3", 0x012, ANY_B, &[
        Always("LUT"), Flag(80, "PAND"), MAYBE_OUT, D, A, BITS_B, BITS_C, Immediate(72, 80, Unsigned), In(87),
    ]).or_uniform(0x092, ALL),
    row("PRMT", 0x016, ANY_BC, &[Choice(72, 75, ",F4E,B4E,RC8,ECL,ECR,RC16"), D, A, BITS_B, BITS_C]),
    row("PRMT", 0x096, UNIFORM_ANY_B, &[D, A, BITS_B, BITS_C]).uniform(),
    row("SHF", 0x019, ANY_BC, &[
        Choice(76, 77, "L,R"), Flag(75, "W"), Choice(73, 75, "S64,U64,S32,U32"), Flag(80, "HI"), D, A, BITS_B, BITS_C,
    ]).or_uniform(0x099, ALL),
    row("SGXT", 0x01a, ANY_B, &[Flag(75, "W"), SIGNED, D, A, BITS_B]).or_uniform(0x09a, ALL),
    row("BMSK", 0x01b, ANY_B, &[Flag(75, "W"), D, A, BITS_B]).or_uniform(0x09b, ALL),
    row("FLO", 0x100, ANY_B, &[SIGNED, Flag(74, "SH"), D, NO_OUT, NOT_B]).or_uniform(0x0bd, ALL),
    row("BREV", 0x101, ANY_B, &[D, BITS_B]).or_uniform(0x0be, ALL),
    row("POPC", 0x109, ANY_B, &[D, NOT_B]).or_uniform(0x0bf, ALL),

    row("FADD", 0x021, ANY_C, &[FTZ, ROUND, SAT, D, F32_A, Source(Slot::Middle, F32, Signs::Float)]),
    row("FADD", 0x054, (REGISTERS | IMMEDIATE_C) << 8, &[FTZ, ROUND, SAT, D, F32_A, F32_C]).uniform().on(SM12X),
    row("FMUL", 0x020, ANY_B, &[FTZ, Choice(84, 87, "#,D8,D4,D2,,M2,M4,M8"), ROUND, SAT, D, F32_A, F32_B])
        .or_uniform(0x056, SM12X),
    row("FFMA", 0x023, ANY_BC, &[FTZ, ROUND, SAT, D, F32_A, F32_B, F32_C]).or_uniform(0x055, SM12X),
    row("FSEL", 0x008, ANY_B, &[FTZ, D, F32_A, F32_B, In(87)]).or_uniform(0x051, SM12X),
    row("FMNMX", 0x009, ANY_B, &[FTZ, Flag(81, "NAN"), Flag(82, "XORSIGN"), D, F32_A, F32_B, In(87)])
        .or_uniform(0x050, SM12X),
    row("FMNMX3", 0x076, ANY_B, &[FTZ, Flag(81, "NAN"), D, F32_A, F32_B, F32_C, In(87)]).on(SM10X.and(SM110)),
    row("FSET", 0x00a, ANY_B, &[Always("BF"), TEST, FTZ, COMBINE, D, F32_A, F32_B, In(87)]).or_uniform(0x052, SM12X),
    row("FSETP", 0x00b, ANY_B, &[TEST, FTZ, COMBINE, Out(81), Out(84), F32_A, F32_B, In(87)]).or_uniform(0x053, SM12X),
    row("FCHK", 0x102, ANY_B, &[Out(81), F32_A, F32_B]),
    row("MUFU", 0x108, ANY_B, &[Choice(74, 78, "COS,SIN,EX2,LG2,RCP,RSQ,#,#,SQRT,TANH"), D, F32_B]),
    row("MUFU", 0x108, REGISTER_B, &[
        Choice(74, 78, "#,#,EX2,#,#,#,#,#,#,TANH"), Choice(72, 74, "#,F16,BF16"), D, Source(Slot::B, F32, Signs::Minus), Select(60, 61, ",H1"),
    ]),
    row("MUFU", 0x108, REGISTER_B, &[
        Choice(74, 78, "#,#,EX2"), Scattered(&[72, 73, 80], "#,#,#,F16x2,BF16x2"), D, F32_B,
    ]).on(SM103),
    row("MUFU", 0x108, ANY_B, &[Choice(74, 78, "#,#,#,#,#,#,RCP64H,RSQ64H"), D, F64_B]),

    row("DADD", 0x029, ANY_C, &[ROUND, D, F64_A, F64_C]),
    row("DMUL", 0x028, ANY_B, &[ROUND, D, F64_A, F64_B]),
    row("DFMA", 0x02b, ANY_BC, &[ROUND, D, F64_A, F64_B, F64_C]),
    row("DSETP", 0x02a, ANY_C, &[
        Choice(76, 80, "MIN,LT,EQ,LE,GT,NE,GE,NUM,NAN,LTU,EQU,LEU,GTU,NEU,GEU,MAX"), COMBINE,
        Out(81), Out(84), F64_A, Source(Slot::Middle, F64, Signs::Float), In(87),
    ]),

    row("HADD2", 0x030, ANY_C, &[Fixed(78, 79, 0), BF16, FTZ, SAT, D, HALF_A, HALF_B]),
    row("HADD2", 0x030, REGISTER_C, &[
        Choice(78, 79, "#,F32"), D, Fixed(24, 32, 255), Fixed(72, 76, 1), HALF_A, HALF_B,
    ]),
    row("HMUL2", 0x032, ANY_B, &[BF16, FTZ, SAT, D, HALF_A, HALF_B]),
    row("HFMA2", 0x031, ANY_BC, &[
        BF16, FTZ, CLAMP, D, HALF_A,
        If(86, &[Source(Slot::B, F16Pair, Signs::Pair), Select(86, 87, "#,H0_NH1")], &[Source(Slot::B, F16Pair, Signs::Swizzle)]),
        Source(Slot::C, F16Pair, Signs::Swizzle), RELU_WHEN,
    ]),
    row("HFMA2", 0x035, ANY_BC, &[
        Always("MMA"), BF16, FTZ, CLAMP, D, Source(Slot::A, F16Pair, Signs::Pair),
        Source(Slot::B, F16Pair, Signs::Pair), Source(Slot::C, F16Pair, Signs::Pair), RELU_WHEN,
    ]).on(SM90),
    row("HMNMX2", 0x040, ANY_B, &[BF16, FTZ, Flag(81, "NAN"), Flag(82, "XORSIGN"), D, HALF_A, HALF_B, In(87)]),
    row("HMNMX2", 0x047, ANY_B, &[
        BF16, FTZ, Flag(81, "NAN"), D, HALF_A, HALF_B, Source(Slot::C, F16Pair, Signs::Pair), Select(76, 78, ",#,H0_H0,H1_H1"), In(87),
    ]).spelled("VHMNMX").on(BEFORE_SM110),
    row("HSET2", 0x033, ANY_C, &[Flag(65, "BF16_V2"), Flag(71, "BF"), HALF_TEST, D, HALF_A, HALF_B, In(87)]),
    row("HSETP2", 0x034, ANY_C, &[Flag(65, "BF16_V2"), HALF_TEST, Out(81), Out(84), HALF_A, HALF_B, In(87)]),

    row("F2F", 0x104, ANY_B, &[FTZ, Choice(75, 78, "#,F16,#,#,BF16"), Choice(84, 87, "#,#,F32"), ROUND, D, F32_B])
        .or_uniform(0x05b, SM12X),
    row("F2F", 0x110, ANY_B, &[FTZ, Choice(75, 78, "#,F16,F32,#,BF16"), FROM_F64, Always("F64"), ROUND, D, F64_B]),
    row("F2F", 0x110, ANY_B, &[FTZ, TO_F64, Always("F64"), Choice(84, 87, "#,#,F32"), D, F32_B]),
    row("F2F", 0x110, REGISTER_B, &[TO_F64, Always("F64"), Choice(84, 87, "#,F16,#,#,BF16"), D, F32_B, Select(60, 61, ",H1")]),
    row("F2F", 0x104, REGISTER_B, &[
        Scattered(&[75, 77, 84, 86], "#,#,#,#,#,#,BF16,#,#,F16"), Choice(84, 87, "#,F16,#,#,BF16"), ROUND, D, F32_B, Select(60, 61, ",H1"),
    ]),
    row("FRND", 0x107, ANY_B, &[Choice(75, 78, "#,#,#,#,BF16"), Fixed(84, 87, 4), TO_WHOLE, D, F16_B]).or_uniform(0x05d, SM12X),
    row("FRND", 0x107, ANY_B, &[FTZ, Fixed(75, 78, 2), Fixed(84, 87, 2), TO_WHOLE, D, F32_B]).or_uniform(0x05d, SM12X),
    row("FRND", 0x107, ANY_B, &[Choice(75, 78, "#,F16"), Fixed(84, 87, 1), TO_WHOLE, D, F16_B]).or_uniform(0x05d, SM12X),
    row("FRND", 0x113, ANY_B, &[Always("F64"), TO_F64, FROM_F64, TO_WHOLE, D, F64_B]),
    row("F2I", 0x105, ANY_B, &[FTZ, TO_INTEGER, Fixed(84, 87, 2), TO_WHOLE, Flag(77, "NTZ"), D, F32_B, NARROW])
        .or_uniform(0x05c, SM12X),
    row("F2I", 0x105, ANY_B, &[TO_INTEGER, FROM_HALF, TO_WHOLE, Flag(77, "NTZ"), D, F16_B, NARROW]).or_uniform(0x05c, SM12X),
    row("F2I", 0x111, ANY_B, &[TO_INTEGER, Fixed(75, 77, 3), FROM_HALF, TO_WHOLE, Flag(77, "NTZ"), D, F16_B]),
    row("F2I", 0x111, ANY_B, &[FTZ, TO_INTEGER, Fixed(75, 77, 3), Fixed(84, 87, 2), TO_WHOLE, Flag(77, "NTZ"), D, F32_B]),
    row("F2I", 0x111, ANY_B, &[TO_INTEGER, FROM_F64, Always("F64"), TO_WHOLE, Flag(77, "NTZ"), D, F64_B]),
    row("F2IP", 0x043, ANY_BC, &[
        Choice(76, 77, "U8,S8"), Always("F32"), Choice(78, 80, ",#,#,TRUNC"), Choice(74, 75, "#,NTZ"),
        D, A, Source(Slot::B, F32, Signs::None), Source(Slot::C, F32, Signs::None), HALF_OF_C,
    ]).or_uniform(0x059, SM12X),
    row("I2F", 0x106, ANY_B, &[
        Choice(75, 78, "#,F16,,#,BF16"), FROM_INTEGER, Choice(84, 86, ",,"), ROUND, D, INTEGER_B, INTEGER_PART,
    ]).or_uniform(0x05a, SM12X),
    row("I2F", 0x112, ANY_B, &[TO_F64, Always("F64"), FROM_INTEGER, ROUND, D, INTEGER_B, INTEGER_PART]),
    row("I2F", 0x112, ANY_B, &[Choice(75, 78, "#,F16,,#,BF16"), FROM_INTEGER, Fixed(84, 86, 3), ROUND, D, INTEGER_B]),
    row("I2FP", 0x045, ANY_B, &[
        Choice(75, 78, "#,#,F32"), Choice(74, 75, "U32,S32"), Fixed(84, 86, 2), Choice(78, 80, ",#,#,RZ"), D, INTEGER_B,
    ]).or_uniform(0x05e, SM12X),
    row("I2I", 0x038, ANY_B, &[Choice(76, 78, "U8,S8,U16,S16"), Always("S32"), Always("SAT"), D, INT_B])
        .or_uniform(0x04e, SM12X),
    row("I2IP", 0x039, ANY_B, &[
        Choice(76, 78, "U8,S8,U16,S16"), Always("S32"), Choice(74, 75, "#,SAT"), D, A, INT_B, BITS_C, HALF_OF_C,
    ]).or_uniform(0x04f, SM12X),
];
