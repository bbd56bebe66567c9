//! What regions hold, and the class that follows.

use flipper_sass::{Class, Contents, Hold};

use crate::I::{self, *};
use crate::{flow, regions};

/// The contents of the first region.
fn contents(program: &[I]) -> Contents {
    let flow = flow(program, &[]);
    flow.contents(&flow.regions()[0])
}

fn holds(program: &[I]) -> Vec<Hold> {
    contents(program).holds().iter().collect()
}

/// The class of a region in which some lanes skip `side`.
fn class_around(side: &[I]) -> Class {
    let join = side.len() + 2;
    let start = [BssyTo(0, join as u128), If(join as i128)];
    contents(&[&start, side, &[Bsync(0), Exit]].concat()).predicted()
}

#[test]
fn a_region_holds_what_its_lanes_and_their_callees_run() {
    assert_eq!(holds(&[Yield, Bssy(0), Work, Bsync(0), SyncAll, Exit]), []);
    let recursive = [Bssy(0), Call(4), Bsync(0), Exit, Call(4), Sleep, Return];
    assert_eq!(holds(&recursive), [Hold::Sleep, Hold::Call]);
    assert_eq!(contents(&recursive).predicted(), Class::Plain);
}

#[test]
fn lanes_that_a_break_released_no_longer_count() {
    let all = [Bssy(0), If(4), Break(0), Jump(5), Bsync(0), Yield, Exit];
    let some = [BssyTo(0, 4), BreakIf(0), Work, If(5), Bsync(0), Yield, Exit];
    for program in [all, some] {
        assert_eq!(holds(&program), [Hold::Break]);
        assert_eq!(contents(&program).predicted(), Class::Reliable);
    }
    // With no BREAK they are members to the end.
    let exits = [BssyTo(0, 2), If(3), Bsync(0), Sleep, Exit];
    assert_eq!(holds(&exits), [Hold::Sleep, Hold::Exit]);
}

#[test]
fn code_that_cannot_be_seen_is_unknown() {
    for hidden in [CallRegister, Call(99), Switch, Jump(99), Return, Save(0)] {
        let holds = holds(&[Bssy(0), If(3), hidden, Bsync(0), Exit]);
        assert!(holds.contains(&Hold::Unknown), "{holds:?}");
    }
    let in_callee = [Bssy(0), Call(4), Bsync(0), Exit, CallRegister, Return];
    assert_eq!(holds(&in_callee), [Hold::Call, Hold::Unknown]);
}

#[test]
fn a_saved_barrier_is_followed_to_the_join_that_it_names() {
    let program = [
        BssyTo(0, 9),
        Save(0),
        BssyTo(0, 7),
        Restore(1),
        BreakIf(0),
        BreakIf(1),
        If(10),
        Bsync(0),
        Yield,
        Bsync(1),
        Sleep,
        Exit,
    ];
    assert_eq!(regions(&flow(&program, &[])), [[0, 5, 9], [2, 4, 7]]);
    assert_eq!(holds(&program), [Hold::Yield, Hold::Break, Hold::Save]);
}

#[test]
fn giving_way_makes_a_barrier_plain_unless_the_whole_warp_meets_after_it() {
    assert_eq!(class_around(&[Work]), Class::Reconvergent);
    for opener in [Yield, Sleep, SyncMask, SyncExclusive, SyncAllIf] {
        assert_eq!(class_around(&[opener]), Class::Plain);
        assert_eq!(class_around(&[opener, SyncAll]), Class::Reconvergent);
        assert_eq!(class_around(&[SyncAll, opener]), Class::Plain);
        assert_eq!(class_around(&[opener, If(5), SyncAll]), Class::Plain);
    }
    let own_barrier = [BssyTo(0, 3), SyncExclusive, Work, Bsync(0), Exit];
    assert_eq!(contents(&own_barrier).predicted(), Class::Reconvergent);
}

#[test]
fn each_class_has_its_own_promise() {
    let both = contents(&[BssyTo(0, 4), Yield, BreakIf(0), If(5), Bsync(0), Exit]);
    let against = |class| Vec::from_iter(both.against(class).into_iter().map(|(_, hold)| hold));
    assert_eq!(against(Class::Plain), []);
    assert_eq!(against(Class::Reliable), [Hold::Yield]);
    assert_eq!(against(Class::Reconvergent), [Hold::Yield, Hold::Break]);
}
