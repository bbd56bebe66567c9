//! The `flipper` command.

fn main() -> std::process::ExitCode {
    flipper::main()
}
