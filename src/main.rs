/// A prediction makes many small allocations, which cost far less here than in glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    menagerie::cli::main()
}
