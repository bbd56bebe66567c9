//! Loading, patching and launching kernels.

use std::path::Path;
use std::process::Command;

use flipper_cubin::Cubin;
use flipper_model::{
    Launch, Memory, Options, Overlay, Program, Rehearsal, Rehearsed, Run, Schedule, Search,
};
use flipper_sass::{Offset, Word};

pub const TARGETS: [u16; 6] = [90, 100, 103, 110, 120, 121];

/// Reads a file, named from the crate's folder.
pub fn read(path: &str) -> Vec<u8> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    std::fs::read(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Compiles a source file with the corpus's flags.
pub fn compile(path: &str, sm: u16) -> Vec<u8> {
    compile_with(path, &[&format!("-arch=sm_{sm}")])
}

pub fn compile_with(path: &str, flags: &[&str]) -> Vec<u8> {
    let cubin = tempfile::NamedTempFile::new().unwrap();
    let status = Command::new("nvcc")
        .args(["-cubin", "-std=c++17", "-fmad=false"])
        .args(flags)
        .args([path, "-o"])
        .arg(cubin.path())
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .status()
        .expect("nvcc should be on PATH");
    assert!(status.success());
    std::fs::read(cubin).unwrap()
}

pub fn words(bytes: &[u8]) -> Vec<u32> {
    let (words, _) = bytes.as_chunks();
    words.iter().copied().map(u32::from_le_bytes).collect()
}

pub fn bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// A kernel with `edit` applied to each of its words.
pub fn patched(image: &[u8], name: &str, edit: impl Fn(u32, u128) -> u128) -> Program {
    let mut image = image.to_vec();
    let kernel = Cubin::parse(&image).unwrap().kernel(name).unwrap().unwrap();
    let start = kernel.file_offset;
    let code: Vec<u8> = Word::all(kernel.code)
        .flat_map(|(Offset(offset), Word(word))| edit(offset, word).to_le_bytes())
        .collect();
    image[start..][..code.len()].copy_from_slice(&code);
    program(&image, name)
}

/// A kernel with one bit flipped at each of some offsets.
pub fn flipped(image: &[u8], name: &str, offsets: &[u32], bit: u8) -> Program {
    patched(image, name, |offset, word| {
        word ^ u128::from(offsets.contains(&offset)) << bit
    })
}

pub fn program(image: &[u8], name: &str) -> Program {
    let cubin = Cubin::parse(image).unwrap();
    Program::new(&cubin, &cubin.kernel(name).unwrap().unwrap())
}

pub fn under(schedule: Schedule) -> Options {
    Options {
        schedule,
        ..Options::default()
    }
}

/// A launch whose parameters are buffers and then words.
#[derive(Clone)]
pub struct Case {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub buffers: Vec<(&'static str, Vec<u8>)>,
    pub scalars: Vec<u32>,
}

impl Case {
    /// The run, and the words of each buffer afterwards.
    pub fn run(&self, program: &Program, options: &Options) -> (Run, Vec<Vec<u32>>) {
        let addresses = self.addresses();
        let mut memory = Memory::default();
        for (address, (name, contents)) in addresses.clone().zip(&self.buffers) {
            memory.map(name, address, contents.clone());
        }
        let run = flipper_model::run(program, &self.launch(), &mut memory, options);
        let buffers = addresses.map(|address| words(memory.bytes(address).unwrap()));
        (run, buffers.collect())
    }

    /// One run, and then another that looks for races.
    pub fn search(&self, program: &Program, options: Options, muted: &[Offset]) -> Rehearsed {
        let fresh = || {
            let mut memory = Overlay::new(program);
            for (address, (name, contents)) in self.addresses().zip(&self.buffers) {
                memory.map(name, address, contents);
            }
            memory
        };
        let (launch, mut first) = (self.launch(), fresh());
        let mut rehearsal = Rehearsal::new(program, &launch, options);
        rehearsal.run(&mut first);
        let written = &first.written();
        rehearsal.search = Some(Search { written, muted });
        rehearsal.run(&mut fresh())
    }

    fn addresses(&self) -> impl Iterator<Item = u64> + Clone {
        (0..self.buffers.len() as u64).map(|n| 0x7000_0000_0000 + (n << 32))
    }

    fn launch(&self) -> Launch {
        let pointers = self.addresses().flat_map(u64::to_le_bytes);
        Launch {
            grid: self.grid,
            block: self.block,
            shared_bytes: self.shared_bytes,
            params: pointers.chain(bytes(self.scalars.clone())).collect(),
        }
    }

    /// The launch of the reference kernels: one warp, `in` = 0..32.
    pub fn reference(n: u32) -> Case {
        Case {
            grid: [1; 3],
            block: [32, 1, 1],
            shared_bytes: 0,
            buffers: vec![
                ("out", vec![0; 128]),
                ("in", bytes(0..32)),
                ("mask", vec![0; 256]),
                ("cycles", vec![0; 256]),
            ],
            scalars: vec![n],
        }
    }
}

pub fn reference_cubin(sm: u16) -> Vec<u8> {
    read(&format!("../../experiments/reference/sm_{sm}.cubin"))
}
