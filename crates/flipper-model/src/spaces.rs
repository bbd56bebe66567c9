//! The address spaces as one warp sees them.

use crate::End;
use crate::driver::{
    BANK_SHIFT, CONSTANT_WINDOW, LOCAL_WINDOW, LaunchBank, SHARED_WINDOW, STACK_TOP,
};
use crate::overlay::Global;
use crate::races::{Access, Effect, Watch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Global,
    Shared,
    Local,
    Constant(u8),
    /// Any of the others, by the window that the address is in.
    Generic,
}

impl Space {
    /// The space that an address is in, and its place there.
    #[inline]
    pub fn resolve(self, address: u64) -> (Space, u64) {
        let low = u64::from(address as u32);
        match (self, (address >> 32) as u32) {
            (Space::Generic, SHARED_WINDOW) => (Space::Shared, low),
            (Space::Generic, LOCAL_WINDOW) => (Space::Local, low),
            (Space::Generic, CONSTANT_WINDOW) if low >> BANK_SHIFT < 32 => (
                Space::Constant((low >> BANK_SHIFT) as u8),
                low % (1 << BANK_SHIFT),
            ),
            (Space::Generic | Space::Global, _) => (Space::Global, address),
            _ => (self, low),
        }
    }
}

/// Counts what a comparison of registers would miss in deciding that a loop never ends.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    /// Stores that changed a byte, and readings of the clock.
    pub changes: u64,
    /// Accesses to global memory, through which another block could end the loop.
    pub global_accesses: u64,
    /// A hash of the addresses touched in shared memory, for [`crate::BlockPath`].
    pub shared_addresses: u64,
}

pub(crate) struct Spaces<'a> {
    pub global: Global<'a>,
    pub shared: &'a mut [u8],
    /// The lanes' stacks, one after another. It is empty until first used.
    pub local: &'a mut Vec<u8>,
    pub stack_bytes: usize,
    pub launch_bank: &'a LaunchBank,
    pub banks: &'a [Vec<u8>],
    pub activity: &'a mut Activity,
    /// Only in a search for races.
    pub watch: Option<Watch<'a>>,
}

impl Spaces<'_> {
    /// Reads 1, 2, 4, 8 or 16 bytes.
    #[inline]
    pub fn load(&mut self, space: Space, lane: usize, at: u64, size: usize) -> Result<u128, End> {
        let (space, at) = space.resolve(at);
        self.note(space, lane, at, size, Effect::Read);
        let bytes = match space {
            Space::Constant(0) if !self.launch_bank.knows(at as usize, size) => {
                return Err(End::Unmodelled(format!(
                    "what the driver puts in c[0x0][{at:#x}] is not known"
                )));
            }
            Space::Constant(bank) => (self.bank(bank).get(at as usize..))
                .and_then(|rest| rest.get(..size))
                .filter(|_| is_aligned(at, size)),
            Space::Global if is_aligned(at, size) => {
                self.activity.global_accesses += 1;
                self.global.read(at, size)
            }
            _ => self.range(space, lane, at, size).map(|bytes| &*bytes),
        };
        match bytes {
            Some(bytes) => Ok(number(bytes)),
            None => Err(self.fault("reads", space, lane, at, size)),
        }
    }

    /// Replaces 1, 2, 4, 8 or 16 bytes by a function of their value, and gives the old value.
    #[inline]
    pub fn update(
        &mut self,
        space: Space,
        lane: usize,
        at: u64,
        size: usize,
        change: impl FnOnce(u128) -> u128,
    ) -> Result<u128, End> {
        let (space, at) = space.resolve(at);
        let Some(bytes) = self.range(space, lane, at, size) else {
            return Err(self.fault("writes", space, lane, at, size));
        };
        let old = number(bytes);
        let new = change(old).to_le_bytes();
        match size {
            4 => bytes.copy_from_slice(&new[..4]),
            _ => bytes.copy_from_slice(&new[..size]),
        }
        let new = number(bytes);
        self.activity.changes += u64::from(new != old);
        self.note(space, lane, at, size, Effect::Write { old, new });
        Ok(old)
    }

    /// Tells a search for races of an access. One that is misaligned ends the run.
    #[inline]
    pub fn note(&mut self, space: Space, lane: usize, at: u64, size: usize, effect: Effect) {
        if let Some(watch) = &mut self.watch
            && is_aligned(at, size)
        {
            watch.note(Access {
                space,
                lane,
                at,
                size,
                effect,
            });
        }
    }

    /// Makes accesses that a search for races is not told of.
    pub fn unwatched<T>(&mut self, accesses: impl FnOnce(&mut Self) -> T) -> T {
        let watch = self.watch.take();
        let result = accesses(self);
        self.watch = watch;
        result
    }

    fn bank(&self, number: u8) -> &[u8] {
        match number {
            0 => &self.launch_bank.bytes,
            _ => self.banks.get(usize::from(number)).map_or(&[], |bank| bank),
        }
    }

    #[inline]
    fn range(&mut self, space: Space, lane: usize, at: u64, size: usize) -> Option<&mut [u8]> {
        let rest = match space {
            _ if !is_aligned(at, size) => return None,
            Space::Global => {
                self.activity.global_accesses += 1;
                return self.global.range(at, size);
            }
            Space::Shared => {
                let trail = &mut self.activity.shared_addresses;
                *trail = trail.wrapping_mul(31).wrapping_add(at);
                self.shared.get_mut(at as usize..)?
            }
            Space::Local => {
                self.local.resize(32 * self.stack_bytes, 0);
                let stack = &mut self.local[lane * self.stack_bytes..][..self.stack_bytes];
                let start = (at as usize + self.stack_bytes).checked_sub(STACK_TOP as usize)?;
                stack.get_mut(start..)?
            }
            Space::Constant(_) | Space::Generic => return None,
        };
        rest.get_mut(..size)
    }

    #[cold]
    fn fault(&self, verb: &str, space: Space, lane: usize, at: u64, size: usize) -> End {
        let place = match space {
            Space::Shared => format!("in shared memory, which has {} bytes", self.shared.len()),
            Space::Local => format!(
                "in local memory, where the stack is the {} bytes below {STACK_TOP:#x}",
                self.stack_bytes
            ),
            Space::Constant(bank) => format!(
                "in constant bank {bank}, which has {} read-only bytes",
                self.bank(bank).len()
            ),
            Space::Global | Space::Generic => self.global.describe(at),
        };
        let error = if is_aligned(at, size) {
            "out of bounds"
        } else {
            "misaligned"
        };
        End::Fault(format!(
            "lane {lane} {verb} {size} bytes {error} at {at:#x}, {place}"
        ))
    }
}

#[inline]
fn is_aligned(address: u64, size: usize) -> bool {
    address & (size as u64 - 1) == 0
}

#[inline]
fn number(bytes: &[u8]) -> u128 {
    if let Ok(word) = bytes.try_into() {
        return u32::from_le_bytes(word).into();
    }
    let mut padded = [0; 16];
    padded[..bytes.len()].copy_from_slice(bytes);
    u128::from_le_bytes(padded)
}
