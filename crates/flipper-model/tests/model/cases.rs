//! Kernels of the kinds that users bring, against the host's results.

use std::collections::BTreeMap;

use flipper_cubin::Cubin;
use flipper_model::{End, Launch, Memory, Options, Program, Schedule};

use crate::common::{bytes, compile, read, under, words};

enum Argument {
    Buffer(Vec<u32>),
    Word(u32),
}

use Argument::{Buffer, Word};

fn images(path: &str) -> [Vec<u8>; 3] {
    [90, 100, 120].map(|sm| compile(&format!("{path}.cu"), sm))
}

fn random(count: usize) -> Vec<u32> {
    Vec::from_iter((0..count as u32).map(|n| crc32fast::hash(&n.to_le_bytes())))
}

/// Runs the kernel whose name holds `name`, and gives how it ended and its buffers.
fn launch(
    image: &[u8],
    name: &str,
    [blocks, threads]: [u32; 2],
    arguments: &[Argument],
    options: &Options,
) -> (End, Vec<Vec<u32>>) {
    let cubin = Cubin::parse(image).unwrap();
    let name = cubin
        .kernel_names()
        .into_iter()
        .find(|it| it.contains(name));
    let program = Program::new(&cubin, &cubin.kernel(name.unwrap()).unwrap().unwrap());
    let (mut memory, mut params, mut addresses) = (Memory::default(), Vec::new(), Vec::new());
    for argument in arguments {
        match argument {
            Word(word) => params.extend(word.to_le_bytes()),
            Buffer(contents) => {
                let address = (0x7000 + addresses.len() as u64) << 32;
                memory.map("buffer", address, bytes(contents.clone()));
                params.resize(params.len().next_multiple_of(8), 0);
                params.extend(address.to_le_bytes());
                addresses.push(address);
            }
        }
    }
    let launch = Launch {
        grid: [blocks, 1, 1],
        block: [threads, 1, 1],
        shared_bytes: 16,
        params,
    };
    let end = flipper_model::run(&program, &launch, &mut memory, options).end;
    (
        end,
        Vec::from_iter(addresses.iter().map(|&at| words(memory.bytes(at).unwrap()))),
    )
}

/// Gives `check` the buffers of each image under each schedule.
fn finish(
    images: &[Vec<u8>],
    name: &str,
    size: [u32; 2],
    arguments: &[Argument],
    check: impl Fn(&[Vec<u32>]),
) {
    for image in images {
        for schedule in Schedule::ALL {
            let (end, buffers) = launch(image, name, size, arguments, &under(schedule));
            assert_eq!(end, End::Finished, "{name} under {schedule}");
            check(&buffers);
        }
    }
}

#[test]
#[ignore = "needs nvcc"]
fn copies_and_mbarriers_reverse_a_block() {
    let (input, library) = (random(64), images("tests/cases/library"));
    let arguments = [Buffer(vec![0; 64]), Buffer(input.clone()), Word(64)];
    let (copy, barrier) = (
        images("tests/cases/cp_async"),
        images("tests/cases/mbarrier"),
    );
    for (images, name) in [
        (&copy, "k"),
        (&barrier, "k"),
        (&library, "stages"),
        (&library, "aligned"),
    ] {
        finish(images, name, [1, 64], &arguments, |buffers| {
            assert!(buffers[0].iter().eq(input.iter().rev()))
        });
    }
}

#[test]
#[ignore = "needs nvcc"]
fn one_lane_is_elected() {
    let arguments = [Buffer(vec![0; 64]), Buffer(Vec::from_iter(0..64)), Word(64)];
    finish(
        &images("tests/cases/elect"),
        "k",
        [1, 64],
        &arguments,
        |buffers| assert_eq!(buffers[0], Vec::from_iter(1..65)),
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_hash_table_counts_its_keys() {
    let keys = Vec::from_iter(random(250).iter().map(|key| key % 300));
    let mut counts = BTreeMap::new();
    keys.iter()
        .for_each(|key| *counts.entry(key | 1).or_insert(0) += 1);
    let zeros = |count| Buffer(vec![0; count]);
    let arguments = [
        zeros(256),
        zeros(256),
        Word(256),
        Buffer(keys),
        zeros(1),
        Word(250),
    ];
    finish(
        &images("../../docs/tutorial/hash"),
        "insert",
        [4, 64],
        &arguments,
        |buffers| {
            let table = buffers[0].iter().copied().zip(buffers[1].iter().copied());
            assert_eq!(
                BTreeMap::from_iter(table.filter(|&(key, _)| key != 0)),
                counts
            );
            assert_eq!(buffers[3], [counts.len() as u32]);
        },
    );
}

#[test]
#[ignore = "needs nvcc"]
fn attention_finds_each_row_s_best_score() {
    const ROWS: usize = 128;
    /// -1, -0.5, 0.25 and 2 as halves, and as floats.
    const NUMBERS: [(u32, f32); 4] = [
        (0xbc00, -1.0),
        (0xb800, -0.5),
        (0x3400, 0.25),
        (0x4000, 2.0),
    ];
    let draws = Vec::from_iter(
        random(2 * ROWS * 64)
            .iter()
            .map(|it| NUMBERS[(it % 251 % 4) as usize]),
    );
    let (queries, keys) = draws.split_at(ROWS * 64);
    let score = |row: usize, key: usize| {
        (0..64)
            .map(|n| queries[64 * row + n].1 * keys[64 * key + n].1)
            .sum()
    };
    let best = |row| {
        (0..=row)
            .map(|key| score(row, key))
            .fold(f32::MIN, f32::max)
            .to_bits()
    };
    let expected = Vec::from_iter((0..ROWS).map(best));
    let pack =
        |all: &[(u32, f32)]| Buffer(all.chunks(2).map(|it| it[1].0 << 16 | it[0].0).collect());
    let arguments = [
        pack(queries),
        pack(keys),
        Buffer(vec![0; ROWS]),
        Word(ROWS as u32),
    ];
    finish(
        &images("tests/cases/attn"),
        "qk",
        [2, 128],
        &arguments,
        |buffers| assert_eq!(buffers[2], expected),
    );
}

#[test]
#[ignore = "needs nvcc"]
fn a_tree_is_searched_and_its_assertion_can_fail() {
    let images = images("tests/cases/bvh");
    let node = |span: [f32; 2], children: [i32; 2]| {
        [span.map(f32::to_bits), children.map(|it| it as u32)].concat()
    };
    // Sixteen leaves of length 1, below fifteen inner nodes.
    let tree = (1..32_i32).flat_map(|n| {
        let width = 16 >> n.ilog2();
        let span = [n * width - 16, (n + 1) * width - 16].map(|it| it as f32);
        node(span, if n < 16 { [2 * n - 1, 2 * n] } else { [-1; 2] })
    });
    let rays = Vec::from_iter(
        (0..40).flat_map(|n| [n % 7, n % 7 + n % 9].map(|end| (end as f32 + 0.5).to_bits())),
    );
    let arguments = |tree| {
        [
            Buffer(tree),
            Buffer(rays.clone()),
            Buffer(vec![0; 40]),
            Word(40),
        ]
    };
    finish(
        &images,
        "traverse",
        [1, 64],
        &arguments(tree.collect()),
        |buffers| {
            assert_eq!(buffers[2], Vec::from_iter((0..40).map(|n| n % 9 + 1)));
        },
    );
    for image in &images {
        let endless = arguments(node([0.0, 16.0], [0, 0]));
        let (end, _) = launch(image, "traverse", [1, 64], &endless, &Options::default());
        assert!(
            matches!(&end, End::Fault(text) if text.contains("an assertion fails")),
            "{end}"
        );
    }
}

#[test]
fn triton_s_softmax_sums_to_one() {
    let row = Vec::from_iter(
        random(1024)
            .iter()
            .map(|it| (it % 800) as f32 / 100.0 - 4.0),
    );
    let total: f64 = row.iter().map(|&it| f64::from(it).exp()).sum();
    let input = Buffer(row.iter().map(|it| it.to_bits()).collect());
    let arguments = [
        Buffer(vec![0; 1024]),
        input,
        Word(1024),
        Buffer(vec![]),
        Buffer(vec![]),
    ];
    let image = read("tests/cases/triton-softmax.sm_100a.cubin");
    finish(&[image], "softmax", [1, 128], &arguments, |buffers| {
        for (&bits, &x) in buffers[0].iter().zip(&row) {
            let ratio = f64::from(f32::from_bits(bits)) * total / f64::from(x).exp();
            assert!((ratio - 1.0).abs() < 1e-5, "{ratio}");
        }
    });
}
