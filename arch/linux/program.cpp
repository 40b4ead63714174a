#include "arch/linux/program.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>

#include "arch/arch.hpp"
#include "arch/linux/calls.hpp"
#include "arch/linux/dir.hpp"
#include "arch/linux/environment.hpp"
#include "arch/linux/error.hpp"
#include "arch/linux/process.hpp"
#include "arch/linux/text.hpp"

namespace sampan {
namespace {

// What the runtime's caller left open: a daemon that the program leaves would hold an engine's
// pipes.
void close_all_but_stdio() {
    if (later_call("close_range", STDERR_FILENO + 1, INT_MAX, 0)) return;
    const Fd folder = Dir::current().open_or_errno("/proc/self/fd", O_RDONLY | O_DIRECTORY);
    if (!folder) return;
    for (const Dir::Entry& entry : list_entries(folder.get(), "/proc/self/fd")) {
        const int number = parse_number<int>(entry.name).value_or(0);
        if (number > STDERR_FILENO && number != folder.get()) ::close(number);
    }
}

[[noreturn]] void become(const Program& program, const Fd& input, const Fd& output) noexcept {
    const std::vector<char*> argv = as_argv(program.args);
    const std::vector<char*> envp = program.env ? as_argv(*program.env) : std::vector<char*>();
    reset_signals();
    // A group of its own lets a timeout end its children too.
    const bool is_ready =
        ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ::setpgid(0, 0) == 0 &&
        ::dup2(input.get(), STDIN_FILENO) >= 0 && ::dup2(output.get(), STDOUT_FILENO) >= 0 &&
        ::dup2(output.get(), STDERR_FILENO) >= 0 &&
        (program.working_directory == nullptr || ::fchdir(program.working_directory->get()) == 0);
    if (is_ready && !program.inherits_descriptors) close_all_but_stdio();
    if (is_ready) ::execve(program.path.c_str(), argv.data(), program.env ? envp.data() : environ);
    const std::string cause = errno_text(errno);
    ::_exit(::write(is_ready ? STDERR_FILENO : output.get(), cause.data(), cause.size()) < 0 ? 126
                                                                                             : 127);
}

Fd run_to_end(const Program& program) {
    const Fd input = memory_file(program.input);
    Fd output = memory_file("");
    const pid_t pid = clone_process(0).pid;
    if (pid == 0) become(program, input, output);

    ChildGuard guard(pid);
    if (program.timeout_seconds &&
        !wait_until_child_ends(pid, Deadline::in_seconds(*program.timeout_seconds))) {
        ::kill(-pid, SIGKILL);
        fail("{}: timed out after {} s{}", program.path, *program.timeout_seconds,
             last_words(output));
    }
    const Ending ending = guard.wait();
    if (!ending.is_success()) fail("{}: {}{}", program.path, ending.describe(), last_words(output));
    return output;
}

}  // namespace

Fd memory_file(std::string_view contents) {
    Fd file(check(::memfd_create("sampan", MFD_CLOEXEC), "make a file in memory"));
    write_all(file.get(), contents, "a program's input");
    check(::lseek(file.get(), 0, SEEK_SET), "rewind a program's input");
    return file;
}

std::string read_tail(const Fd& file, std::size_t size) {
    std::string tail(size, '\0');
    const off_t start = std::max<off_t>(file.status().st_size - static_cast<off_t>(size), 0);
    const ssize_t count = ::pread(file.get(), tail.data(), size, start);
    tail.resize(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
    return tail;
}

std::string last_words(const Fd& output) {
    const std::string tail = read_tail(output, 512);
    return trim(tail).empty() ? "" : fmt::format(": {}", trim(tail));
}

void run_program(const Program& program) { run_to_end(program); }

std::string output_of(const Program& program) {
    const Fd output = run_to_end(program);
    check(::lseek(output.get(), 0, SEEK_SET), "rewind the output of {}", program.path);
    return read_all(output.get(), program.path);
}

std::optional<std::string> find_on_host(const std::string& name) {
    const std::string_view path = environment_variable("PATH", usual_search_path);
    for (const std::string_view folder : split(path, ':')) {
        if (!folder.starts_with('/')) continue;
        std::string candidate = join_path(folder, name);
        const Fd file = Dir::current().open_or_errno(candidate, O_PATH);
        if (file && S_ISREG(file.status().st_mode)) return candidate;
    }
    return std::nullopt;
}

std::vector<char*> as_argv(const std::vector<std::string>& strings) {
    std::vector<char*> pointers;
    pointers.reserve(strings.size() + 1);
    for (const std::string& string : strings) pointers.push_back(const_cast<char*>(string.c_str()));
    pointers.push_back(nullptr);
    return pointers;
}

void reset_signals() {
    // The C library would skip its own two signals. All zeros is SIG_DFL in every CPU's layout.
    static constexpr std::array<unsigned long, 16> zeros{};
    constexpr std::size_t mask_size = (arch::signal_max + 7) / 8;
    for (int signal = 1; signal <= arch::signal_max; ++signal) {
        ::syscall(SYS_rt_sigaction, signal, zeros.data(), nullptr, mask_size);
    }
    ::syscall(SYS_rt_sigprocmask, SIG_SETMASK, zeros.data(), nullptr, mask_size);
}

}  // namespace sampan
