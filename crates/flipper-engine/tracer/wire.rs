//! What the tracer and `flipper capture` say to each other. Both compile this file.
//!
//! The tracer sends an [`Event`] and holds its program still. It then answers each [`Request`] with a
//! `Result<T, String>`, where the request names `T`, until it is told to resume.

use std::io::{self, Read, Write};

/// The variable that holds the path of flipper's socket.
pub const SOCKET_VARIABLE: &str = "FLIPPER_CAPTURE";
/// The variable in which the user names the copy of CUPTI to try first,
pub const CUPTI_VARIABLE: &str = "FLIPPER_CUPTI";
/// and the one in which flipper lists those that it has found.
pub const FOUND_CUPTI_VARIABLE: &str = "FLIPPER_FOUND_CUPTI";

/// The tracer is built without other crates, so without serde.
pub trait Wire: Sized {
    fn put(&self, out: &mut dyn Write) -> io::Result<()>;
    fn get(from: &mut dyn Read) -> io::Result<Self>;
}

macro_rules! structs {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$about:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq)]
        pub struct $name { $($(#[$about])* pub $field: $type,)* }

        impl Wire for $name {
            fn put(&self, out: &mut dyn Write) -> io::Result<()> {
                $(self.$field.put(out)?;)*
                Ok(())
            }

            fn get(from: &mut dyn Read) -> io::Result<$name> {
                Ok($name { $($field: Wire::get(from)?,)* })
            }
        }
    )*};
}

macro_rules! enums {
    ($($(#[$doc:meta])* enum $name:ident {
        $($(#[$about:meta])* $variant:ident $({ $($field:ident: $type:ty),* })?,)*
    })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub enum $name { $($(#[$about])* $variant $({ $($field: $type),* })?,)* }

        impl Wire for $name {
            fn put(&self, out: &mut dyn Write) -> io::Result<()> {
                match self {$(
                    $name::$variant $({ $($field),* })? => {
                        stringify!($variant).to_owned().put(out)?;
                        $($($field.put(out)?;)*)?
                    }
                )*}
                Ok(())
            }

            fn get(from: &mut dyn Read) -> io::Result<$name> {
                match &*String::get(from)? {
                    $(stringify!($variant) => Ok($name::$variant $({ $($field: Wire::get(from)?),* })?),)*
                    _ => Err(io::ErrorKind::InvalidData.into()),
                }
            }
        }
    )*};
}

structs! {
    /// A launch, as the program asked for it.
    struct Call {
        kernel: String,
        /// It tells apart kernels of one name.
        handle: u64,
        grid: [u32; 3],
        block: [u32; 3],
        shared_bytes: u32,
        cluster: Option<[u32; 3]>,
        cooperative: bool,
        carveout: Option<u32>,
        /// Every attribute that it set, those above too.
        attributes: Vec<Attribute>,
    }

    struct Attribute {
        /// Its number in `cuda.h`.
        id: u32,
        value: Bytes,
    }

    /// What tells which module a kernel is from.
    struct Home {
        /// The module's number, if the tracer saw it being loaded for this handle.
        module: Option<u32>,
        registers: u32,
        /// How many kernels the module has.
        kernels: u32,
        carveout: Option<u32>,
    }

    /// A module that the driver has loaded, or with no cubin has unloaded.
    struct Module {
        number: u32,
        cubin: Option<Bytes>,
    }

    struct Span {
        start: u64,
        length: u64,
    }

    struct Allocation {
        span: Span,
        /// Who else may use it, if anyone may.
        sharer: Option<Sharer>,
    }
}

enums! {
    enum Sharer {
        Host,
        Managed,
        OtherGpu,
        OtherProcess,
    }

    /// A part of what is being launched. A graph has many, in an order that they can run in.
    enum Step {
        Kernel { call: Call },
        /// A copy or a fill.
        Write { span: Span },
        /// Neither it nor any later step can be run on its own.
        Obstacle { what: String },
    }

    enum Event {
        Kernel { call: Call },
        Graph { steps: Vec<Step> },
        /// The launch that was to be watched has been queued, or refused with this code.
        Queued { code: u32 },
        /// The program starts or ends a marked part.
        Mark { is_start: bool },
    }

    enum Request {
        /// `bool`: whether all the program's work on its GPUs ended in time.
        Idle { milliseconds: u64 },
        /// [`Home`]. It loads the kernel.
        Home { step: u32 },
        /// `Vec<Module>`, since this was last asked.
        Modules,
        /// `Vec<Bytes>`, given where each parameter lies among them all.
        Parameters { step: u32, layout: Vec<Span> },
        /// [`Span`].
        Variable { step: u32, name: String },
        /// `Vec<Allocation>`, for those addresses that the driver knows.
        Locate { addresses: Vec<u64> },
        /// `Vec<Allocation>`: all that the program has made within these addresses.
        Allocations { within: Span },
        /// `Vec<Span>`: the blocks of an allocation that PyTorch's allocator has handed out.
        Tensors { allocation: Span },
        /// `bool`: whether kernels can use ordinary host memory, which the driver does not know.
        SeesHostMemory,
        /// [`Bytes`]: the text of `/proc/self/maps`.
        Maps,
        /// [`Bytes`].
        Read { span: Span },
        /// `()`. The memory is put back before the program resumes.
        Save { span: Span },
        /// `()`. It queues one step of a graph.
        Run { step: u32 },
        /// No answer. `watch` asks for [`Event::Queued`], and `again` to hear of later launches of the same.
        Resume { watch: bool, again: bool },
    }
}

/// They are sent in one piece.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bytes(pub Vec<u8>);

impl Wire for Bytes {
    fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        (self.0.len() as u64).put(out)?;
        out.write_all(&self.0)
    }

    fn get(from: &mut dyn Read) -> io::Result<Bytes> {
        let mut bytes = vec![0; u64::get(from)? as usize];
        from.read_exact(&mut bytes).map(|()| Bytes(bytes))
    }
}

impl Wire for u64 {
    fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.to_le_bytes())
    }

    fn get(from: &mut dyn Read) -> io::Result<u64> {
        let mut bytes = [0; 8];
        from.read_exact(&mut bytes)?;
        Ok(u64::from_le_bytes(bytes))
    }
}

/// Sends a type as another, given the conversions both ways.
macro_rules! sent_as {
    ($($type:ty => $other:ty, $to:expr, $back:expr;)*) => {$(
        impl Wire for $type {
            fn put(&self, out: &mut dyn Write) -> io::Result<()> {
                let to: fn(&$type) -> $other = $to;
                to(self).put(out)
            }

            fn get(from: &mut dyn Read) -> io::Result<$type> {
                <$other>::get(from).map($back)
            }
        }
    )*};
}

sent_as! {
    u32 => u64, |&value| value.into(), |value| value as u32;
    bool => u64, |&value| value.into(), |value| value != 0;
    () => u64, |()| 0, drop;
    String => Bytes, |text| Bytes(text.clone().into()), |bytes| String::from_utf8_lossy(&bytes.0).into();
    [u32; 3] => Vec<u32>, |sizes| sizes.to_vec(), |sizes| sizes.try_into().unwrap_or_default();
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        (self.len() as u64).put(out)?;
        self.iter().try_for_each(|item| item.put(out))
    }

    fn get(from: &mut dyn Read) -> io::Result<Vec<T>> {
        (0..u64::get(from)?).map(|_| T::get(from)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        self.is_some().put(out)?;
        self.iter().try_for_each(|item| item.put(out))
    }

    fn get(from: &mut dyn Read) -> io::Result<Option<T>> {
        bool::get(from)?.then(|| T::get(from)).transpose()
    }
}

impl<T: Wire> Wire for Result<T, String> {
    fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        self.is_ok().put(out)?;
        match self {
            Ok(value) => value.put(out),
            Err(cause) => cause.put(out),
        }
    }

    fn get(from: &mut dyn Read) -> io::Result<Result<T, String>> {
        Ok(match bool::get(from)? {
            true => Ok(T::get(from)?),
            false => Err(String::get(from)?),
        })
    }
}

/// Sends a message, and flushes.
pub fn send(out: &mut dyn Write, message: &impl Wire) -> io::Result<()> {
    message.put(out).and_then(|()| out.flush())
}
