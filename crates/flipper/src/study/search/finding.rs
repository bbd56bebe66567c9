//! What a search found, and the files that show it.

use flipper_base::text::count;
use flipper_core::Verdict;
use flipper_core::judge::outcome::Soundness;
pub use flipper_core::search::PTX;
use flipper_core::search::{CUBIN, EXPERIMENT, FindingKind, SearchFinding};
use flipper_programs::{Clock, Program};

use super::coverage::region_kind;
use super::experiment;
use super::reduce::Confirmed;
use super::runner::{ProgramRunner, Tested};

/// Names within a finding's folder, and contents.
pub type Files = Vec<(&'static str, Vec<u8>)>;

impl ProgramRunner<'_> {
    /// `first` is the program as it was generated. The caller fills the paths in.
    pub fn difference(&self, first: &Program, confirmed: Confirmed) -> (SearchFinding, Files) {
        let Confirmed {
            tested,
            flip,
            result,
            ..
        } = confirmed;
        let expect = match result.verdict {
            Verdict::PredictedEffect => Verdict::Effect,
            Verdict::PredictedFault => Verdict::Fault,
            Verdict::PredictedHang => Verdict::Hang,
            verdict => verdict,
        };
        let text = format!(
            "# Found by `flipper search`. {CUBIN} is {PTX} as {} compiled it for {}.\n{}{}",
            self.compiler.name,
            self.compiler.target,
            experiment::kernel(&tested.program, self.clock, CUBIN),
            experiment::mutation(&flip, Some(expect))
        );
        let finding = SearchFinding {
            verdict: Some(result.verdict),
            region: Some(region_kind(&tested, &flip)),
            change: Some(flip.change),
            sites: flip.sites,
            ..self.finding(
                FindingKind::Difference,
                [first, &tested.program],
                result.reason,
            )
        };
        let ptx = tested.program.ptx(self.clock);
        let files = vec![
            (PTX, ptx.into()),
            (CUBIN, tested.cubin),
            (EXPERIMENT, text.into()),
        ];
        (finding, files)
    }

    /// Its PTX starts with all that a bug report needs. `machine` is where it ran.
    pub fn wrong_result(
        &self,
        first: &Program,
        tested: Tested,
        machine: &str,
    ) -> (SearchFinding, Files) {
        let (program, compiler) = (&tested.program, &self.compiler);
        let reason = match &tested.original {
            Soundness::Wrong(_, reason) => reason.clone(),
            _ => String::new(),
        };
        let (expected, lanes) = (program.expected(), program.lanes());
        let words = Vec::from_iter(expected.out.iter().map(|word| format!("{word:08x}")));
        let mut buffers = format!("u32 out[{lanes}], u32 mask[{}]", expected.mask_words.max(1));
        if self.clock == Clock::Read {
            buffers += &format!(", u64 cycles[{lanes}]");
        }
        let preface = [
            format!(
                "Compiled by {} for {}, and run on {machine}.",
                compiler.name, compiler.target
            ),
            format!("What went wrong: {reason}"),
            format!(
                "Launch 1 block of {}, with the buffers {buffers}.",
                count(lanes as usize, "thread")
            ),
            "The kernel reads no input. In hex, `out` must then be:".into(),
        ];
        let preface = preface
            .into_iter()
            .chain(words.chunks(8).map(|row| row.join(" ")));
        let preface: String = preface
            .map(|line| format!("// {}\n", line.replace(char::is_control, " ")))
            .collect();
        let mut files = vec![(PTX, (preface + &program.ptx(self.clock)).into())];
        let finding = self.finding(FindingKind::WrongResult, [first, program], reason);
        if !tested.cubin.is_empty() {
            files.push((
                EXPERIMENT,
                experiment::kernel(program, self.clock, CUBIN).into(),
            ));
            files.push((CUBIN, tested.cubin));
        }
        (finding, files)
    }

    fn finding(
        &self,
        kind: FindingKind,
        [first, last]: [&Program; 2],
        reason: String,
    ) -> SearchFinding {
        let lines = |program: &Program| program.ptx(self.clock).lines().count();
        SearchFinding {
            kind,
            program: first.name(),
            number: first.number(),
            reason,
            verdict: None,
            change: None,
            region: None,
            sites: Vec::new(),
            lines_before: lines(first),
            lines: lines(last),
            lanes: last.lanes(),
            experiment: None,
            ptx: String::new(),
            repeats: 0,
        }
    }
}
