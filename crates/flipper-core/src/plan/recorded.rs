//! What the plan has of a launch that was recorded in a program.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use flipper_base::error::Result;
use flipper_base::file::{secret, sha256};
use flipper_gpu::{Region, Scene};
use serde::{Deserialize, Serialize};

use super::{Allotment, Subject};
use crate::buffer::Difference;
use crate::judge::record::Sample;
use crate::recording::{self, Omission, Replayed, Writes};
use crate::spec::ArgumentPlace;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PlannedRecording {
    /// Of its file in the capture, which vouches for all its memory.
    pub sha256: String,
    /// Its kernel's share of the time of all the program's kernels.
    pub share: Option<f64>,
    pub writes: Writes,
    /// What the capture found when it replayed it.
    pub replayed: Option<Replayed>,
    /// The attributes of the launch that a replay leaves out, in words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
    /// `None` unless the run is of the whole capture.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allotment: Option<Allotment>,
    /// Whether the bundle may hold the program's data.
    pub keeps_data: bool,
}

impl Subject {
    /// The recording of its launch, if it has one.
    pub fn recording(&self) -> Option<&recording::Recording> {
        Some(&self.spec.kernel.recorded.as_ref()?.recording)
    }

    /// A difference as results may hold it: a program's data stays out unless it was asked for.
    pub fn as_told(&self, difference: Difference) -> Difference {
        match self.recording().is_some() && !self.keeps_data {
            true => difference.without_values(),
            false => difference,
        }
    }

    /// Salts a load's hashes of the program's data, from which a small value could be guessed. Equal
    /// ones stay equal within this process, which is all that the judge asks of them.
    pub fn conceal(&self, sample: &mut Sample) {
        static SALT: LazyLock<String> = LazyLock::new(secret);
        if self.recording().is_some() && !self.keeps_data {
            for hash in sample.written.values_mut() {
                *hash = format!("{:.16}", sha256(format!("{}{hash}", *SALT).as_bytes()));
            }
        }
    }

    /// A recorded launch's memory, which is read from the capture each time. Any other has none.
    pub fn memory(&self) -> Result<Arc<[Region]>> {
        self.recording()
            .map_or(Ok(Arc::default()), |recording| recording.memory())
    }

    /// Each buffer that lies in that memory, with its address.
    pub fn windows(&self) -> impl Iterator<Item = (usize, u64)> {
        let buffers = self.buffers().enumerate();
        buffers.filter_map(|(index, argument)| match argument.place {
            ArgumentPlace::Address(address) => Some((index, address)),
            _ => None,
        })
    }

    /// The buffer that counts what changed in the rest of it.
    pub fn strays(&self) -> Option<usize> {
        self.buffers()
            .position(|argument| argument.place == ArgumentPlace::Elsewhere)
    }

    /// What a GPU needs besides the job, given [`Subject::memory`].
    pub fn scene(&self, memory: &Arc<[Region]>) -> Option<Scene> {
        let (launch, mut scene) = (&self.recording()?.launch, Scene::default());
        scene.regions = memory.clone();
        scene.windows = self.windows().collect();
        scene.strays = self.strays()?;
        scene.neighbours = self.neighbours.to_vec();
        scene.absent = launch.omitted.iter().map(Omission::address).collect();
        scene.attributes = launch.replayed_attributes();
        (scene.cooperative, scene.carveout) = (launch.cooperative, launch.carveout);
        Some(scene)
    }

    pub(super) fn describe_recording(&self) -> Option<PlannedRecording> {
        self.recording().map(|recording| PlannedRecording {
            sha256: recording.sha256.clone(),
            share: recording.launch.share,
            writes: recording.launch.writes,
            replayed: recording.launch.replayed.clone(),
            left_out: recording.launch.attributes_left_out(),
            allotment: None,
            keeps_data: self.keeps_data,
        })
    }
}

/// Tells each subject the addresses of all that were recorded, and of what lay just beyond. Reserving
/// those too keeps flipper's own memory away from there.
pub fn introduce(subjects: &mut [Subject]) {
    let mut ranges = Vec::new();
    for recording in subjects.iter().filter_map(Subject::recording) {
        ranges.extend(
            recording
                .launch
                .regions
                .iter()
                .map(recording::RecordedRegion::range),
        );
        for omission in &recording.launch.omitted {
            if let Omission::Beyond { address } = *omission {
                ranges.push(address..address + 1);
            }
        }
    }
    let all: Arc<[Range<u64>]> = flipper_gpu::cover(ranges, 1).into();
    for subject in subjects {
        subject.neighbours = all.clone();
    }
}
