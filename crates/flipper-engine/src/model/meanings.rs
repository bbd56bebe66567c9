//! Running a change of class under the meanings that a class might have.

use flipper_base::error::Result;
use flipper_core::judge::record::{Ending, Hazard};
use flipper_core::plan::{Change, Site};
use flipper_model::{Meaning, Program};
use flipper_sass::{Offset, Opcode};

use super::Model;

const WARP: u32 = 32;
const CONTENDED: &str = "warps may contend for a lock in an order that the model does not try";

impl Model<'_> {
    /// The meaning that is supposed, unless these sites change class bits that it does not read:
    /// those of a target without classes, or of a region whose BSYNC stays as it is.
    pub(super) fn meaning_for(&self, sites: &[Site]) -> Option<Meaning> {
        let (table, meaning) = (&self.subject.table, self.subject.meaning?);
        let changed = || sites.iter().filter(|site| site.changes_class());
        let regions = self.subject.flow.regions();
        let region = |site: &Site| {
            let mut all = regions.iter();
            all.position(|region| region.members.contains(&Offset(site.offset)))
        };
        let is_read = |site: &Site| {
            let after = table.decode(site.after, Offset(site.offset));
            let mut joins = changed().filter(|site| site.opcode(table) == Some(Opcode::Bsync));
            after.is_some_and(|control| control.class().is_some())
                && joins.any(|join| region(join) == region(site))
        };
        (table.has_classes() && changed().all(is_read)).then_some(meaning)
    }

    /// Each meaning under which an exposed mutant might not finish. A meaning under which the
    /// original hangs too is no danger on a GPU that has run the original.
    pub(super) fn hazards(&self, image: &[u8], sites: &[Site]) -> Result<Vec<Hazard>> {
        let has = |change| sites.iter().any(|site| site.changes.contains(&change));
        if !has(Change::Exposed) || self.subject.meaning.is_some() {
            return Ok(Vec::new());
        }
        let matters = |&meaning: &Meaning| {
            let mut sites = sites.iter();
            has(Change::Modelled) || sites.any(|site| site.matters_to(&self.subject.table, meaning))
        };
        let plain = self.program(image)?;
        let meanings =
            Meaning::all().filter(|meaning| matters(meaning) && plain.is_subject_to(*meaning));
        let hazards = self.each(&Vec::from_iter(meanings), |&meaning| {
            let end = self.end_under(image, meaning)?;
            let is_contended = self.has_several_warps() && plain.may_hold_a_lock(meaning);
            let end = end.or(is_contended.then(|| Ending::Unmodelled(CONTENDED.into())));
            let meaning = meaning.to_string();
            Ok(end.map(|end| Hazard { meaning, end }))
        })?;
        Ok(hazards.into_iter().flatten().collect())
    }

    /// How a mutant first fails to finish under a meaning, where its original does not hang.
    fn end_under(&self, image: &[u8], meaning: Meaning) -> Result<Option<Ending>> {
        let supposing = |image| -> Result<Program> {
            let mut program = self.program(image)?;
            program.assume(Some(meaning));
            Ok(program)
        };
        let mutant = supposing(image)?;
        for original in &self.finished {
            let end = |program: &Program| {
                self.run_beside(program, original, false)
                    .map(|(end, _)| end)
            };
            let own = end(&mutant)?;
            if own != Ending::Finished
                && !matches!(
                    end(&supposing(&self.subject.binary.bytes)?)?,
                    Ending::Hang(_)
                )
            {
                return Ok(Some(own));
            }
        }
        Ok(None)
    }

    fn has_several_warps(&self) -> bool {
        self.launcher.grid() > 1 || self.launcher.launch.block.iter().product::<u32>() > WARP
    }
}
