//! What flipper knows of each GPU architecture. A new one is a row of [`CHIPS`].

use std::ops::Range;

use crate::op::{self, Dialect};
use crate::{Form, Target, table};

/// The facts about some architectures that differ in none of them.
#[derive(Debug)]
#[non_exhaustive]
pub struct Chip {
    /// The architectures on which the row is checked against nvdisasm.
    pub sms: &'static [u16],
    /// The encodings of its barriers, branches and warp syncs. None are known before 128-bit words.
    pub(crate) forms: &'static [Form],
    /// Which encodings of the other instructions it has, if flipper decodes those.
    pub(crate) dialect: Option<Dialect>,
    /// Where its driver puts the values of a launch, if flipper knows.
    pub launch_bank: Option<&'static BankLayout>,
    /// Whether a plain store must name the scope of the whole system.
    pub stores_name_scope: bool,
    /// Whether compilers leave at least eight spare words after a kernel.
    pub has_padding: bool,
    /// Whether blocks can run in clusters.
    pub has_clusters: bool,
    /// Whether a kernel can start before the last one's writes have landed.
    pub starts_early: bool,
    /// The bytes of reserved shared memory that a cubin counts among a kernel's own.
    pub reserved_shared_bytes: u32,
    /// Whether it has `wgmma`.
    pub has_warpgroups: bool,
    /// Whether its cubins have Mercury sections.
    pub has_mercury: bool,
    /// Whether its driver may rewrite an earlier chip's code as it loads it, and so lose a patch.
    pub rewrites_older_code: bool,
}

/// The offsets in constant bank 0 of the values that the driver sets for a launch.
#[derive(Debug)]
#[non_exhaustive]
pub struct BankLayout {
    /// The size of a block.
    pub block: usize,
    /// The size of the grid.
    pub grid: usize,
    /// The first value of the stack pointer.
    pub stack: usize,
    /// The generic address of local memory.
    pub local_window: usize,
    /// The bytes of dynamic shared memory.
    pub dynamic_shared: usize,
    /// Where cooperative groups keep their scratch in the reserved shared memory.
    pub scratch: usize,
    /// The two halves of the address of a grid's barrier, which only a cooperative launch sets.
    pub grid_barrier: [i64; 2],
    /// The generic address of bank 3.
    pub user_bank: usize,
    /// The generic address of the parameters.
    pub params_address: usize,
    /// The descriptor of global memory.
    pub descriptor: usize,
    /// The first parameter.
    pub params: usize,
    /// The parts that hold the launch's shape, the stack and the descriptor, and so lead to no parameter.
    pub apart_from_params: [Range<i64>; 2],
}

impl BankLayout {
    /// That of sm_90, the oldest that flipper knows.
    pub const HOPPER: BankLayout = BankLayout {
        block: 0x0,
        grid: 0xc,
        stack: 0x28,
        local_window: 0x20,
        dynamic_shared: 0x2c,
        scratch: 0x6c,
        grid_barrier: [0x44, 0x48],
        user_bank: 0xd0,
        params_address: 0x198,
        descriptor: 0x208,
        params: 0x210,
        apart_from_params: [0..0x30, 0x208..0x210],
    };

    const BLACKWELL: BankLayout = BankLayout {
        block: 0x360,
        grid: 0x370,
        stack: 0x37c,
        local_window: 0x2f8,
        dynamic_shared: 0x2ac,
        scratch: 0x27c,
        grid_barrier: [0x254, 0x258],
        user_bank: 0x120,
        params_address: 0x348,
        descriptor: 0x358,
        params: 0x380,
        apart_from_params: [0x2f8..0x300, 0x358..0x380],
    };
}

const PASCAL: Chip = Chip {
    sms: &[60, 61, 62],
    forms: &[],
    dialect: None,
    launch_bank: None,
    stores_name_scope: true,
    has_padding: false,
    has_clusters: false,
    starts_early: false,
    reserved_shared_bytes: 0,
    has_warpgroups: false,
    has_mercury: false,
    rewrites_older_code: false,
};

const AMPERE: Chip = Chip {
    sms: &[80, 86, 87, 88, 89],
    forms: table::AMPERE,
    stores_name_scope: false,
    has_padding: true,
    ..PASCAL
};

const HOPPER: Chip = Chip {
    sms: &[90],
    forms: table::HOPPER,
    dialect: Some(op::SM90),
    launch_bank: Some(&BankLayout::HOPPER),
    has_clusters: true,
    starts_early: true,
    reserved_shared_bytes: 1024,
    has_warpgroups: true,
    ..AMPERE
};

const BLACKWELL: Chip = Chip {
    forms: table::BLACKWELL,
    launch_bank: Some(&BankLayout::BLACKWELL),
    has_warpgroups: false,
    has_mercury: true,
    rewrites_older_code: true,
    ..HOPPER
};

/// In rising order.
#[rustfmt::skip]
pub(crate) static CHIPS: &[Chip] = &[
    PASCAL,
    Chip { sms: &[70, 72], forms: table::VOLTA, ..PASCAL },
    Chip { sms: &[75], forms: table::TURING, ..PASCAL },
    AMPERE,
    HOPPER,
    Chip { sms: &[100], dialect: Some(op::SM100), ..BLACKWELL },
    Chip { sms: &[101], dialect: None, ..BLACKWELL },
    Chip { sms: &[103], dialect: Some(op::SM103), ..BLACKWELL },
    Chip { sms: &[107], dialect: None, ..BLACKWELL },
    Chip { sms: &[110], dialect: Some(op::SM110), ..BLACKWELL },
    Chip { sms: &[120, 121], dialect: Some(op::SM12X), ..BLACKWELL },
];

impl Chip {
    /// The row of an architecture such as 90. One that is not listed has that of the last before it.
    pub fn of(sm: u16) -> &'static Chip {
        CHIPS
            .iter()
            .rfind(|chip| chip.sms[0] <= sm)
            .unwrap_or(&CHIPS[0])
    }

    /// The oldest architecture of which something holds.
    pub fn first_with(fact: impl Fn(&Chip) -> bool) -> Target {
        let first = CHIPS.iter().find(|chip| fact(chip));
        Target::new(first.expect("each fact holds of some chip").sms[0])
    }

    /// Whether its instructions are 128-bit words.
    pub fn has_long_words(&self) -> bool {
        !self.forms.is_empty()
    }
}

impl Target {
    /// The architectures that the model runs, in the order in which it prefers them.
    pub const MODELLED: [Target; 6] = [
        Target::new(120),
        Target::new(100),
        Target::new(103),
        Target::new(110),
        Target::new(121),
        Target::new(90),
    ];
    /// The one that is taken where neither a GPU nor the user names one.
    pub const DEFAULT: Target = Target::MODELLED[0];

    /// The facts about this architecture.
    pub fn chip(self) -> &'static Chip {
        Chip::of(self.sm)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Table;

    #[test]
    fn each_listed_architecture_finds_its_own_row() {
        for chip in CHIPS {
            assert!(chip.sms.iter().all(|&sm| Chip::of(sm).sms == chip.sms));
        }
        assert!(Chip::of(130).has_clusters && !Chip::of(52).has_long_words());
    }

    #[test]
    fn the_model_prefers_among_all_that_are_decoded() {
        let decoded = Table::all()
            .filter(Table::decodes_all)
            .map(|table| table.target());
        let mut modelled = Target::MODELLED;
        modelled.sort();
        assert!(decoded.eq(modelled));
    }
}
