//! `flipper init`: a first experiment file for a kernel.

use std::fs;
use std::path::{Path, PathBuf};

use flipper_base::error::{Error, Exit, Result};
use flipper_base::file;
use flipper_base::text::argument;
use flipper_code::compile;
use flipper_engine::{Monitor, worker};
use flipper_sass::Target;
use serde::Serialize;

use crate::cli::output;
use crate::study::init::{self, InitRequest, Page};

#[derive(clap::Args)]
pub struct Args {
    /// A .cu or .ptx file, a cubin, fatbin or library, or Triton's cache or one of its entries
    file: PathBuf,
    /// The kernel, if there are several; `*` stands for any text
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Write this new file [default: print it]
    #[arg(short, long, value_name = "EXP.toml")]
    out: Option<PathBuf>,
    /// Use the code for this architecture [default: the GPU's, or else the model's choice]
    #[arg(long, value_name = "SM")]
    arch: Option<Target>,
    /// Give the compiler this flag, as in --flag=-DN=4
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    flag: Vec<String>,
    /// Look for headers in this folder
    #[arg(short = 'I', long, value_name = "DIR")]
    include: Vec<PathBuf>,
    /// Ask only whether each sync is needed, and not about the bits of barriers
    #[arg(long)]
    syncs: bool,
    /// Ask what each bit of one instruction does; give its mnemonic or its offset, as FADD or 0x100
    #[arg(long, value_name = "INSTRUCTION", conflicts_with = "syncs")]
    bits: Option<String>,
}

pub fn run(args: Args, json: bool) -> Result<Exit> {
    #[derive(Serialize)]
    struct Written<'a> {
        file: Option<String>,
        #[serde(flatten)]
        page: &'a Page,
    }
    let out = args.out.as_deref();
    if let Some(out) = out.filter(|out| fs::symlink_metadata(out).is_ok()) {
        return Err(
            Error::usage("it exists already, and `init` never overwrites").within(out.display()),
        );
    }
    args.flag
        .iter()
        .try_for_each(|flag| compile::check_flag(flag))
        .map_err(Error::usage)?;
    let gpu = args
        .arch
        .is_none()
        .then(|| worker::open(0, &Monitor::default()).ok())
        .flatten();
    let page = init::draft(&InitRequest {
        file: &args.file,
        kernel: args.kernel.as_deref(),
        arch: args.arch,
        gpu: gpu.map(|gpu| Target::new(gpu.device().sm)),
        flags: args.flag,
        include: args.include,
        only_syncs: args.syncs,
        bits: args.bits.as_deref(),
        folder: out.and_then(Path::parent).unwrap_or(Path::new("")),
    })?;
    if let Some(out) = out {
        file::create(out, &page.text)?;
    }
    let file = out.map(|out| out.display().to_string());
    match (json, file) {
        (true, file) => output::json(&Written { file, page: &page }),
        (false, None) => output::text(&page.text),
        (false, Some(file)) => output::line(format!(
            "Wrote {file}, from the code for {}. Check the lines marked GUESS, and take the mark off each: {}.\n\
             `flipper run --backend model {}` then tries it without a GPU.",
            page.target,
            page.guesses.join(", "),
            argument(&file)
        )),
    }?;
    Ok(Exit::Done)
}
