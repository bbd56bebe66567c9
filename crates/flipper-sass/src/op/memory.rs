//! The table of loads, stores and atomics.

use super::row::Part::*;
use super::row::*;

const D: Part = Reg(16);
const DATA: Part = Reg(32);
const AT: Part = Address(40, 64);
/// Addresses of 64 bits.
const E: Part = Choice(72, 73, "#,E");
const SIZE: Part = Choice(73, 76, "U8,S8,U16,S16,,64,128");
const CONSTANT_SIZE: Part = Choice(73, 76, "U8,S8,U16,S16,,64");
const CACHE: Part = Choice(84, 87, "EF,,EL,LU,EU,NA");
const PREFETCH: Part = Choice(68, 70, ",LTC64B,LTC128B,LTC256B");
const LOAD_ORDER: Part = Choice(
    77,
    81,
    ",#,#,#,CONSTANT,STRONG.SM,#,STRONG.GPU,MMIO.GPU,#,STRONG.SYS,#,MMIO.SYS",
);
const ORDER: Part = Choice(
    77,
    81,
    ",#,#,#,#,STRONG.SM,#,STRONG.GPU,MMIO.GPU,#,STRONG.SYS,#,MMIO.SYS",
);
const LOAD: Part = Group(&[E, CACHE, PREFETCH, SIZE, LOAD_ORDER, D]);
const STORE: Part = Group(&[E, CACHE, SIZE, ORDER]);
/// The bits that ask for a descriptor and a 64-bit register.
const DESCRIBED: Part = Group(&[Fixed(76, 77, 1), Fixed(90, 91, 1)]);
/// What accesses of 256 bits start with.
const WIDE: Part = Group(&[
    Always("E"),
    CACHE,
    Choice(81, 83, "EFL2,ENL2,ELL2"),
    Fixed(75, 77, 3),
]);
const NO_OUT: Part = Fixed(81, 84, 7);

const OPERATION: Part = Choice(87, 91, "ADD,MIN,MAX,INC,DEC,AND,OR,XOR,EXCH");
const INTEGER: Part = Choice(73, 76, ",S32,64,S64,128");
const FLOAT: Part = Group(&[
    Choice(88, 90, "ADD,MIN,MAX"),
    CACHE,
    Choice(
        73,
        77,
        "F16x2.RN,F16x4.RN,F16x8.RN,BF16x2.RN,BF16x4.RN,BF16x8.RN,#,#,#,\
         F32.FTZ.RN,F32x2.FTZ.RN,F32x4.FTZ.RN,#,#,#,F64.RN",
    ),
    ORDER,
]);
const SWAP_SIZE: Part = Choice(73, 76, ",S32,64,#,128");
const SWAP: Part = Group(&[SWAP_SIZE, ORDER, Out(81), D, AT, DATA, Reg(64)]);
const SPIN: Part = Choice(87, 89, "CAS,#,#,CAST.SPIN");
/// Blackwell takes the offset's top bit for a flag, and its descriptor needs two more bits.
const ATOMIC_AT: Part = On(
    SM90,
    &[AT, Descriptor(64), Fixed(70, 72, 3)],
    &[Address(40, 63), Descriptor(64), Fixed(63, 64, 1)],
);
const ATOMIC: Part = Group(&[
    E,
    OPERATION,
    CACHE,
    INTEGER,
    ORDER,
    On(SM90, &[], &[Fixed(76, 77, 1)]),
    Out(81),
    D,
    ATOMIC_AT,
    DATA,
]);
const FLOAT_ATOMIC: Part = Group(&[
    E,
    FLOAT,
    On(SM90, &[], &[Fixed(90, 91, 1)]),
    Out(81),
    D,
    ATOMIC_AT,
    DATA,
]);
const REDUCTION_AT: Part = Group(&[
    AT,
    Descriptor(64),
    Fixed(90, 91, 1),
    On(SM90, &[Fixed(71, 72, 1)], &[Fixed(81, 82, 1)]),
]);

#[rustfmt::skip]
pub(super) const ROWS: &[Row] = &[
    one("LDC", 0xb82, &[CONSTANT_SIZE, D, Constant(38, true)]),
    one("LDC", 0xab9, &[CONSTANT_SIZE, D, Constant(38, false)]).uniform().on(SM90),
    one("LDC", 0xabb + U, &[CONSTANT_SIZE, D, Constant(38, true)]).uniform().on(SM90),
    one("LDC", 0x7ac + U, &[SIZE, D, Constant(37, true)]).uniform().spelled("LDCU").on(BLACKWELL),

    one("LDG", 0x381, &[LOAD, NO_OUT, AT]),
    one("LDG", 0x981 + U, &[LOAD, NO_OUT, DESCRIBED, AT, Descriptor(32)]),
    one("STG", 0x386, &[STORE, AT, DATA]),
    one("STG", 0x986 + U, &[STORE, DESCRIBED, AT, Descriptor(64), DATA]),
    one("LDG", 0x97e + U, &[
        WIDE, Choice(73, 75, ",LTC64B,LTC128B,LTC256B"), Always("256"), LOAD_ORDER, Fixed(57, 64, 127), Fixed(72, 73, 1),
        Reg(64), D, ScaledAddress(24, 40, 57, 32), Descriptor(32),
    ]).on(BLACKWELL),
    one("STG", 0x97f + U, &[
        WIDE, Always("256"), ORDER, Fixed(59, 64, 31), Fixed(88, 91, 7), ScaledAddress(24, 40, 59, 32), Descriptor(64), DATA, D,
    ]).on(BLACKWELL),
    one("LD", 0x980, &[LOAD, Address(32, 64)]),
    one("LD", 0x980 + U, &[LOAD, DESCRIBED, AT, Descriptor(32)]),
    one("ST", 0x385, &[STORE, Address(32, 64), Reg(64)]),
    one("ST", 0x985 + U, &[STORE, DESCRIBED, AT, Descriptor(64), DATA]),
    one("LDL", 0x983, &[CACHE, SIZE, D, AT, Plus(32)]).or_indexed(),
    one("STL", 0x387, &[CACHE, SIZE, AT, Plus(64), DATA]).or_indexed(),
    one("LDS", 0x984, &[SIZE, D, AT, Plus(32)]).or_indexed(),
    one("STS", 0x388, &[SIZE, AT, Plus(64), DATA]).or_indexed(),

    one("ATOM", 0x98a + U, &[ATOMIC]),
    one("ATOMG", 0x9a8 + U, &[ATOMIC]),
    one("ATOMG", 0x3a8, &[E, OPERATION, CACHE, INTEGER, ORDER, Out(81), D, AT, DATA]),
    one("ATOM", 0x9a2 + U, &[FLOAT_ATOMIC]),
    one("ATOMG", 0x9a3 + U, &[FLOAT_ATOMIC]),
    one("ATOM", 0x38b, &[E, SPIN, CACHE, SWAP]),
    one("ATOMG", 0x3a9, &[E, Always("CAS"), CACHE, SWAP]),
    one("REDG", 0x98e + U, &[E, Choice(87, 90, "ADD,MIN,MAX,INC,DEC,AND,OR,XOR"), CACHE, Choice(73, 75, ",S32,64,S64"), ORDER, REDUCTION_AT, DATA]),
    one("REDG", 0x9a6 + U, &[E, FLOAT, REDUCTION_AT, DATA]),
    one("ATOMS", 0x38c, &[OPERATION, SWAP_SIZE, D, AT, Plus(64), DATA]).or_indexed(),
    one("ATOMS", 0xf8c + U, &[Fixed(87, 91, 11), Always("POPC.INC.32"), D, AT, Plus(64)]),
    one("ATOMS", 0x38d, &[SPIN, SWAP_SIZE, D, AT, DATA, Reg(64)]),
    one("ATOMS", 0x58d, &[Choice(87, 89, "#,#,#,CAST.SPIN"), SWAP_SIZE, Out(81), AT, DATA, Reg(64)]).on(BLACKWELL),
    one("QSPC", 0x3aa, &[E, Choice(73, 75, "G,L,S,D"), Out(81), D, Fixed(16, 24, 255), AT]),

    one("MEMBAR", 0x992, &[Choice(79, 80, "SC,ALL"), Choice(76, 79, "CTA,SM,GPU,SYS,#,VC")]),
    one("CCTL", 0x98f, &[Fixed(87, 91, 4), Always("IVALL"), Fixed(24, 32, 255)]),
    one("CCTL", 0x98f, &[E, Choice(87, 91, "PF1,PF2,#,#,#,#,#,#,#,PML2,#,RML2"), Address(32, 64)]),
    one("ERRBAR", 0x9ab, &[]),
    one("CGAERRBAR", 0x5ab, &[]),
];
