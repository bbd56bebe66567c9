//! A program as PTX, with one instruction to a line and nothing that it does not use.

use crate::evaluate::{Party, Paths, START, such_that};
use crate::syntax::{
    Collective, Construct, Exchange, Form, Id, Jump, Operation, Program, Spread, Statement, Test,
    WARP, any, most_looks,
};

const WORD_BYTES: u32 = 4;

/// Whether a kernel takes its own time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    /// It takes two buffers of `u32`: its outputs and its masks.
    Unread,
    /// It takes a third, of `u64`, for each lane's cycles.
    Read,
}

/// Writes one function.
struct Writer<'a> {
    program: &'a Program,
    paths: &'a Paths,
    clock: Clock,
    lines: Vec<String>,
    /// The functions that it calls.
    callees: Vec<String>,
    /// The loops around the place that is being written, the innermost last.
    loops: Vec<Id>,
    /// How many labels have been made up.
    labels: u32,
}

macro_rules! emit {
    ($writer:expr, $($line:literal),+) => {{ $($writer.lines.push(format!(concat!("  ", "{}"), format_args!($line)));)+ }};
}

impl Program {
    /// A module with its kernel, for any GPU from sm_75 on.
    pub fn ptx(&self, clock: Clock) -> String {
        let paths = self.paths();
        let mut writer = Writer::new(self, &paths, clock);
        writer.kernel();
        let mut parts = vec![".version 6.4\n.target sm_75\n.address_size 64".to_owned()];
        if any(&self.body, &Statement::polls) {
            parts.push(format!(".shared .align 4 .u32 slots[{WARP}];"));
        }
        parts.extend(writer.callees.into_iter().chain(writer.lines));
        parts.join("\n") + "\n"
    }
}

impl<'a> Writer<'a> {
    fn new(program: &'a Program, paths: &'a Paths, clock: Clock) -> Writer<'a> {
        Writer {
            program,
            paths,
            clock,
            lines: Vec::new(),
            callees: Vec::new(),
            loops: Vec::new(),
            labels: 0,
        }
    }

    fn kernel(&mut self) {
        let (program, [factor, term]) = (self.program, START);
        let buffers = match self.clock {
            Clock::Unread => &["out", "mask"][..],
            Clock::Read => &["out", "mask", "cycles"],
        };
        let declare = |name| format!(".param .u64 .ptr .global .align 4 {name}");
        let parameters = Vec::from_iter(buffers.iter().map(declare)).join(", ");
        self.open(
            format!(".visible .entry {}({parameters})", program.name()),
            &program.body,
        );
        emit!(self, "mad.lo.u32 %v, %lane, {factor:#x}, {term};");
        if most_looks(&program.body) > 0 {
            self.own_word("%log", "mask", WORD_BYTES);
        }
        if any(&program.body, &Statement::polls) {
            emit!(self, "st.volatile.shared.u32 [%slot], 0;");
        }
        if self.clock == Clock::Read {
            emit!(self, ".reg .b64 %start, %end;", "mov.u64 %start, %clock64;");
        }
        self.block(&program.body);
        self.finish();
        self.lines.push("}".into());
    }

    /// Starts a function, with the registers that its body needs.
    fn open(&mut self, signature: String, body: &[Statement]) {
        self.lines.push(signature + " {");
        let mut words = "%lane, %v, %t, %m, %slot".to_owned();
        declare_counters(body, &mut words);
        emit!(
            self,
            ".reg .b32 {words};",
            ".reg .b64 %log, %a;",
            ".reg .pred %p, %q;",
            "mov.u32 %lane, %tid.x;"
        );
        if any(body, &Statement::polls) {
            emit!(
                self,
                "mov.u32 %slot, slots;",
                "mad.lo.u32 %slot, %lane, {WORD_BYTES}, %slot;"
            );
        }
    }

    fn own_word(&mut self, register: &str, buffer: &str, size: u32) {
        emit!(
            self,
            "ld.param.u64 {register}, [{buffer}];",
            "mad.wide.u32 {register}, %lane, {size}, {register};"
        );
    }

    fn finish(&mut self) {
        if self.clock == Clock::Read {
            emit!(
                self,
                "mov.u64 %end, %clock64;",
                "sub.u64 %end, %end, %start;"
            );
            self.own_word("%a", "cycles", 2 * WORD_BYTES);
            emit!(self, "st.global.u64 [%a], %end;");
        }
        self.own_word("%a", "out", WORD_BYTES);
        emit!(self, "st.global.u32 [%a], %v;", "exit;");
    }

    fn label(&mut self, name: String) {
        self.lines.push(name + ":");
    }

    fn block(&mut self, block: &[Statement]) {
        for statement in block {
            match statement {
                Statement::Work(operation) => self.work(*operation),
                Statement::Look => {
                    emit!(self, "activemask.b32 %m;", "st.global.u32 [%log], %m;");
                    self.skip_rows(1);
                }
                Statement::Sleep(nanoseconds) => emit!(self, "nanosleep.u32 {nanoseconds};"),
                Statement::Poll(turns) => self.poll(*turns),
                Statement::Exchange(exchange) => self.exchange(exchange),
                Statement::Jump(test, jump) => self.jump(*test, *jump),
                Statement::Construct(construct) => self.construct(construct),
            }
        }
    }

    fn poll(&mut self, turns: u32) {
        self.labels += 1;
        let start = format!("POLL{}", self.labels);
        let last = turns - 1;
        emit!(self, "mov.u32 %m, {last};");
        self.label(start.clone());
        emit!(self, ".pragma \"nounroll\";");
        self.turn("%m", true, &start);
    }

    /// Ends a turn of a loop. Its counter goes down to 0.
    fn turn(&mut self, counter: &str, polls: bool, start: &str) {
        emit!(
            self,
            "sub.s32 {counter}, {counter}, 1;",
            "setp.ge.s32 %p, {counter}, 0;"
        );
        if polls {
            emit!(
                self,
                "ld.volatile.shared.u32 %t, [%slot];",
                "setp.eq.and.u32 %p, %t, 0, %p;"
            );
        }
        emit!(self, "@%p bra {start};");
    }

    fn skip_rows(&mut self, rows: u32) {
        let bytes = rows * self.program.lanes * WORD_BYTES;
        emit!(self, "add.u64 %log, %log, {bytes};");
    }

    fn work(&mut self, operation: Operation) {
        let combine = match operation {
            Operation::MultiplyAdd(factor, term) => {
                return emit!(self, "mad.lo.u32 %v, %v, {factor}, {term};");
            }
            Operation::Rotate(by) => return emit!(self, "shf.l.wrap.b32 %v, %v, %v, {by};"),
            Operation::Reverse => return emit!(self, "brev.b32 %v, %v;"),
            Operation::AddHighProduct(factor) => {
                return emit!(self, "mad.hi.u32 %v, %v, {factor:#x}, %v;");
            }
            Operation::XorShift(by) => (format!("shr.u32 %t, %v, {by}"), "xor.b32"),
            Operation::XorQuotient(by) => (format!("div.u32 %t, %v, {by}"), "xor.b32"),
            Operation::AddPopulation => ("popc.b32 %t, %v".into(), "add.u32"),
            Operation::AddSignedShift(by) => (format!("shr.s32 %t, %v, {by}"), "add.u32"),
            Operation::AddSignedMinimum(bound) => {
                (format!("min.s32 %t, %v, {}", bound as i32), "add.u32")
            }
        };
        let (first, second) = combine;
        emit!(self, "{first};", "{second} %v, %v, %t;");
    }

    /// Sets `predicate` in the lanes for which the test holds.
    fn test(&mut self, predicate: &str, Test { pattern, moves }: Test) {
        let place = match self.loops.last().filter(|_| moves) {
            Some(id) => {
                emit!(self, "add.u32 %t, %lane, %n{id};", "and.b32 %t, %t, 31;");
                "%t"
            }
            None => "%lane",
        };
        emit!(
            self,
            "bfe.u32 %t, {pattern:#x}, {place}, 1;",
            "setp.ne.u32 {predicate}, %t, 0;"
        );
    }

    fn spread(&mut self, register: &str, spread: Spread) {
        let (factor, shift, width) = (spread.factor, spread.shift, spread.width);
        let from = if factor == 1 { "%lane" } else { register };
        if factor != 1 {
            emit!(self, "mul.lo.u32 {register}, %lane, {factor};");
        }
        emit!(self, "bfe.u32 {register}, {from}, {shift}, {width};");
    }

    fn jump(&mut self, test: Test, jump: Jump) {
        self.test("%p", test);
        match jump {
            Jump::Leave(id) => emit!(self, "@%p bra END{id};"),
            Jump::Continue(id) => emit!(self, "@%p bra NEXT{id};"),
            Jump::Exit => {
                self.labels += 1;
                let stay = format!("STAY{}", self.labels);
                emit!(self, "@!%p bra {stay};");
                self.finish();
                self.label(stay);
            }
        }
    }

    fn construct(&mut self, Construct { id, form, arms }: &Construct) {
        let is_target = |jump| {
            let jumps =
                |statement: &Statement| matches!(statement, Statement::Jump(_, to) if *to == jump);
            arms.iter().any(|arm| any(arm, &jumps))
        };
        match *form {
            Form::If(test) => {
                let other = if arms[1].is_empty() { "END" } else { "ELSE" };
                self.test("%p", test);
                emit!(self, "@!%p bra {other}{id};");
                self.block(&arms[0]);
                if !arms[1].is_empty() {
                    emit!(self, "bra END{id};");
                    self.label(format!("ELSE{id}"));
                    self.block(&arms[1]);
                }
            }
            Form::Switch(spread) => {
                let cases =
                    Vec::from_iter((0..arms.len()).map(|number| format!("CASE{id}_{number}")));
                let targets = cases.join(", ");
                self.spread("%t", spread);
                emit!(
                    self,
                    "CASES{id}: .branchtargets {targets};",
                    "brx.idx %t, CASES{id};"
                );
                for (case, arm) in cases.into_iter().zip(arms) {
                    self.label(case);
                    self.block(arm);
                    emit!(self, "bra END{id};");
                }
            }
            Form::Loop { turns, polls } => {
                self.spread(&format!("%n{id}"), turns);
                self.label(format!("LOOP{id}"));
                self.loops.push(*id);
                self.block(&arms[0]);
                self.loops.pop();
                if is_target(Jump::Continue(*id)) {
                    self.label(format!("NEXT{id}"));
                }
                self.turn(&format!("%n{id}"), polls, &format!("LOOP{id}"));
                if !is_target(Jump::Leave(*id)) {
                    return;
                }
            }
            Form::Call => return self.call(*id, &arms[0]),
        }
        self.label(format!("END{id}"));
    }

    fn call(&mut self, id: Id, body: &[Statement]) {
        let mut callee = Writer::new(self.program, self.paths, self.clock);
        let signature =
            format!(".func (.param .b32 result) f{id}(.param .b32 value, .param .b64 log)");
        callee.open(signature, body);
        emit!(
            callee,
            "ld.param.b32 %v, [value];",
            "ld.param.b64 %log, [log];"
        );
        callee.block(body);
        callee.label(format!("END{id}"));
        emit!(callee, "st.param.b32 [result], %v;", "ret;");
        self.callees.push(callee.lines.join("\n") + "\n}");
        let looks = most_looks(body);
        let log = if looks > 0 { "%log" } else { "0" };
        emit!(
            self,
            "{{",
            ".param .b32 given, returned;",
            ".param .b64 row;",
            "st.param.b32 [given], %v;",
            "st.param.b64 [row], {log};",
            "call (returned), f{id}, (given, row);",
            "ld.param.b32 %v, [returned];",
            "}}"
        );
        if looks > 0 {
            self.skip_rows(looks);
        }
    }

    fn exchange(&mut self, Exchange { id, kind, opaque }: &Exchange) {
        // No lane comes to it.
        let Some(Party { visitors, members }) = self.paths.party(*id) else {
            return;
        };
        let among = |pattern| Test {
            pattern,
            moves: false,
        };
        if members != visitors {
            self.test("%p", among(members));
            emit!(self, "@!%p bra END{id};");
        }
        let mut mask = format!("{members:#x}");
        if *opaque {
            // There is one block, so its number is 0.
            emit!(self, "mov.u32 %m, %ctaid.x;", "xor.b32 %m, %m, {mask};");
            mask = "%m".into();
        }
        let mut guard = "";
        match *kind {
            Collective::Sync => emit!(self, "bar.warp.sync {mask};"),
            Collective::Broadcast => {
                let first = members.trailing_zeros();
                emit!(self, "shfl.sync.idx.b32 %t, %v, {first}, 31, {mask};");
            }
            Collective::Butterfly(bits) => {
                let paired = such_that(members, |lane| members >> (lane ^ bits as usize) & 1 == 1);
                if paired != members {
                    self.test("%q", among(paired));
                    guard = "@%q ";
                }
                emit!(self, "shfl.sync.bfly.b32 %t, %v, {bits}, 31, {mask};");
            }
            Collective::Ballot => emit!(
                self,
                "setp.lt.s32 %q, %v, 0;",
                "vote.sync.ballot.b32 %t, %q, {mask};"
            ),
        }
        if *kind != Collective::Sync {
            emit!(self, "{guard}mad.lo.u32 %v, %t, 2, %v;");
        }
        if members != visitors {
            self.label(format!("END{id}"));
        }
    }
}

/// Adds a register for each loop of one function.
fn declare_counters(block: &[Statement], registers: &mut String) {
    for statement in block {
        match statement {
            Statement::Construct(Construct { id, form, arms }) if *form != Form::Call => {
                if let Form::Loop { .. } = form {
                    *registers += &format!(", %n{id}");
                }
                arms.iter().for_each(|arm| declare_counters(arm, registers));
            }
            _ => {}
        }
    }
}
