//! What a program is made of. Each lane works on one 32-bit value, which is its output.

pub const WARP: u32 = 32;

/// A kernel for one warp.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Program {
    pub(crate) seed: u64,
    pub(crate) number: u64,
    pub(crate) lanes: u32,
    pub(crate) body: Vec<Statement>,
}

/// Names a [`Construct`] or an [`Exchange`] within its program.
pub type Id = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Statement {
    Work(Operation),
    /// Adds the mask of the lanes that run together to each one's log.
    Look,
    /// For so many nanoseconds.
    Sleep(u32),
    /// Reads a volatile word so many times, in a loop that the compiler yields in.
    Poll(u32),
    Exchange(Exchange),
    Jump(Test, Jump),
    Construct(Construct),
}

/// A change to the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    MultiplyAdd(u32, u32),
    XorShift(u32),
    Rotate(u32),
    Reverse,
    AddPopulation,
    AddHighProduct(u32),
    XorQuotient(u32),
    AddSignedMinimum(u32),
    AddSignedShift(u32),
}

/// It holds for the lanes of a pattern, which turns with the innermost loop's counter if it `moves`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub pattern: u32,
    pub moves: bool,
}

/// A number for each lane: `width` bits of `lane * factor`, from bit `shift`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    pub factor: u32,
    pub shift: u32,
    pub width: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Jump {
    /// To the end of a construct around it: a break, a return or a forward goto.
    Leave(Id),
    /// To the end of a loop's turn.
    Continue(Id),
    Exit,
}

/// Statements that lanes enter together, and after which they can join.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Construct {
    pub id: Id,
    pub form: Form,
    /// Two for an `If`, one for each case of a `Switch`, and otherwise one.
    pub arms: Vec<Vec<Statement>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    If(Test),
    Switch(Spread),
    /// Its counter goes from the spread's number down to 0. One that `polls` also reads a volatile
    /// word, which makes the compiler yield in it. That word could only end it early.
    Loop {
        turns: Spread,
        polls: bool,
    },
    /// Its arm is a function, which sees no loop or construct outside it.
    Call,
}

/// Something that lanes do together. An evaluation finds out which lanes can.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Exchange {
    pub id: Id,
    pub kind: Collective,
    /// Whether the compiler is kept from knowing the mask.
    pub opaque: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Collective {
    Sync,
    /// Each lane takes in the value of the first.
    Broadcast,
    /// Each lane takes in the value of the lane that differs in these bits, if that takes part.
    Butterfly(u32),
    /// Each lane takes in the mask of those whose value is negative.
    Ballot,
}

impl Program {
    /// Its place among its seed's programs, from 0.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The name of its kernel, which holds its seed and number.
    pub fn name(&self) -> String {
        format!("program_{}_{}", self.seed, self.number)
    }

    /// How many threads to launch, in one block.
    pub fn lanes(&self) -> u32 {
        self.lanes
    }

    /// Whether it sleeps. Its masks and its time may then differ from launch to launch.
    pub fn sleeps(&self) -> bool {
        any(&self.body, &|statement| {
            matches!(statement, Statement::Sleep(_))
        })
    }

    /// Whether it neither sleeps nor has a switch. A switch reads its table from memory, which takes
    /// a time that depends on where the table was put.
    pub fn has_steady_time(&self) -> bool {
        !self.sleeps()
            && !any(&self.body, &|statement| {
                matches!(statement.form(), Some(Form::Switch(_)))
            })
    }
}

impl Statement {
    pub fn form(&self) -> Option<Form> {
        match self {
            Statement::Construct(construct) => Some(construct.form),
            _ => None,
        }
    }

    pub fn polls(&self) -> bool {
        matches!(self, Statement::Poll(_))
            || matches!(self.form(), Some(Form::Loop { polls: true, .. }))
    }
}

/// Whether some statement of a block, at any depth, is `wanted`.
pub fn any(block: &[Statement], wanted: &impl Fn(&Statement) -> bool) -> bool {
    block.iter().any(|statement| {
        wanted(statement)
            || matches!(statement, Statement::Construct(construct) if construct.arms.iter().any(|arm| any(arm, wanted)))
    })
}

/// The most looks that one lane can take in a block.
pub fn most_looks(block: &[Statement]) -> u32 {
    let looks = |statement: &Statement| match statement {
        Statement::Look => 1,
        Statement::Construct(Construct { form, arms, .. }) => {
            let longest = arms.iter().map(|arm| most_looks(arm)).max().unwrap_or(0);
            match form {
                Form::Loop { turns, .. } => longest << turns.width,
                _ => longest,
            }
        }
        _ => 0,
    };
    block.iter().map(looks).sum()
}

/// The lanes of a mask, in order.
pub fn lanes_of(mask: u32) -> impl Iterator<Item = usize> {
    (0..WARP as usize).filter(move |lane| mask >> lane & 1 == 1)
}
