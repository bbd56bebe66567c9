//! Regions and paths, on small programs and on compiled kernels.

mod contents;

use flipper_cubin::Cubin;
use flipper_sass::{Flow, Offset, Opcode, Table, Target, Word};

const BLANK: u128 = 0x000f_ea00_0380_0000_0000_0000_0000_7000;

/// An instruction of a test program. A number is a barrier, or the index of a branch's target.
#[derive(Clone, Copy)]
enum I {
    Work,
    Nop,
    Bssy(u128),
    Bsync(u128),
    Break(u128),
    Jump(i128),
    If(i128),
    Call(i128),
    Switch,
    Return,
    Exit,
    Yield,
    Sleep,
    /// A BSSY that names the index of its BSYNC.
    BssyTo(u128, u128),
    BreakIf(u128),
    Save(u128),
    Restore(u128),
    SyncAll,
    SyncAllIf,
    SyncMask,
    SyncExclusive,
    CallRegister,
}

fn flow(program: &[I], indirect: &[(Offset, Vec<Offset>)]) -> Flow {
    let encode = |(index, instruction): (usize, &I)| {
        let to = |target: i128| {
            let distance = ((target - index as i128 - 1) * 4) as u128;
            (distance & 0xff) << 16 | (distance >> 8 & 0xffff_ffff_ffff) << 34
        };
        Word(
            BLANK
                ^ match *instruction {
                    I::Work => 0x202,
                    I::Nop => 0x918,
                    I::Bssy(barrier) => 0x945 | barrier << 16,
                    I::Bsync(barrier) => 0x941 | barrier << 16,
                    I::Break(barrier) => 0x942 | barrier << 16,
                    I::Jump(target) => 0x947 | to(target),
                    I::If(target) => 0x7947 | to(target),
                    I::Call(target) => 0x944 | to(target),
                    I::Switch => 0x949,
                    I::Return => 0x950,
                    I::Exit => 0x94d,
                    I::Yield => 0x946,
                    I::Sleep => 0x95d,
                    I::BssyTo(barrier, join) => {
                        0x945 | barrier << 16 | (join - index as u128) << 36
                    }
                    I::BreakIf(barrier) => 0x7942 | barrier << 16,
                    I::Save(barrier) => 0x355 | barrier << 24,
                    I::Restore(barrier) => 0x356 | barrier << 24,
                    I::SyncAll => 0x948,
                    I::SyncAllIf => 0x7948,
                    I::SyncMask => 0x348,
                    I::SyncExclusive => 0x348 | 1 << 85,
                    I::CallRegister => 0x343,
                },
        )
        .to_bytes()
    };
    let code: Vec<u8> = program.iter().enumerate().flat_map(encode).collect();
    Flow::new(
        &Table::for_target(Target::new(120)).unwrap(),
        &code,
        indirect,
    )
}

fn indices(offsets: impl IntoIterator<Item = Offset>) -> Vec<usize> {
    offsets.into_iter().map(Offset::index).collect()
}

fn regions(flow: &Flow) -> Vec<Vec<usize>> {
    flow.regions()
        .into_iter()
        .map(|region| indices(region.members))
        .collect()
}

#[test]
fn a_reused_barrier_makes_separate_regions() {
    use I::*;
    let flow = flow(
        &[
            Bssy(0),
            Work,
            Bsync(0),
            Bssy(0),
            Work,
            Bsync(0),
            If(0),
            Exit,
        ],
        &[],
    );
    assert_eq!(regions(&flow), [[0, 2], [3, 5]]);
}

#[test]
fn an_out_of_line_break_belongs_to_the_region_that_leads_to_it() {
    use I::*;
    let program = [
        Bssy(0),
        If(7),
        Bsync(0),
        Bssy(0),
        Work,
        Bsync(0),
        Exit,
        Break(0),
        Jump(3),
    ];
    assert_eq!(regions(&flow(&program, &[])), [vec![0, 2, 7], vec![3, 5]]);
}

#[test]
fn two_bssys_with_one_bsync_are_one_region() {
    use I::*;
    let program = [If(3), Bssy(1), Jump(4), Bssy(1), Bsync(1), Exit];
    assert_eq!(regions(&flow(&program, &[])), [[1, 3, 4]]);
}

#[test]
fn a_jump_table_is_followed() {
    use I::*;
    let table = [(Offset(0x10), vec![Offset(0x30)])];
    let program = [Bssy(0), Switch, Bsync(0), Bsync(0), Exit];
    assert_eq!(regions(&flow(&program, &table)), [[0, 3]]);
}

#[test]
fn a_basic_block_ends_at_a_branch_or_before_a_branch_target() {
    use I::*;
    let flow = flow(
        &[Work, If(4), Work, Work, Work, Call(8), Work, Exit, Return],
        &[],
    );
    let block = |index| indices(flow.basic_block(Offset::of_index(index)));
    assert_eq!(
        [block(0), block(3), block(4), block(7)],
        [[0, 1], [2, 3], [4, 5], [6, 7]]
    );
}

#[test]
fn a_function_that_the_code_before_it_falls_into_starts_a_block() {
    use I::*;
    let flow = flow(&[Call(2), Work, Work, Return], &[]);
    assert_eq!(indices(flow.basic_block(Offset(0x20))), [2, 3]);
}

#[test]
fn between_follows_branches_and_calls() {
    use I::*;
    let program = [
        Work,
        Work,
        If(6),
        Call(8),
        Work,
        Exit,
        Work,
        Jump(4),
        Work,
        Return,
        Work,
    ];
    let inside = flow(&program, &[]).between(&[Offset(0x10), Offset(0x40)]);
    assert_eq!(indices(inside), [2, 3, 6, 7, 8, 9]);
}

#[test]
fn a_loop_runs_from_a_backward_branchs_target_to_the_branch() {
    use I::*;
    let flow = flow(&[Work, Work, If(1), Exit], &[]);
    assert_eq!(flow.in_loop(), [false, true, true, false]);
}

#[test]
fn compiled_regions_end_where_their_bssy_says() {
    for arch in ["sm_90", "sm_120"] {
        let root = env!("CARGO_MANIFEST_DIR");
        let bytes =
            std::fs::read(format!("{root}/../../experiments/reference/{arch}.cubin")).unwrap();
        let cubin = Cubin::parse(&bytes).unwrap();
        let table = Table::for_target(cubin.target()).unwrap();
        for name in cubin.kernel_names() {
            let kernel = cubin.kernel(name).unwrap().unwrap();
            let at = |offset| table.decode(Word::at(kernel.code, offset)?, offset);
            let regions = Flow::new(&table, kernel.code, &kernel.indirect_branches).regions();
            for region in &regions {
                let (first, last) = (region.members[0], *region.members.last().unwrap());
                assert_eq!(at(last).unwrap().opcode(), Opcode::Bsync);
                assert_eq!(at(first).unwrap().target(), Some(last.next().0.into()));
            }
            let sizes: Vec<usize> = regions.iter().map(|region| region.members.len()).collect();
            let barriers = Word::all(kernel.code).filter_map(|(offset, _)| at(offset));
            assert_eq!(
                sizes.iter().sum::<usize>(),
                barriers.filter(|c| c.opcode().is_barrier()).count()
            );
            assert!(name != "nested_break" || sizes == [2, 3]);
        }
    }
}

/// Each branch with its post-dominator, its join and whether that is late.
fn reconvergence(program: &[I]) -> Vec<(usize, Option<usize>, Option<usize>, bool)> {
    let found = flow(program, &[]).reconvergence().into_iter();
    let index = |offset: Option<Offset>| offset.map(Offset::index);
    found
        .map(|r| {
            (
                r.branch.index(),
                index(r.post_dominator),
                index(r.join),
                r.late,
            )
        })
        .collect()
}

#[test]
fn a_join_is_late_when_work_follows_the_post_dominator() {
    use I::*;
    let shared = [Bssy(0), If(5), If(4), Work, Work, Bsync(0), Exit];
    assert_eq!(
        reconvergence(&shared),
        [(1, Some(5), Some(5), false), (2, Some(4), Some(5), true)]
    );
    let no_work = [Bssy(0), If(3), Work, Jump(4), Nop, Bsync(0), Exit];
    assert_eq!(reconvergence(&no_work), [(1, Some(3), Some(5), false)]);
    let endless = [Bssy(0), If(3), Work, Bsync(0), Jump(0)];
    assert_eq!(reconvergence(&endless), [(1, Some(3), Some(3), false)]);
    let later_region = [If(2), Work, Bssy(0), Work, Bsync(0), Exit];
    assert_eq!(reconvergence(&later_region), [(0, Some(2), None, false)]);
    assert_eq!(
        reconvergence(&[If(2), Exit, Exit]),
        [(0, None, None, false)]
    );
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    /// By the definition: without a post-dominator no exit can be reached.
    #[test]
    fn post_dominators_cut_every_path(steps in proptest::collection::vec((0..8, 0..12i128), 11)) {
        let instruction = |&(kind, to)| match kind {
            0 => I::Exit,
            1 => I::Jump(to),
            2..5 => I::If(to),
            _ => I::Work,
        };
        let program: Vec<I> = steps.iter().map(instruction).chain([I::Exit]).collect();
        let escapes = |from: usize, without: usize| {
            let (mut pending, mut seen) = (vec![from], [false; 12]);
            while let Some(at) = pending.pop() {
                if at != without && !std::mem::replace(&mut seen[at], true) {
                    match program[at] {
                        I::Exit => return true,
                        I::Jump(to) => pending.push(to as usize),
                        I::If(to) => pending.extend([to as usize, at + 1]),
                        _ => pending.push(at + 1),
                    }
                }
            }
            false
        };
        for (branch, found, ..) in reconvergence(&program).into_iter().filter(|r| escapes(r.0, 12)) {
            let cuts = |&at: &usize| at != branch && !escapes(branch, at);
            let all: Vec<usize> = (0..12).filter(cuts).collect();
            let first = all.iter().find(|&&at| all.iter().all(|&other| !escapes(at, other)));
            assert_eq!(found, first.copied());
        }
    }
}
