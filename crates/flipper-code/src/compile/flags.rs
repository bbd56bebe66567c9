//! Which flags an experiment may give a compiler.
//!
//! nvcc pastes its flags into shell commands, and some of its options name programs to run. So it
//! gets only options that are known to affect nothing but the code and the messages.

/// nvcc's options that take no value, by their long and short names.
const SWITCHES: &str = "allow-unsupported-compiler compile-as-tools-patch astoolspatch cubin debug g \
    device-debug G generate-line-info lineinfo disable-warnings w display-error-number err-no \
    no-display-error-number no-err-no expt-relaxed-constexpr extended-lambda expt-extended-lambda \
    extensible-whole-program ewp extra-device-vectorization keep-device-functions m64 no-align-double \
    no-compress no-exceptions noeh no-host-device-initializer-list nohdinitlist \
    no-host-device-move-forward nohdmoveforward resource-usage res-usage restrict source-in-ptx \
    src-in-ptx use_fast_math verbose v Wreorder Wdefault-stream-launch Wmissing-launch-bounds \
    Wext-lambda-captures-this Wno-deprecated-declarations Wno-deprecated-gpu-targets";
/// Those that take a value, which is no more than a number, a choice or a folder of headers.
const SETTINGS: &str = "brief-diagnostics brief-diag default-stream device-entity-has-hidden-visibility \
    device-stack-protector diag-error diag-suppress diag-warn dopt entries e fmad frandom-seed \
    ftemplate-backtrace-limit ftemplate-depth ftz generate-code gencode gpu-architecture arch gpu-code \
    code jump-table-density jtd machine m maxrregcount Ofast-compile Ofc optimization-info opt-info \
    optimize O prec-div prec-sqrt relocatable-device-code rdc sanitize split-compile \
    static-global-template-stub std system-include isystem threads t Werror x";
/// Starts of the names of options, of any compiler, that read or write a file.
const FILE_OPTIONS: [&str; 7] = [
    "I",
    "include",
    "pre-include",
    "pch",
    "create-pch",
    "use-pch",
    "fdevice-time-trace",
];

/// Refuses a flag that names a file, of whose changes the cache would not learn.
pub fn check_flag(flag: &str) -> Result<(), &'static str> {
    let bare = flag.trim_start_matches('-');
    let names_file = FILE_OPTIONS.iter().any(|start| bare.starts_with(start))
        || flag.contains("optf")
        || flag.contains("options-file");
    match names_file {
        true => Err("flags cannot name files; list the folders of headers in `include`"),
        false => Ok(()),
    }
}

/// Whether a flag has the compiler record source lines.
pub fn gives_lines(flag: &str) -> bool {
    split(flag).is_some_and(|(name, _)| is_in("lineinfo generate-line-info G device-debug", name))
}

/// Refuses flags with which nvcc might do more than compile the source.
pub fn check_for_nvcc(flags: &[String]) -> Result<(), String> {
    let mut words = flags.iter();
    while let Some(flag) = words.next() {
        let refuse = |why: &str| Err(format!("the flag `{flag}` is refused: {why}"));
        let (name, value) = split(flag).unwrap_or_default();
        if is_in(SWITCHES, name) && value.is_none() {
            continue;
        }
        let is_safe: fn(&str) -> bool = match name {
            "D" | "U" | "define-macro" | "undefine-macro" => is_macro,
            "Xptxas" | "ptxas-options" => |list| all_options(list, is_for_ptxas),
            "Xcompiler" | "compiler-options" => |list| all_options(list, is_for_gcc),
            "Xcudafe" => |list| all_options(list, is_for_cudafe),
            _ if is_in(SETTINGS, name) => is_word,
            _ => return refuse("nvcc gets only options that shape the code or its messages"),
        };
        match value.or_else(|| words.next().map(String::as_str)) {
            Some(value) if is_safe(value) => {}
            Some(value) => {
                return refuse(&format!(
                    "nvcc could take `{value}` for a command, or for a file to read or write"
                ));
            }
            None => return refuse("it has no value"),
        }
    }
    Ok(())
}

/// An option's name, and its value if that is in the same word, as in `--std=c++17` and `-O3`.
fn split(flag: &str) -> Option<(&str, Option<&str>)> {
    let short = flag.strip_prefix('-')?;
    let bare = short.strip_prefix('-').unwrap_or(short);
    let is_glued = short.starts_with(['D', 'U'])
        || (short.starts_with(['O', 't']) && short[1..].parse::<u32>().is_ok());
    Some(match bare.split_once('=') {
        _ if is_glued && short.len() > 1 => (&short[..1], Some(&short[1..])),
        Some((name, value)) => (name, Some(value)),
        None => (bare, None),
    })
}

fn is_in(names: &str, name: &str) -> bool {
    names.split_whitespace().any(|known| known == name)
}

/// Whether a shell takes it for one word, even outside quotes.
fn is_word(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_=.,+-/".contains(c);
    !text.is_empty() && text.chars().all(is_plain)
}

/// nvcc puts a macro in double quotes, and escapes those in it. gcc reads the file `@NAME`.
fn is_macro(text: &str) -> bool {
    let text = text.replace("\\\"", "_").replace("\\,", "_");
    !text.contains(|c: char| c.is_control() || "$`\\@".contains(c))
}

fn all_options(list: &str, is_safe: fn(&str) -> bool) -> bool {
    let mut options = list.split([',', ' ']).filter(|option| !option.is_empty());
    options.all(|option| is_word(option) && is_safe(option))
}

fn is_for_ptxas(option: &str) -> bool {
    match option.strip_prefix('-') {
        Some(name) if name.starts_with("opt-") => true,
        Some(name) => !name.starts_with('o') && !name.starts_with("-output"),
        // Any other word without a dash could be an input file.
        None => option.parse::<u32>().is_ok() || option.parse::<bool>().is_ok(),
    }
}

/// gcc only preprocesses, so few of its options matter.
fn is_for_gcc(option: &str) -> bool {
    let known =
        "-w -g -fPIC -fpic -fopenmp -pthread -fno-strict-aliasing -fno-exceptions -fno-rtti";
    let starts = ["-W", "-O", "-D", "-U", "-march=", "-fvisibility="];
    is_in(known, option) || starts.iter().any(|start| option.starts_with(start))
}

fn is_for_cudafe(option: &str) -> bool {
    option.starts_with("--diag_") || option == "--display_error_number"
}

#[cfg(test)]
mod tests {
    fn allows(flags: &str) -> bool {
        super::check_for_nvcc(&flags.split('|').map(str::to_owned).collect::<Vec<_>>()).is_ok()
    }

    #[test]
    fn nvcc_gets_the_usual_flags() {
        for flags in [
            "-DN=4|--use_fast_math|-O3|-std=c++17|--std|c++20|-lineinfo|-G|-UNDEBUG",
            "-DSHIFT=(1 << 4);|-DNAME=\"it's\"|-DQUOTED=\\\"x\\\"|-DPAIR=f(a\\,b)|-D|A",
            "-Xptxas|-v -O1|-Xptxas=-dlcm=cg,--maxrregcount,32|--maxrregcount=32|-Ofc=min",
            "-Xcompiler|-Wall,-fPIC|-Xcudafe=--diag_suppress=177|-rdc=true",
        ] {
            assert!(allows(flags), "{flags}");
        }
    }

    #[test]
    fn nvcc_gets_nothing_that_runs_reads_or_writes() {
        for flags in [
            "-DA=$(touch X)",
            "-D|A=`touch X`",
            "--define-macro=A=$HOME",
            "-DA=\\\\\";touch X;\"",
            "-DA\ntouch X",
            "-DA,@options",
            "-std=c++17;touch",
            "-Xptxas|-v;touch X",
            "-Xptxas=-v >X",
            "-Xptxas=-o,X",
            "-Xptxas=other.ptx",
            "-Xcompiler|-wrapper,touch,X",
            "-Xcompiler=-Wp,-fplugin=x.so",
            "-Xcompiler=-Bfolder",
            "-Xcudafe=--gen_c_file_name=X",
            "-ccbin=evil",
            "--compiler-bindir|evil",
            "--run",
            "-keep",
            "-time|X",
            "-lineinfo|other.cu",
            "-maxrregcount",
            "",
        ] {
            assert!(!allows(flags), "{flags}");
        }
    }
}
