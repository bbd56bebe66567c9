//! Each file of each kind of folder is changed, cut, deleted and replaced by a link in turn. Every
//! reader refuses the folder or says what it said before, and nothing outside the folder changes.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;

use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::pool::auditable;
use crate::publish::{files, lacks};
use crate::*;

const SECRET: &str = "the reader's own";
/// What `report` draws again, and no reader reads.
const DRAWN: [&str; 5] = ["report.html", "samples.csv", "plots", "figures", "paper"];

const REPORT: &str = "report it";
const PUBLISH: &str = "publish it --out out";
const POOL: &str = "pool it --out out";
const COMPARE: &str = "compare it it";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Damage {
    Change,
    Cut,
    Delete,
    Link,
}

/// A lab with a folder called `it`, and the commands that read that kind.
struct Case {
    lab: Lab,
    readers: &'static [&'static str],
}

fn case(kind: &str) -> Case {
    let lab = match kind {
        "capture" => capture::lab(),
        "workload" => workload::lab(),
        "search" | "replication with a search" => Lab::without_gpu(),
        _ => Lab::new(auditable(Vec::new())),
    };
    lab.write(
        "exp.toml",
        audit::experiment() + &mutation("0x340", "flip = [33]"),
    );
    lab.write("workload.toml", workload::WORKLOAD);
    lab.add_release("0.1.2");
    let replicate = "replicate --only half-warp --backend model --arch sm_120 --out it";
    let (writer, readers): (&str, &[&str]) = match kind {
        "run" => (
            "run exp.toml --out it",
            &[REPORT, PUBLISH, POOL, COMPARE, "extract it 1 -o out"],
        ),
        "shard" => ("run exp.toml --shard 0/1 --out it", &["merge it --out out"]),
        "workload" => ("run workload.toml --out it", &[REPORT, PUBLISH]),
        "audit" => ("audit exp.toml --out it", &[REPORT, PUBLISH, POOL, COMPARE]),
        "replication" => (replicate, &[REPORT, PUBLISH, POOL]),
        "replication with a search" => (
            &format!("{replicate} --programs 4 --meaning no-wait"),
            &[REPORT, PUBLISH, POOL],
        ),
        "search" => (
            "search --meaning no-wait --out it",
            &[REPORT, PUBLISH, POOL],
        ),
        "capture" => (
            "capture --out it -- ./program kernels.cubin diverge",
            &[REPORT, "run it --dry-run"],
        ),
        "comparison" => ("compare 0.1.2/run 0.1.2/run --out it", &[REPORT, PUBLISH]),
        _ => ("pool 0.1.2/run 0.1.2/search --out it", &[REPORT, PUBLISH]),
    };
    let written = lab.flipper(writer);
    assert!(
        lab.path("it/flipper.json").exists(),
        "{kind}: {}",
        written.stderr
    );
    Case { lab, readers }
}

impl Case {
    /// What a reader says, unless it refuses.
    fn read(&self, reader: &str) -> Option<Value> {
        let outcome = self.lab.flipper(&format!("--json {reader}"));
        assert!(
            (0..=5).contains(&outcome.code),
            "{reader}: {}",
            outcome.stderr
        );
        assert!(!(outcome.stdout.clone() + &outcome.stderr).contains(SECRET));
        let (out, is_refused) = (self.lab.path("out"), matches!(outcome.code, 1 | 2));
        assert!(!(is_refused && out.exists()), "{reader} refused, and wrote");
        if out.is_dir() {
            lacks(&self.lab, "out", &[SECRET]);
        }
        fs::remove_dir_all(&out)
            .or_else(|_| fs::remove_file(&out))
            .ok();
        let mut said: Value = outcome.stdout.parse().unwrap();
        said.as_object_mut().unwrap().remove("left_out");
        (!is_refused).then_some(said)
    }

    /// Each damage to each file, and a link in place of each folder.
    fn damages(&self) -> Vec<(PathBuf, Damage)> {
        let (root, mut damages) = (self.lab.path("it"), Vec::new());
        let (mut folders, mut drawn) = (BTreeSet::new(), BTreeSet::new());
        for path in files(&root).into_keys() {
            let above = path
                .ancestors()
                .skip(1)
                .take_while(|folder| *folder != root);
            folders.extend(above.map(PathBuf::from));
            let is_drawn = path
                .iter()
                .any(|part| DRAWN.iter().any(|name| part == *name));
            // A capture's experiments are the user's to edit.
            let is_users =
                path.parent() == Some(&root) && path.extension() == Some("toml".as_ref());
            let kinds: &[Damage] = match is_drawn || is_users {
                true if drawn.insert(path.parent().map(PathBuf::from)) || is_users => {
                    &[Damage::Link]
                }
                true => &[],
                false => &[Damage::Change, Damage::Cut, Damage::Delete, Damage::Link],
            };
            damages.extend(kinds.iter().map(|&damage| (path.clone(), damage)));
        }
        damages.extend(folders.into_iter().map(|folder| (folder, Damage::Link)));
        damages
    }

    /// Tries up to `most` of its damages.
    fn survives(&self, most: usize, seed: u64) {
        let (lab, mut random) = (&self.lab, ChaCha8Rng::seed_from_u64(seed));
        let before = Vec::from_iter(
            self.readers
                .iter()
                .map(|reader| self.read(reader).expect(reader)),
        );
        fs::create_dir(lab.path("outside")).unwrap();
        let (mut damages, whole) = (self.damages(), lab.path("outside/whole"));
        damages.shuffle(&mut random);
        for (path, damage) in damages.into_iter().take(most) {
            let (mut bytes, is_folder) = (fs::read(&path).unwrap_or_default(), path.is_dir());
            let at = random.random_range(0..bytes.len().max(1));
            fs::rename(&path, &whole).unwrap();
            lab.write("outside/secret", SECRET);
            match damage {
                Damage::Change if bytes.is_empty() => fs::write(&path, "x").unwrap(),
                Damage::Change => {
                    bytes[at] ^= 1 << random.random_range(0..8);
                    fs::write(&path, bytes).unwrap();
                }
                Damage::Cut => fs::write(&path, &bytes[..at]).unwrap(),
                Damage::Delete => {}
                Damage::Link if is_folder => symlink(&whole, &path).unwrap(),
                Damage::Link => symlink(lab.path("outside/secret"), &path).unwrap(),
            }
            let outside = || {
                let stamp = |path: PathBuf| (path.metadata().unwrap().modified().unwrap(), path);
                Vec::from_iter(files(&lab.path("outside")).into_keys().map(stamp))
            };
            let untouched = outside();
            for (reader, before) in self.readers.iter().zip(&before) {
                let said = self.read(reader);
                assert!(
                    said.is_none_or(|said| said == *before),
                    "{reader}: {damage:?} {path:?}"
                );
            }
            assert!(outside() == untouched, "{damage:?} {path:?}");
            fs::remove_file(&path).ok();
            fs::rename(&whole, &path).unwrap();
        }
    }
}

#[test]
#[ignore = "slow"]
fn some_files_of_some_kinds() {
    for (seed, kind) in (0..).zip(["run", "capture", "comparison", "pool"]) {
        case(kind).survives(6, seed);
    }
}

#[test]
#[ignore = "slow"]
fn every_file_of_every_kind_but_searches() {
    let kinds = "run shard workload audit replication capture comparison pool";
    for (seed, kind) in (100..).zip(kinds.split(' ')) {
        case(kind).survives(usize::MAX, seed);
    }
}

#[test]
#[ignore = "needs ptxas"]
fn every_file_of_a_search() {
    case("search").survives(usize::MAX, 200);
    case("replication with a search").survives(40, 201);
}
