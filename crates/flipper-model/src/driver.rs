//! What the driver sets up for a launch: the windows of generic memory, and constant bank 0.

use flipper_sass::{BankLayout, Chip};

use crate::launch::volume;
use crate::{End, Launch, Program};

/// Each window of generic addresses is 2^32 bytes, and this is the upper half of its addresses.
pub(crate) const SHARED_WINDOW: u32 = 0x5000;
pub(crate) const LOCAL_WINDOW: u32 = 0x5100;
/// Bank `n` starts at `n << BANK_SHIFT` in this window.
pub(crate) const CONSTANT_WINDOW: u32 = 0x5200;
pub(crate) const BANK_SHIFT: u32 = 20;
/// Where a run maps the module's data sections in its [`Memory`](crate::Memory), 2^32 bytes apart.
pub const MODULE_GLOBALS: u64 = 0x6000_0000_0000;

/// The first value of the stack pointer.
pub(crate) const STACK_TOP: u32 = 0x00ff_fcc0;
/// Stack beyond what the compiler asks for, for recursion: the driver's default limit.
pub(crate) const SPARE_STACK: u32 = 1024;
const MAX_STACK: u32 = 512 << 10;
const RESERVED_SHARED: u32 = 1024;
const MAX_SHARED: u32 = 228 << 10;
const MAX_THREADS: u64 = 1024;

/// Constant bank 0.
pub(crate) struct LaunchBank {
    pub bytes: Vec<u8>,
    /// For each word below the parameters, whether the model knows what the driver puts there.
    known: Vec<bool>,
}

impl LaunchBank {
    pub fn new(program: &Program, launch: &Launch) -> LaunchBank {
        // Older code stops at its first instruction, whatever the bank holds.
        let known = Chip::of(program.sm).launch_bank;
        let layout = known.unwrap_or(&BankLayout::HOPPER);
        let params = layout.params.max(program.param_base as usize);
        let mut bank = LaunchBank {
            bytes: vec![0; params],
            known: vec![false; params / 4],
        };
        bank.set(layout.block, &launch.block);
        bank.set(layout.grid, &launch.grid);
        bank.set(layout.stack, &[STACK_TOP]);
        bank.set(layout.local_window, &[0, LOCAL_WINDOW]);
        bank.set(layout.dynamic_shared, &[launch.shared_bytes]);
        bank.set(layout.scratch, &[0x100]);
        bank.set(layout.user_bank, &[3 << BANK_SHIFT, CONSTANT_WINDOW]);
        bank.set(layout.params_address, &[params as u32, CONSTANT_WINDOW]);
        bank.set(layout.descriptor, &[0, 0]);
        bank.bytes.extend(&launch.params);
        bank.bytes.resize(bank.bytes.len().next_multiple_of(16), 0);
        bank
    }

    fn set(&mut self, offset: usize, words: &[u32]) {
        for (index, word) in (offset / 4..).zip(words) {
            self.bytes[4 * index..][..4].copy_from_slice(&word.to_le_bytes());
            self.known[index] = true;
        }
    }

    pub fn knows(&self, offset: usize, size: usize) -> bool {
        let words = self.known.iter().skip(offset / 4);
        words.take(size.div_ceil(4)).all(|&known| known)
    }
}

/// The size of a block's shared memory.
pub(crate) fn shared_bytes(program: &Program, launch: &Launch) -> u64 {
    u64::from(program.shared_bytes.max(RESERVED_SHARED)).next_multiple_of(16)
        + u64::from(launch.shared_bytes)
}

/// Refuses what the driver would refuse.
pub(crate) fn check(program: &Program, launch: &Launch) -> Result<(), End> {
    let (threads, shared) = (volume(launch.block), shared_bytes(program, launch));
    let cause = if !(1..=MAX_THREADS).contains(&threads) {
        format!("a block has 1 to {MAX_THREADS} threads, not {threads}")
    } else if volume(launch.grid) == 0 {
        "the grid is empty".to_owned()
    } else if shared > MAX_SHARED.into() {
        format!("a block has at most {MAX_SHARED} bytes of shared memory, not {shared}")
    } else if program.stack_bytes > MAX_STACK {
        format!("a thread has at most {MAX_STACK} bytes of stack")
    } else if launch.params.len() < program.param_bytes as usize {
        let (wanted, given) = (program.param_bytes, launch.params.len());
        format!("the kernel takes {wanted} bytes of parameters, not {given}")
    } else {
        return Ok(());
    };
    Err(End::Fault(format!("the launch is invalid: {cause}")))
}
