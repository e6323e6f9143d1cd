fn main() -> std::process::ExitCode {
    menagerie::cli::main()
}
