//! One warp's path through a kernel, as stretches in which the same lanes run.

use flipper_model::Step;
use flipper_sass::{Table, Word};
use serde::Serialize;

use crate::code::listing;
use crate::plan::Site;

/// Successive instructions that the same lanes ran.
#[derive(Debug, Serialize)]
pub struct Stretch {
    /// In hex, lane 0 lowest.
    pub lanes: String,
    /// The offsets of its first and last instruction, and the text of the last.
    pub from: u32,
    pub to: u32,
    pub last: String,
    pub instructions: usize,
    pub then: Then,
    /// Whether it ran a patched site.
    pub patched: bool,
}

/// How the lanes change at the end of a stretch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Then {
    /// Only some of them go on.
    Split,
    /// They go on with others.
    Rejoin,
    /// Other lanes run.
    Switch,
    End,
}

/// The first `limit` stretches of a path.
pub fn stretches(
    steps: &[Step],
    table: &Table,
    code: &[u8],
    sites: &[Site],
    limit: usize,
) -> Vec<Stretch> {
    let groups: Vec<&[Step]> = steps
        .chunk_by(|a, b| a.lanes == b.lanes)
        .take(limit.saturating_add(1))
        .collect();
    let stretch = |(index, group): (usize, &&[Step])| {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let then = match groups.get(index + 1).map(|next| next[0].lanes) {
            None => Then::End,
            Some(next) if next & last.lanes == 0 => Then::Switch,
            Some(next) if next & !last.lanes == 0 => Then::Split,
            Some(_) => Then::Rejoin,
        };
        Stretch {
            lanes: format!("{:08x}", last.lanes),
            from: first.offset.0,
            to: last.offset.0,
            last: Word::at(code, last.offset)
                .map_or_else(String::new, |word| listing::text(table, word, last.offset)),
            instructions: group.len(),
            then,
            patched: group
                .iter()
                .any(|step| sites.iter().any(|site| site.offset == step.offset.0)),
        }
    };
    groups.iter().enumerate().take(limit).map(stretch).collect()
}

/// Lines two paths up, so that stretches with the same lanes and place share a row.
pub fn side_by_side<'a>(
    left: &'a [Stretch],
    right: &'a [Stretch],
) -> Vec<[Option<&'a Stretch>; 2]> {
    let keys = |path: &'a [Stretch]| path.iter().map(Stretch::key).collect::<Vec<_>>();
    let mut rows = Vec::new();
    for change in similar::capture_diff_slices(similar::Algorithm::Myers, &keys(left), &keys(right))
    {
        let (left, right) = (&left[change.old_range()], &right[change.new_range()]);
        rows.extend((0..left.len().max(right.len())).map(|row| [left.get(row), right.get(row)]));
    }
    rows
}

impl Stretch {
    /// What two paths must share to count as the same here.
    pub fn key(&self) -> (&str, u32, u32, usize) {
        (&self.lanes, self.from, self.to, self.instructions)
    }

    /// The lanes as a picture, two to a character, lane 0 on the left.
    pub fn picture(&self) -> String {
        let lanes = u32::from_str_radix(&self.lanes, 16).unwrap_or(0);
        (0..16)
            .map(|pair| ['·', '▌', '▐', '█'][lanes as usize >> (2 * pair) & 3])
            .collect()
    }
}
