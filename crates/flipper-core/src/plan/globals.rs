//! A module's `__device__` and `__constant__` variables.

use flipper_cubin::{Cubin, Data, Kernel};

/// The constant bank of `__constant__` variables.
const USER_BANK: u8 = 3;
/// How the compiler names sections, and string literals, which no kernel may write.
const NOT_VARIABLES: [&str; 3] = [".", "$str", "__unnamed_"];

/// The mangled namespaces of NVIDIA's C++ libraries, whose headers add dozens of empty objects.
const LIBRARIES: [&str; 2] = ["4cuda3std", "6thrust"];

pub struct Global {
    pub name: String,
    pub size: usize,
    /// Its section's index in [`Cubin::data`], and its offset there.
    pub section: usize,
    pub offset: usize,
    /// Where its first contents lie in the cubin, unless it starts as zeros.
    pub file_offset: Option<usize>,
    pub is_constant: bool,
    /// Whether the loader writes an address into it.
    pub holds_address: bool,
}

impl Global {
    /// Every variable that a kernel can see.
    pub fn all(cubin: &Cubin<'_>, kernel: &Kernel<'_>) -> Result<Vec<Global>, String> {
        let sections = cubin.data(kernel).map_err(|error| error.to_string())?;
        let mut globals = Vec::new();
        for symbol in cubin.symbols().map_err(|error| error.to_string())? {
            let holds = |data: &Data<'_>| {
                Some(data.section) == symbol.section
                    && data.bank.is_none_or(|bank| bank == USER_BANK)
            };
            let Some(section) = sections.iter().position(holds) else {
                continue;
            };
            if symbol.size == 0
                || NOT_VARIABLES
                    .iter()
                    .any(|start| symbol.name.starts_with(start))
            {
                continue;
            }
            if symbol.size == 1 && LIBRARIES.iter().any(|name| symbol.name.contains(name)) {
                continue;
            }
            let data = &sections[section];
            let range = symbol.value..symbol.value.saturating_add(symbol.size);
            if range.end > data.size || (data.bank.is_some() && data.bytes.is_empty()) {
                return Err(format!(
                    "the variable `{}` lies outside its section",
                    symbol.name
                ));
            }
            let offset = symbol.value as usize;
            globals.push(Global {
                name: symbol.name.to_owned(),
                size: symbol.size as usize,
                section,
                offset,
                file_offset: (!data.bytes.is_empty())
                    .then(|| data.bytes.as_ptr().addr() - cubin.bytes().as_ptr().addr() + offset),
                is_constant: data.bank.is_some(),
                holds_address: data
                    .relocations
                    .iter()
                    .any(|place| range.contains(&place.offset)),
            });
        }
        Ok(globals)
    }

    /// What it holds when `cubin` has just been loaded.
    pub fn compiled(&self, cubin: &[u8]) -> Vec<u8> {
        match self.file_offset {
            Some(start) => cubin[start..][..self.size].to_vec(),
            None => vec![0; self.size],
        }
    }
}
