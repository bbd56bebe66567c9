//! Source lines in `scan`, `explain` and `patch`.

use std::collections::BTreeMap;

use regex::Regex;
use serde_json::{Value, json};

use crate::toolkit::tool;
use crate::{SM_120, Scratch, column, flipper, read, sample};

fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn sites_show_their_chain_and_are_chosen_by_any_line_of_it() {
    let file = &fixture("lines/inlined.cubin");
    let chain = "leaf.h:2, inlined at inlined.cu:4, at inlined.cu:9";
    let scratch = Scratch::new();
    for outcome in [
        flipper("scan --sites", &[file]),
        flipper("scan --csv", &[file]),
        flipper("explain", &[file]),
        flipper(
            "patch --select line=9,opcode=BSSY --add stall=1 -o",
            &[&scratch.path("a"), file],
        ),
    ] {
        assert!(outcome.stdout.contains(chain), "{}", outcome.stdout);
    }
    let bssy = |line: &str| {
        let words = format!("scan --json --kernel twice --select opcode=BSSY,line={line}");
        json!(column(&flipper(&words, &[file]).json()["sites"], "offset"))
    };
    assert_eq!(bssy("9"), json!([0x90, 0xd0]));
    assert_eq!(bssy("leaf.h:2"), bssy("inlined.cu:4"));
    assert_eq!(bssy("leaf.h:2"), json!([0x90, 0xd0, 0x270]));
    assert_eq!(bssy("10-11"), json!([0x1c0, 0x270]));
    let regions = flipper("explain --json --select line=9", &[file]).json();
    assert_eq!(
        column(&regions["regions"][0]["source"], "line"),
        [&json!(2), &json!(4), &json!(9)]
    );
    flipper("scan --select line=9", &[&sample(SM_120)]).expect(2, "-lineinfo");
}

#[test]
fn a_damaged_line_table_costs_only_the_lines() {
    let mut bytes = read(&fixture("lines/inlined.cubin"));
    let elf = goblin::elf::Elf::parse(&bytes).unwrap();
    let mut sections = elf.section_headers.iter();
    let table = sections.find(|it| &elf.shdr_strtab[it.sh_name] == ".debug_line");
    let start = table.unwrap().sh_offset as usize;
    bytes[start + 2] = 0x7f;
    let scratch = Scratch::new();
    let scan = flipper("scan --sites --json", &[&scratch.write("a", bytes)]);
    scan.expect(0, "source lines are left out");
    assert_eq!(scan.json()["sites"][0]["source"], json!([]));
}

/// Holds every instruction's chain against nvdisasm's, and gives the longest one's length.
fn check_against_nvdisasm(file: &str) -> usize {
    let line = r#"(?m)\.section\s+\.text\.(\S+?),|//## File "([^"]*)", line (\d+)|^\s*/\*([0-9a-f]{4,})\*/"#;
    let listing = tool("nvdisasm", "-c -g -gi", &[file]);
    let mut expected = BTreeMap::new();
    let (mut function, mut chain, mut is_closed) = ("", Vec::new(), true);
    for found in Regex::new(line).unwrap().captures_iter(&listing) {
        if let Some(name) = found.get(1) {
            (function, chain) = (name.as_str(), Vec::new());
        } else if let Some(offset) = found.get(4) {
            let offset = u64::from_str_radix(offset.as_str(), 16).unwrap();
            expected.insert((function, offset), json!(chain));
            is_closed = true;
        } else {
            if std::mem::take(&mut is_closed) {
                chain.clear();
            }
            chain.push(json!({"file": found[2], "line": found[3].parse::<u32>().unwrap()}));
        }
    }
    let scan = flipper("scan --json --select line=1-1000000", &[file]).json();
    let sites = scan["sites"].as_array().unwrap();
    for site in sites {
        let key = (site["mangled"].as_str(), site["offset"].as_u64());
        let key = (key.0.unwrap(), key.1.unwrap());
        assert_eq!(site["source"], expected[&key], "{file}: {key:x?}");
    }
    let frames = |chain: &Value| chain.as_array().unwrap().len();
    let known = expected.values().filter(|chain| frames(chain) > 0);
    assert_eq!(known.count(), sites.len(), "{file}");
    expected.values().map(frames).max().unwrap()
}

#[test]
#[ignore = "needs nvcc and nvdisasm"]
fn every_instruction_has_nvdisasms_chain() {
    let scratch = Scratch::new();
    let (source, built) = (fixture("lines/inlined.cu"), scratch.path("built.cubin"));
    for flags in [
        "-arch=sm_80 -lineinfo",
        "-arch=sm_90 -G",
        "-arch=sm_120 -lineinfo -rdc=true",
    ] {
        tool("nvcc", &format!("{flags} -cubin -o"), &[&built, &source]);
        assert!(check_against_nvdisasm(&built) > 0);
    }
    let linked = scratch.path("linked.cubin");
    tool("nvlink", "-arch=sm_120 -o", &[&linked, &built]);
    assert_eq!(check_against_nvdisasm(&linked), 4);
    assert_eq!(check_against_nvdisasm(&fixture("lines/inlined.cubin")), 4);
    assert!(check_against_nvdisasm(&fixture("lines/triton.cubin")) > 1);
}
