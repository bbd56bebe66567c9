//! Keeps what one launch leaves in a module's variables out of the next.

use crate::Job;
use crate::arena::Arena;
use crate::driver::{Driver, Failure, Module};
use crate::unobserved::Unobserved;

/// One copy within the GPU's memory: to where, from where, and how many bytes.
type Transfer = (u64, u64, usize);

/// The copies around each launch of one loaded module.
#[derive(Default)]
pub struct Transfers {
    pub before: Vec<Transfer>,
    pub after: Vec<Transfer>,
}

/// How much room the variables that no buffer stands for take, after the pristine arena.
pub fn saved_bytes(job: &Job) -> usize {
    let saved = job
        .variables
        .iter()
        .filter(|variable| variable.buffer.is_none());
    saved.map(|variable| variable.size).sum()
}

impl Transfers {
    /// Saves the variables of a module that has just been loaded, as they may hold addresses.
    pub fn new(
        driver: &Driver,
        module: &Module,
        job: &Job,
        arena: &Arena,
        [working, pristine]: [u64; 2],
    ) -> Result<Transfers, Failure> {
        let mut transfers = Transfers::default();
        let mut saved = pristine + arena.length as u64;
        for variable in &job.variables {
            let (address, size) = (driver.variable(module, &variable.name)?, variable.size);
            if let Some(index) = variable.buffer {
                let offset = arena.offsets[index] as u64;
                transfers.before.push((address, pristine + offset, size));
                if job.buffers[index].observed {
                    transfers.after.push((working + offset, address, size));
                }
            } else {
                driver.queue_copy(saved, address, size)?;
                transfers.before.push((address, saved, size));
                saved += size as u64;
            }
        }
        Ok(transfers)
    }

    /// The job's variables that are not observed. There is a transfer before a launch for each.
    pub fn unobserved(&self, job: &Job) -> impl Iterator<Item = Unobserved> {
        let all = job.variables.iter().zip(&self.before);
        all.filter(|(variable, _)| {
            variable
                .buffer
                .is_none_or(|index| !job.buffers[index].observed)
        })
        .map(|(variable, &(address, initial, bytes))| Unobserved {
            name: variable.name.clone(),
            address,
            initial,
            bytes,
        })
    }
}

pub fn queue(driver: &Driver, transfers: &[Transfer]) -> Result<(), Failure> {
    transfers
        .iter()
        .try_for_each(|&(to, from, size)| driver.queue_copy(to, from, size))
}
