//! Turns decoded instructions into closures that execute them.

mod access;
mod asynchronous;
mod atomic;
mod bits;
mod control;
mod convert;
mod exchange;
mod integer;
mod lanewise;
mod matrix;
mod operands;
mod predicate;
mod product;
mod real;
mod special;

use flipper_sass::op::Instruction;
use flipper_sass::{Field, Offset, Word};

pub(crate) use control::{Control, Mode};

use crate::copies::Copies;
use crate::float::Rounding;
use crate::proof::Footprint;
use crate::registers::{Allocation, Condition, Registers};
use crate::spaces::Spaces;
use crate::{End, Options, Program};
use operands::Operands;

/// What an instruction can reach besides its warp's registers.
pub(crate) struct Context<'a> {
    pub program: &'a Program,
    pub options: &'a Options,
    pub block_size: [u32; 3],
    pub block: [u32; 3],
    /// The place of lane 0 among the block's threads.
    pub first_thread: u64,
    pub traced: bool,
    /// The sum of the stall counts that the warp has issued.
    pub clock: &'a mut u64,
    pub approximation: &'a mut Approximation,
    pub spaces: Spaces<'a>,
    pub copies: &'a mut Copies,
    /// Whether the warp's last test of an mbarrier failed, so that its loop can only spin.
    pub is_waiting: bool,
}

/// How a run treats MUFU and tensor cores, whose exact results are not published.
#[derive(Clone, Copy)]
pub(crate) struct Approximation {
    /// How reciprocals and their roots are rounded.
    pub rounding: Rounding,
    /// Whether one of those was taken.
    pub rounded: bool,
    /// Whether any other function was, or a tensor core's sum was not exact.
    pub inexact: bool,
}

/// Executes an instruction for a mask of lanes.
type Execute = Box<dyn Fn(&mut Registers, &mut Context<'_>, u32) -> Result<(), End> + Send + Sync>;

pub(crate) struct Op {
    pub guard: Condition,
    pub stall: u8,
    pub action: Action,
}

pub(crate) enum Action {
    PerLane(Execute),
    /// Writes every lane, whichever are active.
    Uniform(Execute),
    /// With the second predicate that enables it.
    Control(Control, Condition),
}

impl Op {
    /// An instruction that ends the run, whatever its guard.
    pub fn unmodelled(reason: String) -> Op {
        Op::ending(End::Unmodelled(reason))
    }

    pub fn ending(end: End) -> Op {
        Op {
            guard: Condition::ALWAYS,
            stall: 0,
            action: Action::PerLane(stop(end)),
        }
    }
}

pub(crate) fn lower(
    instruction: &Instruction,
    word: Word,
    offset: Offset,
    allocation: &mut Allocation,
) -> Op {
    let mut operands = Operands::new(instruction, allocation);
    operands.scoreboard = Field::WRITE_SCOREBOARD.get(word) as u8;
    match action(&mut operands, offset) {
        Some(action) => Op {
            guard: Condition::new(instruction.guard),
            stall: Field::STALL.get(word) as u8,
            action,
        },
        None if operands.lacks_register => Op::ending(End::Fault(
            "it names a register beyond the kernel's count".into(),
        )),
        None => Op::unmodelled(operands.problem.to_owned()),
    }
}

/// What an instruction does, and the registers and predicates that it names.
pub(crate) fn footprint(instruction: &Instruction, offset: Offset) -> Option<(Action, Footprint)> {
    let mut allocation = Allocation::new(u32::MAX);
    let mut operands = Operands::new(instruction, &mut allocation);
    Some((action(&mut operands, offset)?, operands.footprint))
}

fn action(o: &mut Operands<'_>, offset: Offset) -> Option<Action> {
    let execute = match o.instruction.name {
        "NOP" | "MEMBAR" | "FENCE" | "CCTL" | "ERRBAR" | "CGAERRBAR" => nothing(),
        // A launch in the model has no other grid before or after it.
        "ACQBULK" | "PREEXIT" => nothing(),
        "BPT" => stop(End::Fault("the kernel traps".into())),
        "MOV" => bits::copy(o)?,
        "SEL" => bits::select(o)?,
        "LOP3" => bits::logic(o)?,
        "SHF" => bits::shift(o)?,
        "PRMT" => bits::permute(o)?,
        "SGXT" | "BMSK" => bits::field(o)?,
        "FLO" | "BREV" | "POPC" | "IABS" => bits::unary(o)?,
        "IADD" | "IADD3" => integer::add(o)?,
        "LEA" => integer::shift_add(o)?,
        "IMAD" => integer::multiply_add(o)?,
        "VIADD" => integer::packed_add(o)?,
        "IMNMX" | "VIMNMX" | "VIMNMX3" | "VIADDMNMX" => integer::extreme(o)?,
        "IDP" => integer::dot_product(o)?,
        "VABSDIFF" | "VABSDIFF4" => integer::difference(o)?,
        "ISETP" => predicate::compare_integers(o)?,
        "FSETP" | "FSET" | "DSETP" | "HSET2" | "HSETP2" => predicate::compare_floats(o)?,
        "PLOP3" => predicate::logic(o)?,
        "P2R" => predicate::pack(o)?,
        "R2P" => predicate::unpack(o)?,
        "FADD" | "FMUL" | "FFMA" => real::single(o)?,
        "FADD2" | "FMUL2" | "FFMA2" => real::singles(o)?,
        "FHADD" | "FHFMA" => real::mixed(o)?,
        "DADD" | "DMUL" | "DFMA" => real::double(o)?,
        "HADD2" if o.has("F32") => convert::widen_half(o)?,
        "HADD2" | "HMUL2" | "HFMA2" => real::pairs(o)?,
        "FSEL" => real::select(o)?,
        "FMNMX" | "FMNMX3" | "HMNMX2" => real::extreme(o)?,
        "FCHK" => real::check_division(o)?,
        "MUFU" => real::function(o)?,
        "F2F" | "FRND" => convert::float_to_float(o)?,
        "F2FP" => convert::pack_floats(o)?,
        "F2I" => convert::float_to_integer(o)?,
        "I2F" | "I2FP" => convert::integer_to_float(o)?,
        "I2I" => convert::saturate(o)?,
        "I2IP" | "F2IP" => convert::pack_integers(o)?,
        "LDG" | "STG" if o.has("256") => access::wide_access(o)?,
        "LDC" | "LD" | "LDG" | "LDL" | "LDS" => access::load(o)?,
        "ST" | "STG" | "STL" | "STS" => access::store(o)?,
        "ATOM" | "ATOMG" | "ATOMS" | "REDG" => atomic::lower(o)?,
        "LDGSTS" => asynchronous::copy(o)?,
        "BLKCP" => asynchronous::copy_in_bulk(o)?,
        "LDGDEPBAR" | "TMACMDFLUSH" => asynchronous::commit(o.scoreboard),
        "DEPBAR" => asynchronous::wait(o)?,
        "ARRIVES" => asynchronous::signal(o)?,
        "SYNCS" if o.has("EXCH") => asynchronous::exchange(o)?,
        "SYNCS" if o.has("ARRIVE") => asynchronous::arrive(o)?,
        "SYNCS" if o.has("PHASECHK") => asynchronous::check_phase(o)?,
        "SYNCS" if o.has("CCTL") => nothing(),
        "LDSM" | "STSM" => matrix::access(o)?,
        "MOVM" => matrix::rearrange(o)?,
        "HMMA" => product::halves(o)?,
        "QMMA" => product::quarters(o)?,
        "IMMA" => product::bytes(o)?,
        "BMMA" => product::bits(o)?,
        "DMMA" => product::doubles(o)?,
        "QSPC" => access::query_space(o)?,
        "S2R" | "CS2R" => special::read(o)?,
        "LEPC" => special::address(o, offset)?,
        "RPCMOV" => special::move_return_address(o)?,
        "VOTE" => exchange::vote(o)?,
        "SHFL" => exchange::shuffle(o)?,
        "MATCH" => exchange::find_alike(o)?,
        "ELECT" => exchange::elect(o)?,
        "REDUX" if o.has("F32") => exchange::reduce_floats(o)?,
        "REDUX" => exchange::reduce(o)?,
        "R2UR" => exchange::make_uniform(o)?,
        _ => return control::lower(o, offset),
    };
    Some(match o.instruction.uniform {
        true => Action::Uniform(execute),
        false => Action::PerLane(execute),
    })
}

fn nothing() -> Execute {
    Box::new(|_, _, _| Ok(()))
}

fn stop(end: End) -> Execute {
    Box::new(move |_, _, _| Err(end.clone()))
}
