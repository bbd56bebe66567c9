//! Gets a worker the addresses at which a launch was recorded.

use std::ops::Range;
use std::{env, fs};

use serde::{Deserialize, Serialize};

use crate::driver::{Driver, Failure};
use crate::{Host, Platform, Region, Scene, cover};

/// Set to 1, it leaves only ordinary allocations as a way to get addresses.
const NO_HINTS_VARIABLE: &str = "FLIPPER_NO_ADDRESS_HINTS";
/// Windows' driver has been seen to hang on a hint of 2 TiB, and Linux's addresses are higher still.
const WINDOWS_ADDRESSES: u64 = 1 << 40;

/// The addresses that a new worker is to get before it allocates anything.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Wish {
    /// Those of the scene at hand,
    needed: Vec<Range<u64>>,
    /// and those of the scenes that may follow, so that one worker can serve them all.
    later: Vec<Range<u64>>,
}

/// The addresses that a worker got.
#[derive(Default, Serialize, Deserialize)]
pub struct Granted {
    reserved: Vec<Range<u64>>,
    /// Memory stays at these, so they suit only a scene that uses them all.
    allocated: Vec<Range<u64>>,
    unit: u64,
}

impl Wish {
    pub fn of(scene: &Scene) -> Wish {
        Wish {
            needed: scene.regions.iter().map(Region::range).collect(),
            later: scene.neighbours.clone(),
        }
    }

    pub fn obtain(self, driver: &Driver) -> Result<Granted, Failure> {
        if self.needed.is_empty() {
            return Ok(Granted::default());
        }
        let unit = driver.granularity()?;
        let mut hints = cover(self.needed.iter().cloned().chain(self.later), unit);
        if env::var_os(NO_HINTS_VARIABLE).is_some_and(|value| value == "1") {
            hints.clear();
        } else if Host::this().platform == Some(Platform::Wsl2) {
            hints.retain(|range| range.end <= WINDOWS_ADDRESSES);
        }
        let reserved = driver.reserve(&hints, unit)?;
        let mut missing = cover(self.needed, unit);
        missing.retain(|range| !holds(&reserved, range));
        Ok(Granted {
            allocated: driver.allocate_over(&missing, unit)?,
            reserved,
            unit,
        })
    }
}

impl Granted {
    pub fn suits(&self, scene: &Scene) -> bool {
        let needed = cover(scene.regions.iter().map(Region::range), self.unit.max(1));
        let is_granted = |range| holds(&self.reserved, range) || holds(&self.allocated, range);
        needed.iter().all(is_granted) && self.allocated.iter().all(|range| needed.contains(range))
    }
}

fn holds(ranges: &[Range<u64>], part: &Range<u64>) -> bool {
    (ranges.iter()).any(|range| range.start <= part.start && part.end <= range.end)
}

/// The first of these addresses at which this process has memory that a kernel might use.
pub fn first_in_use(driver: &Driver, addresses: &[u64]) -> Option<u64> {
    if addresses.is_empty() {
        return None;
    }
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let readable = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-').filter(|_| rest.starts_with('r'))?;
        Some(u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?)
    };
    let host = Vec::from_iter(String::from_utf8_lossy(&maps).lines().filter_map(readable));
    let is_used =
        |&address: &u64| holds(&host, &(address..address + 1)) || driver.has_memory_at(address);
    addresses.iter().copied().find(is_used)
}
