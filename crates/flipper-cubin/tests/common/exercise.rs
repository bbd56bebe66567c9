//! Calls every reader on bytes of any kind and checks what holds for all input. The property tests
//! and the fuzz targets share it.

use flipper_cubin::{Container, Cubin, Entry, Error, Fate, Kind, Unpacker};
use flipper_sass::{Table, Word};

/// Reads `bytes` as a cubin.
pub fn cubin(bytes: &[u8]) {
    let Ok(cubin) = Cubin::parse(bytes) else {
        return;
    };
    let table = Table::for_target(cubin.target());
    for code in cubin.code().unwrap_or_default() {
        assert_eq!(code.bytes, &bytes[code.file_offset..][..code.bytes.len()]);
        for control in Word::all(code.bytes).filter_map(|(at, word)| table?.decode(word, at)) {
            let text = control.illegal().unwrap_or_else(|| control.to_string());
            assert!(!text.is_empty());
        }
    }
    drop(cubin.symbols());
    let lines = cubin.lines().unwrap_or_default();
    for code in cubin.code().unwrap_or_default() {
        assert!(lines.at(code.section, 0).all(|(_, line)| line > 0));
    }
    for name in cubin.kernel_names().into_iter().take(4) {
        let Ok(Some(kernel)) = cubin.kernel(name) else {
            continue;
        };
        assert_eq!(
            kernel.code,
            &bytes[kernel.file_offset..][..kernel.code.len()]
        );
        for param in &kernel.params {
            assert!(param.offset + param.size <= kernel.param_bytes);
        }
        drop(cubin.data(&kernel));
        drop(cubin.with_only(&kernel));
        kernel.set_registers(&mut bytes.to_vec(), 255);
    }
}

/// Unpacks and reads every cubin of a container of `length` bytes.
pub fn container(container: Result<Container<'_>, Error>, length: usize) {
    let Ok(container) = container else {
        return;
    };
    assert!(!container.summary().is_empty());
    let mut unpacker = Unpacker::default();
    for entry in container.entries() {
        assert!(entry.offset + entry.stored_bytes <= length as u64);
        if entry.kind == Kind::Cubin
            && let Ok(bytes) = unpacker.unpack(&container, entry)
        {
            assert_eq!(bytes.len() as u64, entry.size());
            cubin(bytes);
        }
    }
}

/// Writes the first entry of a fatbin back unchanged, which must leave a fatbin that holds it.
pub fn splice(bytes: &[u8]) {
    let Ok(container) = Container::parse(bytes) else {
        return;
    };
    // Compressing a large entry would take up the run.
    let is_small = |group: &&[Entry]| group.iter().all(|entry| entry.size() < 1 << 14);
    let Some(group) = container.groups().find(is_small) else {
        return;
    };
    let mut unpacker = Unpacker::default();
    let Ok(unpacked) = unpacker.unpack(&container, &group[0]) else {
        return;
    };
    let mut fates = vec![Fate::Keep; group.len()];
    fates[0] = Fate::Replace(unpacked.to_vec());
    let Ok(splice) = container.splice(group, &fates) else {
        return;
    };
    let mut copy = bytes.to_vec();
    copy[splice.offset as usize..][..splice.bytes.len()].copy_from_slice(&splice.bytes);
    let copy = Container::parse(&copy).unwrap();
    let entry = copy
        .entries()
        .iter()
        .find(|entry| entry.offset == group[0].offset);
    assert!(
        Unpacker::default()
            .unpack(&copy, entry.unwrap())
            .unwrap()
            .starts_with(unpacked)
    );
}
