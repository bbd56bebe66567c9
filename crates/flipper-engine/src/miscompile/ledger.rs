//! Adding up what programs showed, and keeping the files of the first of each kind.

use flipper_base::error::Result;
use flipper_core::miscompile::{
    Cause, CompilerIdentity, MiscompileKind, Obstacle, Searched, Unchecked,
};
use flipper_programs::expressions::{Case, Pattern};
use flipper_sass::Target;
use serde::{Deserialize, Serialize};

use super::files::{self, File, Kept};
use super::trial::{ProgramVerdict, ShrunkMiscompile, WrongValue};

/// Of the programs with no result, and of those on which the GPU and the model disagree, about so
/// many are kept each.
const MOST_KEPT: usize = 32;

/// How far the search of one target has come. It goes on from here as if it had never stopped.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    #[serde(flatten)]
    pub searched: Searched,
    /// The expressions to avoid, each after the program that showed it.
    pub sightings: Vec<KindSighting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KindSighting {
    /// How many programs had come before that one.
    pub after: u64,
    pub pattern: Pattern,
}

/// What one generated program showed.
pub struct ProgramReport {
    pub number: u64,
    pub expressions: u64,
    pub differences: Option<usize>,
    pub disagreement: Vec<File>,
    pub result: Shown,
}

pub enum Shown {
    Right,
    Wrong(Vec<ShrunkMiscompile>),
    /// With the program's PTX.
    Unchecked(Obstacle, String),
}

pub struct Ledger<'a> {
    pub progress: &'a mut Progress,
    pub compiler: &'a CompilerIdentity,
    pub target: Target,
    pub write: &'a mut dyn FnMut(File) -> Result<()>,
}

impl Progress {
    pub fn new(target: Target) -> Progress {
        Progress {
            searched: Searched::new(target),
            sightings: Vec::new(),
        }
    }
}

impl Ledger<'_> {
    /// Programs must come in their order.
    pub fn add(&mut self, checked: ProgramReport) -> Result<()> {
        let searched = &mut self.progress.searched;
        let after = searched.programs;
        searched.programs += 1;
        if let Some(differences) = checked.differences {
            let agreement = searched.gpu.get_or_insert_default();
            agreement.expressions += checked.expressions;
            agreement.differed += differences as u64;
            (agreement.programs).extend((differences > 0).then_some(checked.number));
            for File { path, bytes } in checked.disagreement {
                let path = format!("disagreed/{}/{}/{path}", self.target, checked.number);
                if agreement.programs.len() <= MOST_KEPT {
                    (self.write)(File { path, bytes })?;
                }
            }
        }
        let findings = match checked.result {
            Shown::Unchecked(obstacle, ptx) => {
                return self.add_unchecked(obstacle, ptx, checked.number);
            }
            Shown::Right => {
                searched.right += 1;
                searched.expressions += checked.expressions;
                return Ok(());
            }
            Shown::Wrong(findings) => findings,
        };
        searched.wrong += 1;
        searched.expressions += checked.expressions;
        for finding in findings {
            let place = self.place_of(&finding)?;
            let kind = &mut self.progress.searched.kinds[place];
            kind.programs += 1;
            kind.first.get_or_insert(checked.number);
            (self.progress.sightings).extend(
                finding
                    .pattern
                    .map(|pattern| KindSighting { after, pattern }),
            );
        }
        Ok(())
    }

    /// Finds its kind, or adds it. If a kind of that name has been fixed, this is another bug, and
    /// its name gets a number.
    fn place_of(&mut self, finding: &ShrunkMiscompile) -> Result<usize> {
        let (mut name, mut number) = (finding.kind.clone(), 1);
        let kinds = &self.progress.searched.kinds;
        while let Some(place) = kinds.iter().position(|kind| kind.name == name) {
            if kinds[place].is_present {
                return Ok(place);
            }
            number += 1;
            name = format!("{}-{number}", finding.kind);
        }
        self.add_wrong(&name, &finding.case, &finding.wrong)
    }

    fn add_unchecked(&mut self, mut obstacle: Obstacle, ptx: String, number: u64) -> Result<()> {
        let groups = &mut self.progress.searched.unchecked;
        if groups.len() >= MOST_KEPT && groups.iter().all(|group| group.obstacle != obstacle) {
            obstacle.detail = "for other reasons".into();
        }
        if let Some(group) = groups.iter_mut().find(|group| group.obstacle == obstacle) {
            group.programs += 1;
            return Ok(());
        }
        let path = format!("unchecked/{}/program-{number}.ptx", self.target);
        groups.push(Unchecked {
            obstacle,
            programs: 1,
            ptx: path.clone(),
        });
        (self.write)(File {
            path,
            bytes: ptx.into(),
        })
    }

    /// Adds a baseline's kind by what came of its program this time.
    pub fn add_kept(&mut self, kept: &Kept, verdict: ProgramVerdict) -> Result<()> {
        let (is_present, doubt) = match verdict {
            ProgramVerdict::Wrong(wrong) => {
                return self
                    .add_wrong(&kept.kind.name, &kept.case, &wrong)
                    .map(drop);
            }
            ProgramVerdict::Right => (false, None),
            ProgramVerdict::Unchecked(obstacle) => (kept.kind.is_present, Some(obstacle)),
        };
        let kind = MiscompileKind {
            is_present,
            doubt,
            programs: 0,
            first: None,
            ..kept.kind.clone()
        };
        self.add_kind(kind, &kept.files).map(drop)
    }

    fn add_wrong(&mut self, name: &str, case: &Case, wrong: &WrongValue) -> Result<usize> {
        let kind = MiscompileKind {
            name: name.into(),
            folder: String::new(),
            expected: wrong.expected.clone(),
            found: wrong.found.clone(),
            shown_by: wrong.shown_by,
            is_present: true,
            doubt: None,
            programs: 0,
            first: None,
        };
        self.add_kind(kind, &files::of(case, wrong, self.compiler, self.target)?)
    }

    /// Gives the kind its folder, and says where in the list it now is.
    fn add_kind(&mut self, mut kind: MiscompileKind, files: &[File]) -> Result<usize> {
        let kinds = &mut self.progress.searched.kinds;
        // A name can be longer than a file's may be.
        kind.folder = format!(
            "miscompiles/{}/{}-{:.80}",
            self.target,
            kinds.len() + 1,
            kind.name
        );
        for file in files {
            (self.write)(File {
                path: kind.file(&file.path),
                bytes: file.bytes.clone(),
            })?;
        }
        kinds.push(kind);
        Ok(kinds.len() - 1)
    }

    pub fn hangs(&self) -> u64 {
        let groups = self.progress.searched.unchecked.iter();
        let hung = groups.filter(|group| group.obstacle.cause == Cause::Hung);
        hung.map(|group| group.programs).sum()
    }
}
