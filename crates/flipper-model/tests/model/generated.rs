//! Seeded PTX kernels that try to fool the proof: their loops, addresses and waits depend on values
//! that a missing sync or a changed instruction would change.

use std::fmt::Write;

pub struct Random(pub u64);

impl Random {
    /// By SplitMix64.
    pub fn below(&mut self, end: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ mixed >> 31) % end as u64) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

/// `%i` is always below 64 and a multiple of 4, unless a race or an edit spoils it.
const OPENING: &str = "(.param .u64 out, .param .u64 in, .param .u32 n) {
    .shared .align 4 .u32 s[64];
    .reg .u32 %t, %lane, %warp, %block, %n, %v, %w, %i, %x, %s, %c<4>;
    .reg .u64 %out, %in, %a;
    .reg .pred %p;
    mov.u32 %t, %tid.x; mov.u32 %block, %ctaid.x; mov.u32 %s, s; ld.param.u32 %n, [n];
    and.b32 %lane, %t, 31; shr.u32 %warp, %t, 5; shfl.sync.idx.b32 %warp, %warp, 0, 31, -1;
    ld.param.u64 %out, [out]; cvta.to.global.u64 %out, %out;
    ld.param.u64 %in, [in]; cvta.to.global.u64 %in, %in;
    mad.lo.u32 %x, %block, 64, %t; mad.wide.u32 %out, %x, 4, %out;
    mad.lo.u32 %v, %t, 77, %block; mov.u32 %w, %n; and.b32 %i, %t, 12;
    mad.lo.u32 %x, %t, 4, %s; st.shared.u32 [%x], %i; bar.sync 0;
";

/// Which threads are certain to come to a statement together.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Together {
    None,
    Warp,
    Block,
}

struct Writer<'a> {
    random: &'a mut Random,
    text: String,
    labels: usize,
    /// The kernel takes one in so many chances to let data steer a branch, a loop or an address.
    caution: usize,
}

/// A module with kernels `k0`, `k1` and so on, for blocks of 64 threads.
pub fn module(random: &mut Random, kernels: usize, sm: u16) -> String {
    let mut writer = Writer {
        random,
        text: format!(".version 8.8\n.target sm_{sm}\n.address_size 64\n"),
        labels: 0,
        caution: 1,
    };
    for number in 0..kernels {
        writer.caution = writer.random.pick(&[1, 4, 8, 16]);
        writer.line(&format!(".entry k{number}{OPENING}"));
        writer.statements(8, 0, Together::Block);
        writer.line("add.u32 %v, %v, %w; add.u32 %v, %v, %i; st.global.u32 [%out], %v; ret; }");
    }
    writer.text
}

impl Writer<'_> {
    fn line(&mut self, text: &str) {
        writeln!(self.text, "{text}").unwrap();
    }

    fn label(&mut self) -> String {
        self.labels += 1;
        format!("L{}", self.labels)
    }

    /// A small value, and the threads that agree on it.
    fn selector(&mut self) -> (&'static str, Together) {
        if self.dares() {
            return (self.random.pick(&["%i", "%v", "%w"]), Together::None);
        }
        self.random.pick(&[
            ("%n", Together::Block),
            ("%block", Together::Block),
            ("%warp", Together::Warp),
            ("%lane", Together::None),
            ("%lane", Together::None),
        ])
    }

    fn dares(&mut self) -> bool {
        self.random.below(2 * self.caution) == 0
    }

    fn statements(&mut self, most: usize, depth: usize, together: Together) {
        for _ in 0..=most / 2 + self.random.below(most / 2) {
            match self.random.below(10) {
                0 | 1 if depth < 3 => self.branch(depth, together),
                2 if depth < 3 => self.repeat(depth, together),
                3..=5 if together > Together::None => self.wait(together),
                _ => self.compute(),
            }
        }
    }

    fn compute(&mut self) {
        let flip = self.random.pick(&[0, 1, 17, 32, 63]);
        let shared = format!("xor.b32 %x, %t, {flip}; mad.lo.u32 %x, %x, 4, %s;");
        let text = match self.random.below(11) {
            0 | 1 => "mad.lo.u32 %v, %v, %v, %w; shr.u32 %x, %v, 7; xor.b32 %v, %v, %x;".into(),
            2 => "mad.lo.u32 %w, %w, 5, %n; shr.u32 %w, %w, 1;".into(),
            3 => format!("{shared} ld.volatile.shared.u32 %i, [%x];"),
            4 => format!("{shared} ld.volatile.shared.u32 %x, [%x]; add.u32 %v, %v, %x;"),
            5 => format!("{shared} and.b32 %c3, %v, 12; st.volatile.shared.u32 [%x], %c3;"),
            6 if self.dares() => {
                "mad.wide.u32 %a, %i, 4, %in; ld.global.u32 %x, [%a]; add.u32 %v, %v, %x;".into()
            }
            7 => "mad.wide.u32 %a, %t, 4, %in; ld.global.u32 %i, [%a];".into(),
            8 if self.dares() => {
                "add.u32 %x, %i, %s; ld.volatile.shared.u32 %x, [%x]; add.u32 %w, %w, %x;".into()
            }
            9 => "activemask.b32 %x; popc.b32 %i, %x; and.b32 %i, %i, 60;".into(),
            _ => "st.volatile.global.u32 [%out], %v;".into(),
        };
        self.line(&text);
    }

    fn wait(&mut self, together: Together) {
        let kinds = if together == Together::Block { 9 } else { 4 };
        match self.random.below(kinds) {
            0 => self.line(
                "setp.lt.u32 %p, %lane, 16; selp.u32 %x, 0xffff, 0xffff0000, %p; bar.warp.sync %x;",
            ),
            1 => self.line("shfl.sync.bfly.b32 %i, %i, 5, 31, -1;"),
            2 => self.line("shfl.sync.idx.b32 %w, %v, 3, 31, -1;"),
            3 => self.line("setp.gt.u32 %p, %i, 4; vote.sync.ballot.b32 %w, %p, -1;"),
            4 => self.line("bar.sync 1, 64;"),
            5 => {
                let [waits, done] = [self.label(), self.label()];
                self.line(&format!("setp.eq.u32 %p, %warp, 0; @%p bra {waits};"));
                self.branch(2, Together::Warp);
                self.line(&format!(
                    "bar.arrive 2, 64; bra {done}; {waits}: bar.sync 2, 64; {done}: bar.sync 0;"
                ));
            }
            _ => self.line("bar.sync 0;"),
        }
    }

    fn branch(&mut self, depth: usize, together: Together) {
        let ((value, agreeing), end) = (self.selector(), self.label());
        let bit = self.random.pick(&[1, 2, 4]);
        self.line(&format!(
            "and.b32 %x, {value}, {bit}; setp.eq.u32 %p, %x, 0; @%p bra {end};"
        ));
        self.statements(
            4,
            depth + 1,
            if agreeing < together {
                agreeing
            } else {
                together
            },
        );
        self.line(&format!("{end}:"));
    }

    /// A loop that ends only when its counter is equal to the limit.
    fn repeat(&mut self, depth: usize, together: Together) {
        let ((value, agreeing), [start, end]) = (self.selector(), [self.label(), self.label()]);
        let first = match value {
            "%i" => format!("mov.u32 %c{depth}, %i;"),
            _ => format!("and.b32 %c{depth}, {value}, 3; shl.b32 %c{depth}, %c{depth}, 2;"),
        };
        self.line(&format!("{first} {start}: .pragma \"nounroll\";"));
        self.line(&format!("setp.eq.u32 %p, %c{depth}, 0; @%p bra {end};"));
        let inside = if agreeing < together {
            agreeing
        } else {
            together
        };
        self.statements(4, depth + 1, inside);
        if inside == Together::None && self.dares() {
            self.line(&format!(
                "and.b32 %x, %v, 6; setp.eq.u32 %p, %x, 0; @%p bra {end};"
            ));
        }
        self.line(&format!(
            "sub.u32 %c{depth}, %c{depth}, 4; bra {start}; {end}:"
        ));
    }
}
