//! The decoder of whole instructions against nvdisasm.

use std::collections::{BTreeMap, BTreeSet};

use std::process::Command;

use flipper_cubin::{Container, Cubin, Kind};
use flipper_programs::expressions::Expressions;
use flipper_sass::{Bit, Field, Form, Offset, Table, Target, Word, op};

use crate::common::TARGETS;
use crate::{corpus, probes};

/// The first of the scheduling bits, which the decoder leaves out.
const SCHEDULING: u8 = 105;

/// Adds every word of code in a file, by target.
fn collect(file: &[u8], words: &mut BTreeMap<u16, Vec<Word>>) {
    let container = Container::parse(file).unwrap();
    for entry in container
        .entries()
        .iter()
        .filter(|entry| entry.kind == Kind::Cubin)
    {
        if let Some(target) = entry.target.filter(|target| TARGETS.contains(&target.sm)) {
            let image = container.image(entry).unwrap();
            for code in Cubin::parse(&image.bytes).unwrap().code().unwrap() {
                let all = Word::all(code.bytes).map(|(_, word)| word);
                words.entry(target.sm).or_default().extend(all);
            }
        }
    }
}

fn nvjpeg() -> BTreeMap<u16, Vec<Word>> {
    let path = std::env::var("FLIPPER_NVJPEG").expect("FLIPPER_NVJPEG should name libnvjpeg.so.13");
    let mut words = BTreeMap::new();
    collect(&std::fs::read(path).unwrap(), &mut words);
    words
}

/// The words of generated expressions, other ones for each target. A wrongly decoded word would be
/// taken for a compiler's bug.
fn generated(words: &mut BTreeMap<u16, Vec<Word>>) {
    let folder = tempfile::tempdir().unwrap();
    for (sm, number) in TARGETS
        .into_iter()
        .flat_map(|sm| (0..25).map(move |number| (sm, number)))
    {
        let ptx = Expressions::generate(sm.into(), number).case().ptx;
        std::fs::write(folder.path().join("in.ptx"), ptx).unwrap();
        let level = if number < 3 { "-O0" } else { "-O3" };
        let status = Command::new("ptxas")
            .args([
                &format!("-arch=sm_{sm}"),
                level,
                "in.ptx",
                "-o",
                "out.cubin",
            ])
            .current_dir(&folder)
            .status();
        assert!(status.expect("ptxas should be on PATH").success());
        collect(
            &std::fs::read(folder.path().join("out.cubin")).unwrap(),
            words,
        );
    }
}

/// The words of the corpus, of the probes of single operations and of generated expressions.
fn compiled() -> BTreeMap<u16, Vec<Word>> {
    let mut words = BTreeMap::new();
    generated(&mut words);
    for image in corpus::images().iter().chain(probes::operations().values()) {
        collect(image, &mut words);
    }
    words
}

fn decode(sm: u16, word: Word, index: usize) -> Result<op::Instruction, op::Unknown> {
    let table = Table::for_target(Target::new(sm)).unwrap();
    op::decode(&table, word, Offset::of_index(index))
}

/// Compares the text of each word that decodes, and lists the differences.
fn differences(sm: u16, words: impl IntoIterator<Item = Word>) -> Vec<String> {
    let distinct: BTreeSet<_> = words.into_iter().map(|word| word.0).collect();
    let words: Vec<_> = (distinct.into_iter().map(Word))
        .filter(|&word| decode(sm, word, 0).is_ok())
        .collect();
    assert!(words.len() > 1000);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(
        &file,
        Vec::from_iter(words.iter().flat_map(|word| word.to_bytes())),
    )
    .unwrap();
    let output = Command::new("nvdisasm")
        .args(["-b", &format!("SM{sm}")])
        .arg(file.path())
        .output()
        .expect("nvdisasm should be on PATH");
    let ours = |index: usize| decode(sm, words[index], index).unwrap().to_string();
    let index = |hex: &str| Some(usize::from_str_radix(hex.trim(), 16).ok()? / Word::BYTES);
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        let mut errors: Vec<_> = (errors.lines())
            .filter_map(|line| Some((index(line.rsplit_once("address 0x")?.1)?, line)))
            .map(|(index, line)| format!("sm_{sm} {}: `{}`: {line}", words[index], ours(index)))
            .collect();
        errors.push(format!("nvdisasm failed for sm_{sm}"));
        return errors;
    }
    let listing = String::from_utf8(output.stdout).unwrap();
    let texts: Vec<_> = (listing.lines())
        .filter_map(|line| line.trim().strip_prefix("/*")?.split_once("*/"))
        .filter_map(|(offset, text)| Some((index(offset)?, text.split_once(';')?.0)))
        .collect();
    assert_eq!(texts.len(), words.len());
    let compare = |(index, text): (usize, &str)| {
        let text = Vec::from_iter(text.split_whitespace()).join(" ");
        let (theirs, ours) = (text.replace(".reuse", "").replace(" ,", ","), ours(index));
        let name = op::mnemonic(Target::new(sm), words[index]).unwrap_or("no name");
        let is_named = theirs.split([' ', '.']).find(|it| !it.starts_with('@')) == Some(name);
        (ours != theirs || !is_named)
            .then(|| format!("sm_{sm} {}: {name}, `{ours}`, not `{theirs}`", words[index]))
    };
    texts.into_iter().filter_map(compare).collect()
}

fn assert_none(differences: &[String]) {
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
#[ignore = "needs nvdisasm and nvJPEG"]
fn what_is_decoded_in_nvjpeg_reads_as_nvdisasm_prints_it() {
    let library = nvjpeg();
    assert!([90, 100, 120].iter().all(|sm| library.contains_key(sm)));
    for (sm, words) in library {
        let unknown: Vec<_> = words
            .iter()
            .filter_map(|&word| decode(sm, word, 0).err())
            .collect();
        let reasons = BTreeSet::from_iter(unknown.iter().map(op::Unknown::to_string));
        println!(
            "sm_{sm}: {} of {} decoded {reasons:?}",
            words.len() - unknown.len(),
            words.len()
        );
        assert!(100 * unknown.len() < words.len());
        assert_none(&differences(sm, words));
    }
}

/// Takes a word of each form from every target, and tries it and its flips on every target.
#[test]
#[ignore = "needs nvcc and nvdisasm"]
fn what_is_decoded_of_compiled_words_and_their_flips_reads_as_nvdisasm_prints_it() {
    let compiled = compiled();
    let mut forms = BTreeMap::new();
    for (&sm, words) in &compiled {
        for &word in words {
            if let Ok(instruction) = decode(sm, word, 0) {
                // Which operands may be reused depends on the form.
                let word = word.with(Field::REUSE.bits, 0).unwrap();
                forms.insert(
                    (sm == 90, word.get(Form::CODE), instruction.modifiers),
                    word,
                );
            }
        }
    }
    let bits = || Bit::all().take(SCHEDULING.into());
    let flips = forms
        .values()
        .flat_map(|&word| bits().map(move |bit| word.flip(bit)));
    let words: Vec<_> = flips.chain(forms.values().copied()).collect();
    let check = |sm| {
        differences(
            sm,
            words
                .iter()
                .chain(compiled.get(&sm).into_iter().flatten())
                .copied(),
        )
    };
    assert_none(&TARGETS.map(check).concat());
}
