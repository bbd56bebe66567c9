//! What a replay does with each attribute of a launch. They go by their numbers in `cuda.h`.

use std::collections::BTreeMap;

use super::RecordedLaunch;

/// Cooperation, the cluster's size and the carveout, which a launch's file holds by name.
const BY_NAME: [u32; 3] = [2, CLUSTER, 14];
const CLUSTER: u32 = 4;
const PREFERRED_CLUSTER: u32 = 11;
/// Those that a replay passes on as they are.
const BY_VALUE: [u32; 6] = [5, 9, 10, PREFERRED_CLUSTER, 17, 18];
/// A placeholder, and a graph's permission to change a node. They do not change how a kernel runs.
const INERT: [u32; 2] = [0, 13];

fn name(attribute: u32) -> String {
    let known = match attribute {
        1 => "the L2 cache's access window",
        5 => "the scheduling of clusters",
        6 => "overlap with the launch before it",
        7 | 12 => "an event that it signals early",
        8 => "its priority",
        9 | 10 => "its memory synchronisation domain",
        PREFERRED_CLUSTER => "its preferred cluster size",
        16 => "scheduling for NVLink",
        17 => "the mode of its cluster size",
        18 => "the mode of its shared memory",
        other => return format!("attribute {other}"),
    };
    known.into()
}

impl RecordedLaunch {
    /// Whether a capture keeps this attribute's value.
    pub fn keeps_value_of(attribute: u32) -> bool {
        BY_VALUE.contains(&attribute)
    }

    /// The attributes that the program set and a replay does not, in words.
    pub fn attributes_left_out(&self) -> Vec<String> {
        let is_left_out = |id: &&u32| {
            !BY_NAME.contains(id)
                && !INERT.contains(id)
                && !self.replayed_attributes().contains_key(id)
        };
        let mut names = Vec::from_iter(
            self.attributes
                .iter()
                .filter(is_left_out)
                .map(|&id| name(id)),
        );
        names.sort();
        names.dedup();
        names
    }

    /// The attributes that a replay passes to the driver, with their values. A capture may come from
    /// anyone, so none is of a kind that holds a pointer.
    pub fn replayed_attributes(&self) -> BTreeMap<u32, Vec<u8>> {
        let kept = (self.attribute_values.iter()).filter(|(id, _)| BY_VALUE.contains(id));
        let decoded = kept.filter_map(|(&id, text)| Some((id, hex::decode(text).ok()?)));
        let mut attributes = BTreeMap::from_iter(decoded);
        // The preferred size counts only beside the size to fall back to.
        if attributes.contains_key(&PREFERRED_CLUSTER) {
            let size = self.cluster.unwrap_or([1; 3]);
            attributes.insert(CLUSTER, size.map(u32::to_le_bytes).concat());
        }
        attributes
    }
}
