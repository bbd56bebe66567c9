//! What the loader does: it places the functions that a kernel can reach, and writes addresses.
//!
//! They follow the kernel's own code, so that one index names any instruction of a run.

use std::ops::Range;

use flipper_cubin::{Code, Cubin, Data, Kernel, Relocation, Symbol};
use flipper_sass::{Bits, Offset, Word};

use crate::End;
use crate::driver::{BANK_SHIFT, CONSTANT_WINDOW, MODULE_GLOBALS};

/// The address of the code as relocations give it. LEPC gives a second one, which the run chooses.
const CODE_WINDOW: u64 = 0x5300 << 32;

/// `R_CUDA_64` and `R_CUDA_G64`.
const WHOLE_ADDRESS: [u32; 2] = [2, 4];
/// `R_CUDA_ABS32_LO_32`, `R_CUDA_ABS32_HI_32` and `R_CUDA_ABS55_16_34`.
const LOW_HALF: u32 = 0x38;
const HIGH_HALF: u32 = 0x39;
const CALL_TARGET: u32 = 0x4b;

/// `RET.ABS.NODEC R20 0x0`, which is all of `vprintf` here.
const RETURN: Word = Word(0x000f_ea00_03e0_0000_0000_0000_1400_7950);

/// Each function's name and the indices of its instructions. The kernel comes first.
#[derive(Default)]
pub(crate) struct Layout(Vec<(String, Range<u32>)>);

impl Layout {
    fn function(&self, index: u32) -> Option<&(String, Range<u32>)> {
        self.0
            .get(self.0.partition_point(|(_, range)| range.end <= index))
    }

    /// The instructions that a relative jump from `index` can go to.
    #[inline]
    pub fn section(&self, index: u32) -> Range<u32> {
        self.function(index)
            .map_or(0..0, |(_, range)| range.clone())
    }

    /// An instruction's address, with the name of its function if that is not the kernel.
    pub fn describe(&self, index: u32) -> String {
        match self.function(index) {
            Some((name, range)) if range.start != 0 && range.contains(&index) => {
                format!(
                    "{name}+{}",
                    Offset::of_index((index - range.start) as usize)
                )
            }
            _ => Offset::of_index(index as usize).to_string(),
        }
    }
}

/// The place in the code that an absolute address means.
pub(crate) fn place(address: u64, code_address: u64) -> i64 {
    let in_window = address >> 32 == CODE_WINDOW >> 32;
    address.wrapping_sub(if in_window { CODE_WINDOW } else { code_address }) as i64
}

/// A kernel with all that it can reach.
#[derive(Default)]
pub(crate) struct Image<'a> {
    pub code: Vec<u8>,
    pub layout: Layout,
    /// The instructions that end a run, by index.
    pub endings: Vec<(usize, End)>,
    /// Each data section, with its address and first contents.
    pub data: Vec<(Data<'a>, u64, Vec<u8>)>,
    /// Where each function starts: by its section, or by its name if the driver supplies it.
    starts: Vec<(Result<usize, &'a str>, usize)>,
    /// The code sections, once one has been asked for.
    sections: Vec<Code<'a>>,
    /// What is still to be written into the code, with the start of its function.
    pending: Vec<(usize, Relocation<'a>)>,
}

impl<'a> Image<'a> {
    /// The kernel alone.
    pub fn new(kernel: &Kernel<'a>) -> Image<'a> {
        let mut image = Image::default();
        image.append(
            Ok(kernel.section),
            kernel.name,
            kernel.code,
            kernel.relocations.clone(),
        );
        image
    }

    pub fn link(&mut self, cubin: &Cubin<'a>, kernel: &Kernel<'a>) -> Result<(), String> {
        let sections = cubin.data(kernel).map_err(|error| error.to_string())?;
        for (index, data) in sections.iter().enumerate() {
            let address = match data.bank {
                Some(bank) => u64::from(CONSTANT_WINDOW) << 32 | u64::from(bank) << BANK_SHIFT,
                None => MODULE_GLOBALS + ((index as u64) << 32),
            };
            self.data.push((data.clone(), address, data.bytes.to_vec()));
        }
        for (index, data) in sections.iter().enumerate() {
            for relocation in &data.relocations {
                let address = self.address(cubin, relocation)?;
                let place = (self.data[index].2.get_mut(relocation.offset as usize..))
                    .and_then(|rest| rest.first_chunk_mut::<8>())
                    .filter(|_| WHOLE_ADDRESS.contains(&relocation.kind))
                    .ok_or_else(|| {
                        format!("{} has a relocation of type {}", data.name, relocation.kind)
                    })?;
                let addend = u64::from_le_bytes(*place);
                *place = address
                    .map_or(0, |old| old.wrapping_add(addend))
                    .to_le_bytes();
            }
        }
        while let Some((start, relocation)) = self.pending.pop() {
            let index =
                (start / Word::BYTES).saturating_add(relocation.offset as usize / Word::BYTES);
            let address = self.address(cubin, &relocation)?;
            let Some(bytes) = self.code.as_chunks_mut().0.get_mut(index) else {
                continue;
            };
            let word = Word(u128::from_le_bytes(*bytes));
            match address.and_then(|address| relocated(word, relocation.kind, address)) {
                Some(word) => *bytes = word.to_bytes(),
                None => {
                    let reason = format!(
                        "the loader writes the address of `{}` here",
                        relocation.symbol.name
                    );
                    self.endings.push((index, End::Unmodelled(reason)));
                }
            }
        }
        Ok(())
    }

    /// The address that a relocation asks for, if the model has one.
    fn address(
        &mut self,
        cubin: &Cubin<'a>,
        relocation: &Relocation<'a>,
    ) -> Result<Option<u64>, String> {
        let symbol = &relocation.symbol;
        let data = self
            .data
            .iter()
            .find(|(data, ..)| Some(data.section) == symbol.section);
        let base = match data {
            Some(&(_, address, _)) => Some(address),
            None => self
                .function(cubin, symbol)
                .map_err(|error| error.to_string())?
                .map(|start| CODE_WINDOW + start as u64),
        };
        Ok(base.map(|base| {
            base.wrapping_add(symbol.value)
                .wrapping_add_signed(relocation.addend)
        }))
    }

    /// Where a symbol's function starts. It is placed when it is first asked for.
    fn function(
        &mut self,
        cubin: &Cubin<'a>,
        symbol: &Symbol<'a>,
    ) -> Result<Option<usize>, flipper_cubin::Error> {
        let key = symbol.section.ok_or(symbol.name);
        if let Some(&(_, start)) = self.starts.iter().find(|(other, _)| *other == key) {
            return Ok(Some(start));
        }
        let Ok(section) = key else {
            let start = self.append(key, symbol.name, &RETURN.to_bytes(), Vec::new());
            let ending = match symbol.name {
                "vprintf" => None,
                "__assertfail" => Some(End::Fault("an assertion fails".into())),
                name => Some(End::Unmodelled(format!("the driver supplies `{name}`"))),
            };
            self.endings
                .extend(ending.map(|end| (start / Word::BYTES, end)));
            return Ok(Some(start));
        };
        if self.sections.is_empty() {
            self.sections = cubin.code()?;
        }
        let Some(&code) = self.sections.iter().find(|code| code.section == section) else {
            return Ok(None);
        };
        Ok(Some(self.append(
            key,
            code.name,
            code.bytes,
            cubin.code_relocations(&code)?,
        )))
    }

    fn append(
        &mut self,
        key: Result<usize, &'a str>,
        name: &str,
        bytes: &[u8],
        relocations: Vec<Relocation<'a>>,
    ) -> usize {
        if !self.starts.is_empty() {
            let end = End::Fault("the warp ran past the end of the code".into());
            self.endings.push((self.code.len() / Word::BYTES, end));
            self.code.extend([0; Word::BYTES]);
        }
        let start = self.code.len();
        self.code
            .extend(bytes.as_chunks::<{ Word::BYTES }>().0.as_flattened());
        let [first, end] = [start, self.code.len()].map(|byte| (byte / Word::BYTES) as u32);
        self.layout.0.push((name.to_owned(), first..end));
        self.starts.push((key, start));
        self.pending.extend(
            relocations
                .into_iter()
                .map(|relocation| (start, relocation)),
        );
        start
    }
}

/// An instruction with an address written into it. The field must be empty, or it holds an addend.
fn relocated(word: Word, kind: u32, address: u64) -> Option<Word> {
    let write = |word: Word, bits: Bits, value: u64| {
        word.with(bits, value & bits.max())
            .filter(|_| word.get(bits) == 0)
    };
    match kind {
        LOW_HALF => write(word, Bits::new(32, 64), address),
        HIGH_HALF => write(word, Bits::new(32, 64), address >> 32),
        CALL_TARGET => write(
            write(word, Bits::new(16, 24), address >> 2)?,
            Bits::new(34, 81),
            address >> 10,
        ),
        _ => None,
    }
}
