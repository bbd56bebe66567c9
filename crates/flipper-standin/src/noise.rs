//! Seeded timing noise, which makes launches take longer than the model says.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

/// How many cycles launches are delayed by. The default is none.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Noise {
    /// The same seed gives a worker the same delays.
    pub seed: u64,
    /// It begins after so many loads.
    pub quiet_loads: u64,
    /// Each load draws up to so many cycles, which delay all of its launches.
    pub load: u64,
    /// Each launch draws up to so many more.
    pub launch: u64,
    /// The chance that a launch meets a spike.
    pub spike_chance: f64,
    /// How long a spike lasts.
    pub spike: u64,
    /// Where the kernel stores its own clock readings. Events always see the delays.
    pub counters: Option<Counters>,
}

/// A `cycles` buffer of `u64`, in a kernel whose earlier parameters are pointers.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Counters {
    /// Which parameter points to it, from 0.
    pub parameter: usize,
    /// Its number of elements.
    pub len: usize,
}

/// The draws of one load.
pub struct Delays {
    noise: Noise,
    of_load: u64,
    random: ChaCha8Rng,
}

impl Delays {
    pub fn new(noise: Noise, load_number: u64) -> Delays {
        let mut random = ChaCha8Rng::seed_from_u64(noise.seed);
        random.set_stream(load_number);
        Delays {
            noise,
            of_load: random.random_range(0..=noise.load),
            random,
        }
    }

    /// The delay of the next launch.
    pub fn draw(&mut self) -> u64 {
        let spiked = self.random.random_bool(self.noise.spike_chance);
        let of_launch = self.random.random_range(0..=self.noise.launch);
        self.of_load + of_launch + u64::from(spiked) * self.noise.spike
    }
}
