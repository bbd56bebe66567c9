//! Removing the second, "Mercury" copy of each kernel that cubins hold from sm_100 on.

use std::mem::offset_of;

use object::LittleEndian as LE;
use object::elf::SHT_NULL;
use object::read::elf::{FileHeader, SectionHeader};

use crate::cubin::{Header, Section, is_zero_filled};
use crate::{Cubin, Error};

const PREFIXES: [&str; 2] = [".nv.capmerc.", ".nv.merc."];

impl Cubin<'_> {
    /// A copy without the `.nv.capmerc.*` and `.nv.merc.*` sections, or `None` if there are none.
    ///
    /// Their headers and contents become zeros. Every other section keeps its index and its place.
    pub fn without_mercury(&self) -> Result<Option<Vec<u8>>, Error> {
        let sections = self.sections.iter().as_slice();
        let mut is_mercury = Vec::new();
        for section in sections {
            let name = self.section_name(section)?;
            is_mercury.push(PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        }
        let Some(first) = is_mercury.iter().position(|&mercury| mercury) else {
            return Ok(None);
        };
        // Removing any but the last sections would change the indices that others refer to.
        let may_go = |index: usize| is_mercury[index] || sections[index].sh_type(LE) == SHT_NULL;
        let count = u16::try_from(first).ok().filter(|&count| {
            (first..sections.len()).all(may_go) && self.header.e_shstrndx(LE) < count
        });
        let count = count.ok_or_else(|| {
            Error::Damaged("its Mercury sections are not the last in its section table".into())
        })?;

        let mut image = self.bytes.to_vec();
        // Some Mercury sections share their bytes with ordinary ones, so those are put back.
        for (index, section) in sections.iter().enumerate().rev() {
            if !is_zero_filled(section) {
                let contents = self.contents(section);
                let place = &mut image[section.sh_offset(LE) as usize..][..contents.len()];
                match index < first {
                    true => place.copy_from_slice(contents),
                    false => place.fill(0),
                }
            }
        }
        let table = &mut image[self.header.e_shoff(LE) as usize..][..size_of_val(sections)];
        table[first * size_of::<Section>()..].fill(0);
        image[offset_of!(Header, e_shnum)..][..2].copy_from_slice(&count.to_le_bytes());
        Ok(Some(image))
    }
}
