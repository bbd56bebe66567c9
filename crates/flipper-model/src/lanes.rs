//! Sets of lanes, and a value for each lane.

/// One word for each lane of a warp.
pub(crate) type Lanes = [u32; 32];

pub(crate) const EVERY_LANE: u32 = u32::MAX;

/// Each lane's bit. Loops that read it are vectorised, where shifts by the lane are not.
const BITS: Lanes = {
    let mut bits = [0; 32];
    let mut lane = 0;
    while lane < 32 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// The lanes of a mask, lowest first.
#[inline]
pub(crate) fn each(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| first(mask))?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The lowest lane of a mask that is not empty.
#[inline]
pub(crate) fn first(mask: u32) -> usize {
    mask.trailing_zeros() as usize & 31
}

#[inline]
pub(crate) fn contains(mask: u32, lane: usize) -> bool {
    mask & BITS[lane] != 0
}

#[inline]
pub(crate) fn compute(value: impl Fn(usize) -> u32) -> Lanes {
    let mut values = [0; 32];
    for (lane, slot) in values.iter_mut().enumerate() {
        *slot = value(lane);
    }
    values
}

/// The mask of the lanes that pass a test.
#[inline]
pub(crate) fn such_that(test: impl Fn(usize) -> bool) -> u32 {
    (0..32).fold(0, |mask, lane| mask | all_if(test(lane)) & BITS[lane])
}

#[inline]
pub(crate) fn all_if(condition: bool) -> u32 {
    u32::from(condition).wrapping_neg()
}

/// Copies the lanes of `mask`.
#[inline]
pub(crate) fn blend(old: &mut Lanes, new: &Lanes, mask: u32) {
    if mask == EVERY_LANE {
        *old = *new;
        return;
    }
    for lane in 0..32 {
        old[lane] ^= (old[lane] ^ new[lane]) & all_if(contains(mask, lane));
    }
}

/// Divides `mask` into the sets of lanes that hold the same value, by their lowest lane.
#[inline]
pub(crate) fn partition<T: Copy + PartialEq>(
    values: [T; 32],
    mut mask: u32,
) -> impl Iterator<Item = (T, u32)> {
    std::iter::from_fn(move || {
        let value = (mask != 0).then(|| values[first(mask)])?;
        let alike = mask & such_that(|lane| values[lane] == value);
        mask &= !alike;
        Some((value, alike))
    })
}

/// The lanes of a mask, lowest or highest first.
#[inline]
pub(crate) fn in_order(mask: u32, descending: bool) -> impl Iterator<Item = usize> {
    let (mask, flip) = if descending {
        (mask.reverse_bits(), 31)
    } else {
        (mask, 0)
    };
    each(mask).map(move |lane| lane ^ flip)
}
