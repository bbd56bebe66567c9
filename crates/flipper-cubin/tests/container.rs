//! Containers of every kind, sound and damaged.

mod common;

use common::{fatbin, sample};
use flipper_cubin::{Container, Cubin, Error, Kind, MAX_FILE_BYTES};
use flipper_sass::Target;

const CUBIN: &str = "required-block.cubin";
/// Where the first entry's header starts in a fatbin.
const ENTRY: usize = 16;

fn labels(container: &Container<'_>) -> Vec<String> {
    container.entries().iter().map(|e| e.to_string()).collect()
}

/// The first error in listing `bytes` and unpacking its sm_120 cubins.
fn fault(bytes: &[u8]) -> String {
    let unpack = |container: Container<'_>| {
        let mut images = container.cubins_for(Target::new(120));
        images.try_for_each(|image| image.map(drop))
    };
    let result = Container::parse(bytes).and_then(unpack);
    result.unwrap_err().to_string()
}

fn with(mut bytes: Vec<u8>, position: usize, value: &[u8]) -> Vec<u8> {
    bytes[position..][..value.len()].copy_from_slice(value);
    bytes
}

#[test]
fn every_kind_of_file_yields_its_kernels() {
    for name in [
        "ptxas13.4-sm_120.cubin",
        "lz4.fatbin",
        "zstd.fatbin",
        "host.o",
        "archive.a",
    ] {
        let bytes = sample(name);
        let container = Container::parse(&bytes).unwrap();
        let image = container
            .cubins_for(Target::new(120))
            .next()
            .unwrap()
            .unwrap();
        let names = Cubin::parse(&image.bytes).unwrap().kernel_names();
        assert!(names.contains(&"nested"), "{name}");
        assert_eq!(container.is_bare_cubin(), name.ends_with("cubin"));
        assert_eq!(container.cubins_for(Target::new(90)).count(), 0);
    }
}

#[test]
fn the_closest_architecture_comes_first() {
    let bytes = sample("four-targets.fatbin");
    let container = Container::parse(&bytes).unwrap();
    let order = |sm| -> Vec<_> {
        let images = container.cubins_for(Target::new(sm));
        images
            .map(|image| image.unwrap().entry.to_string())
            .collect()
    };
    assert_eq!(order(100), ["cubin 2 (sm_100a)", "cubin 1 (sm_100)"]);
    assert_eq!(order(103), ["cubin 4 (sm_103)", "cubin 1 (sm_100)"]);
}

#[test]
fn mixed_packings_and_padded_fatbins_give_the_same_cubin() {
    let cubin = sample(CUBIN);
    let mut bytes = fatbin(&cubin, &["raw", "zstd", "lz4"]);
    bytes.extend([0; 5000]);
    bytes.extend(fatbin(&cubin, &["lz4"]));
    let container = Container::parse(&bytes).unwrap();
    let images = container.cubins_for(Target::new(120));
    let images: Vec<_> = images.map(|image| image.unwrap().bytes).collect();
    assert_eq!(images, vec![cubin; 4]);
}

#[test]
fn ptx_alone_says_how_to_get_a_cubin() {
    let bytes = sample("ptx-only.fatbin");
    let container = Container::parse(&bytes).unwrap();
    assert_eq!(container.entries()[0].kind, Kind::Ptx);
    let summary = container.summary();
    assert!(summary.contains("only PTX") && summary.contains("ptxas"));
}

#[test]
fn no_cut_container_passes_as_whole() {
    for name in [
        "concat.fatbin",
        "zstd.fatbin",
        "four-targets.fatbin",
        "host.o",
        "archive.a",
    ] {
        let bytes = sample(name);
        for length in (9..bytes.len() - 1).step_by(2) {
            assert!(
                Container::parse(&bytes[..length]).is_err(),
                "{name} {length}"
            );
        }
    }
}

#[test]
fn an_archive_cut_between_members_is_truncated() {
    let bytes = sample("archive.a");
    let last_member = memchr::memmem::rfind(&bytes, b"`\n\x7fELF").unwrap() - 58;
    assert!(fault(&bytes[..last_member]).starts_with("truncated: a member's header"));
}

#[test]
fn absurd_and_wrong_sizes_are_named() {
    let cubin = sample(CUBIN);
    let huge = (1_u64 << 60).to_le_bytes();
    let wrong = (1_u64 << 29).to_le_bytes();
    for packing in ["zstd", "lz4"] {
        let good = fatbin(&cubin, &[packing]);
        for (position, value, cause) in [
            (8, &huge[..], "truncated: a fatbin ends"),
            (ENTRY + 4, &[0; 4], "its header declares 0 bytes"),
            (ENTRY + 8, &huge, "truncated: its payload"),
            (ENTRY + 16, &[0xff; 4], "truncated: its compressed payload"),
            (ENTRY + 56, &huge, "over the limit of 1073741824"),
            (
                ENTRY + 56,
                &wrong,
                "unpacks to 9184 bytes, but declares 536870912",
            ),
            (ENTRY + 56, &[1, 0], "cubin 1 (sm_120): damaged"),
        ] {
            let fault = fault(&with(good.clone(), position, value));
            assert!(fault.contains(cause), "{packing}: {fault}");
        }
    }
}

#[test]
fn bytes_after_the_last_fatbin_are_not_passed_over() {
    let mut bytes = fatbin(&sample(CUBIN), &["raw"]);
    bytes.extend([7; 32]);
    assert!(fault(&bytes).contains("a fatbin should start at byte 9264"));
}

#[test]
fn a_deep_search_adds_hidden_code_and_keeps_the_numbers() {
    let cubin = sample(CUBIN);
    let mut bytes = sample("host.o");
    let listed = labels(&Container::parse(&bytes).unwrap());
    assert_eq!(labels(&Container::parse_deep(&bytes).unwrap()), listed);

    bytes.extend(&fatbin(&cubin, &["raw"])[..8]);
    // The fatbin's magic number straddles two of the search's chunks.
    let gap_start = {
        let container = Container::parse(&bytes).unwrap();
        let last = container.entries().last().unwrap();
        (last.offset + last.stored_bytes) as usize
    };
    bytes.resize(gap_start + (1 << 20) - 3, 0xff);
    bytes.extend(fatbin(&cubin, &["raw", "zstd"]));
    bytes.extend(&cubin);
    let deep = labels(&Container::parse_deep(&bytes).unwrap());
    let hidden = [2, 3, 4].map(|number| format!("cubin {number} (sm_120) in unlisted data"));
    assert_eq!(deep, [listed, hidden.to_vec()].concat());
}

#[test]
fn other_files_are_refused_with_a_hint() {
    assert!(fault(b"").contains("empty"));
    assert!(fault(b"PK\x03\x04").contains("unpack it first"));
    assert!(fault(b"!<thin>\n").contains("thin archive"));
    let directory = tempfile::tempdir().unwrap();
    let error = Container::open(directory.path()).unwrap_err();
    assert!(error.to_string().contains("directory"));
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    assert!(matches!(
        Container::open(sparse.path()),
        Err(Error::TooLarge { .. })
    ));
}
