//! Comparing buffers as rows in any order, each as often in one launch as in the other.

use std::cmp::Ordering;

use super::{Difference, Element, Tolerance};

/// One buffer's share of each row.
pub struct Column<'a> {
    pub name: &'a str,
    pub element: Element,
    pub tolerance: Option<Tolerance>,
    /// Elements in a row.
    pub width: usize,
    /// The original's bytes, and the other launch's.
    pub sides: [&'a [u8]; 2],
}

/// A side, and a row of it.
type Row = (usize, usize);

/// A row after its [`key`].
type Keyed = (u64, Row);

/// How many values of a row a message shows.
const SHOWN: usize = 8;

impl<'a> Column<'a> {
    fn cell(&self, (side, row): Row) -> &'a [u8] {
        let size = self.width * self.element.size();
        &self.sides[side][row * size..][..size]
    }

    fn elements(&self, row: Row) -> impl Iterator<Item = &'a [u8]> + use<'a> {
        self.cell(row).chunks(self.element.size())
    }

    /// Values with a tolerance go by size, so that those which nearly agree come to lie side by side.
    fn order(&self, a: Row, b: Row) -> Ordering {
        if self.tolerance.is_none() {
            return self.cell(a).cmp(self.cell(b));
        }
        let value = |bytes| self.element.decode(bytes).to_float();
        let pairs = self.elements(a).zip(self.elements(b));
        let mut orders = pairs.map(|(a, b)| value(a).total_cmp(&value(b)).then(a.cmp(b)));
        orders
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }

    fn agrees(&self, original: Row, found: Row) -> bool {
        let is_close = |a, b| {
            self.tolerance
                .is_some_and(|tolerance| tolerance.allows(self.element, a, b))
        };
        let mut pairs = self.elements(original).zip(self.elements(found));
        pairs.all(|(a, b)| a == b || is_close(a, b))
    }
}

/// Eight bytes made of a row's exact values. Most rows are sorted by these alone, which is quick.
fn key(columns: &[Column<'_>], row: Row) -> u64 {
    let exact = columns.iter().filter(|column| column.tolerance.is_none());
    (exact.flat_map(|column| column.cell(row)))
        .fold(0, |key, &byte| key.rotate_left(8) ^ u64::from(byte))
}

/// The rows that the original lacks. Both sides have the same number, so then it has others too.
pub fn set_difference(columns: &[Column<'_>]) -> Option<Difference> {
    let first = columns.first()?;
    let rows = first.sides[0].len() / (first.width * first.element.size());
    let mut keys = Vec::from_iter(columns);
    keys.sort_by_key(|column| column.tolerance.is_some());
    let order = |a: &Keyed, b: &Keyed| {
        let mut orders = keys.iter().map(|column| column.order(a.1, b.1));
        (a.0.cmp(&b.0)).then_with(|| {
            orders
                .find(|order| order.is_ne())
                .unwrap_or(Ordering::Equal)
        })
    };
    // Rows that have not moved need no sorting.
    let has_moved = |&row: &usize| {
        columns
            .iter()
            .any(|column| column.cell((0, row)) != column.cell((1, row)))
    };
    let moved = Vec::from_iter((0..rows).filter(has_moved));
    let [original, found] = [0, 1].map(|side| {
        let keyed = moved
            .iter()
            .map(|&row| (key(columns, (side, row)), (side, row)));
        let mut sorted = Vec::from_iter(keyed);
        sorted.sort_unstable_by(order);
        sorted
    });
    let (mut unmatched, mut strangers) = (original.into_iter().peekable(), Vec::new());
    for row in found {
        let agrees = |other: &Keyed| columns.iter().all(|column| column.agrees(other.1, row.1));
        while (unmatched.next_if(|candidate| !agrees(candidate) && order(candidate, &row).is_lt()))
            .is_some()
        {}
        if unmatched.next_if(agrees).is_none() {
            strangers.push(row.1);
        }
    }
    let &row = strangers.iter().min()?;
    let text = |row: Row| {
        let values = columns.iter().flat_map(|column| {
            let elements = column.elements(row);
            elements.map(|bytes| column.element.decode(bytes).to_string())
        });
        Vec::from_iter(values.take(SHOWN)).join(", ")
    };
    let names = Vec::from_iter(columns.iter().map(|column| column.name)).join(", ");
    let (count, found) = (strangers.len(), text(row));
    Some(Difference {
        buffer: first.name.to_owned(),
        count,
        first: row.1,
        original: text((0, row.1)),
        how: Some(format!(
            "the set of ({names}) differs in {count} of {rows} rows, such as ({found}) at {}",
            row.1
        )),
        found,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// How many rows differ, given each column's two sides.
    fn differing(columns: &[[&[f32]; 2]], width: usize, tolerance: Option<Tolerance>) -> usize {
        let bytes =
            |side: &[f32]| Vec::from_iter(side.iter().flat_map(|number| number.to_le_bytes()));
        let bytes = Vec::from_iter(columns.iter().map(|sides| sides.map(bytes)));
        let columns = bytes.iter().map(|[original, found]| Column {
            name: "x",
            element: Element::F32,
            tolerance,
            width,
            sides: [original, found],
        });
        set_difference(&Vec::from_iter(columns)).map_or(0, |difference| difference.count)
    }

    #[test]
    fn rows_stay_together_and_repeats_count() {
        let (ab, ba) = (&[1.0, 2.0][..], &[2.0, 1.0][..]);
        assert_eq!(differing(&[[ab, ba], [ab, ba]], 1, None), 0);
        assert_eq!(differing(&[[ab, ba], [ab, ab]], 1, None), 2);
        assert_eq!(differing(&[[ab, ba]], 2, None), 1);
        assert_eq!(
            differing(&[[&[1.0, 1.0, 2.0], &[2.0, 1.0, 2.0]]], 1, None),
            1
        );
    }

    #[test]
    fn a_tolerance_pairs_near_values_and_hides_no_nan() {
        let loose = Some(Tolerance {
            absolute: 0.1,
            relative: 0.0,
        });
        let original = &[1.0, -2.0, 3.0][..];
        assert_eq!(differing(&[[original, &[2.95, 1.05, -2.05]]], 1, loose), 0);
        assert_eq!(differing(&[[original, &[2.8, 1.05, -2.05]]], 1, loose), 1);
        assert_eq!(
            differing(&[[original, &[f32::NAN, 1.0, -2.0]]], 1, loose),
            1
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_count_is_that_of_a_tally(pairs in prop::collection::vec((0..4_u8, 0..4_u8), 1..9)) {
            let (a, b): (Vec<f32>, Vec<f32>) = pairs.iter().map(|&(a, b)| (f32::from(a), f32::from(b))).unzip();
            let tally = |side: &[f32], value: u8| side.iter().filter(|number| **number == f32::from(value)).count();
            let extra: usize = (0..4).map(|value| tally(&b, value).saturating_sub(tally(&a, value))).sum();
            prop_assert_eq!(differing(&[[&a, &b]], 1, None), extra);
        }
    }
}
