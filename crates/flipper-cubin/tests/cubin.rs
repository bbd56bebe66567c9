//! The cubin reader against what `cuobjdump -elf` and `-res-usage` print for the samples.

mod common;

use common::sample;
use flipper_cubin::{Cubin, Error, Kernel, Param};
use flipper_sass::Offset;

fn kernel<'a>(bytes: &'a [u8], name: &str) -> Kernel<'a> {
    Cubin::parse(bytes).unwrap().kernel(name).unwrap().unwrap()
}

#[test]
fn every_flag_layout_gives_its_target() {
    for name in [
        "ptxas12.8-sm_90",
        "ptxas12.8-sm_120a",
        "ptxas13.0-sm_90",
        "ptxas13.4-sm_100a",
        "ptxas13.4-sm_110",
        "ptxas13.4-sm_120",
    ] {
        let bytes = sample(&format!("{name}.cubin"));
        let cubin = Cubin::parse(&bytes).unwrap();
        assert_eq!(cubin.target().to_string(), name[10..]);
        assert!(!cubin.is_relocatable());
        for name in cubin.kernel_names() {
            let kernel = kernel(&bytes, name);
            assert_eq!(
                kernel.code,
                &bytes[kernel.file_offset..][..kernel.code.len()]
            );
        }
    }
}

#[test]
fn large_parameters_and_none() {
    for name in ["ptxas13.4-sm_120.cubin", "unknown-attribute.cubin"] {
        let bytes = sample(name);
        let big = kernel(&bytes, "bigparam");
        let expected = [(0, 8), (8, 0x1f40), (0x1f48, 4)];
        assert_eq!(
            big.params,
            expected.map(|(offset, size)| Param { offset, size })
        );
        assert_eq!((big.param_base, big.param_bytes), (0x380, 0x1f4c));
        assert_eq!(kernel(&bytes, "noargs").params, []);
        let partial = kernel(&bytes, "partial");
        assert_eq!((partial.registers, partial.shared_bytes), (12, 1152));
        assert!(kernel(&bytes, "bounded").max_block.is_some());
        assert_eq!(
            Cubin::parse(&bytes).unwrap().kernel("absent").unwrap(),
            None
        );
    }
}

#[test]
fn launch_rules_and_jump_tables() {
    let bytes = sample("required-block.cubin");
    let required = kernel(&bytes, "req");
    assert!(required.required_block.is_some() && required.cluster.is_some());
    let table = kernel(&bytes, "table");
    let targets = [0xa0, 0xd0, 0x100, 0x130];
    assert_eq!(
        table.indirect_branches,
        [(Offset(0x90), targets.map(Offset).to_vec())]
    );
    assert_eq!(table.params, [Param { offset: 0, size: 8 }]);
    let cubin = Cubin::parse(&bytes).unwrap();
    let banks = |kernel| -> Vec<_> {
        let data = cubin.data(kernel).unwrap();
        data.iter().map(|data| (data.bank, data.size)).collect()
    };
    assert_eq!(banks(&table), [(Some(2), 0x10), (Some(0), 0x388)]);
    assert_eq!(banks(&required), [(Some(0), 0x38c)]);
}

#[test]
fn relocatable_code_lists_its_relocations() {
    let bytes = sample("relocatable.cubin");
    let cubin = Cubin::parse(&bytes).unwrap();
    assert!(cubin.is_relocatable());
    let caller = kernel(&bytes, "caller");
    let (first, last) = (caller.relocations[0], caller.relocations[9]);
    assert_eq!(
        (first.offset, first.kind, first.addend),
        (0xf0, 0x38, 0x120)
    );
    assert_eq!((last.symbol.name, last.symbol.section), ("vprintf", None));
    let data = cubin.data(&caller).unwrap();
    let zeros = data.iter().find(|data| data.name == ".nv.global").unwrap();
    assert_eq!((zeros.bytes.len(), zeros.size), (0, 4));
}

#[test]
fn a_new_register_count_reads_back_and_changes_no_other_kernel() {
    for name in ["ptxas12.8-sm_90.cubin", "ptxas13.4-sm_120.cubin"] {
        let bytes = sample(name);
        let mut image = bytes.clone();
        kernel(&bytes, "nested").set_registers(&mut image, 77);
        assert_eq!(kernel(&image, "nested").registers, 77);
        assert_eq!(kernel(&image, "plain"), kernel(&bytes, "plain"));
    }
}

#[test]
fn every_cut_is_refused() {
    let bytes = sample("required-block.cubin");
    for length in 4..bytes.len() {
        let error = Cubin::parse(&bytes[..length]).unwrap_err();
        assert!(
            matches!(error, Error::Truncated { .. }),
            "{length}: {error}"
        );
    }
}

#[test]
fn other_files_are_named_for_what_they_are() {
    assert!(matches!(Cubin::parse(b"hello"), Err(Error::NotElf)));
    let host = sample("host.o");
    assert!(matches!(
        Cubin::parse(&host),
        Err(Error::HostElf { machine: 62 })
    ));
}

#[test]
fn a_kernel_with_two_parameter_lists_is_damaged() {
    use object::read::elf::FileHeader;
    use object::{LittleEndian as LE, elf};

    let mut bytes = sample("ptxas13.4-sm_120.cubin");
    let header = elf::FileHeader64::<LE>::parse(&*bytes).unwrap();
    let sections = header.sections(LE, &*bytes).unwrap();
    let index = |name: &[u8]| sections.section_by_name(LE, name).unwrap().0.0;
    let owner = header.e_shoff(LE) as usize + 64 * index(b".nv.info.plain") + 44;
    bytes[owner] = index(b".text.params") as u8;
    let error = Cubin::parse(&bytes).unwrap().kernel("params").unwrap_err();
    assert!(error.to_string().contains("of kernel params"), "{error}");
}
