// Each shell's script only passes the words typed so far to `sampan completion words`, so what is
// offered always fits this binary, this CPU and this host's containers.
//
// The answer is the line "files" or "folders", or else the line "words" and then one line for each
// word that can be typed: the word, a tab and a description.
#include <algorithm>

#include "arch/arch.hpp"
#include "runtime/cli/globals.hpp"
#include "runtime/cli/help.hpp"
#include "runtime/spec/names.hpp"

namespace sampan::cli {
namespace {

constexpr std::string_view bash_script = R"sh(_sampan() {
    local line
    COMPREPLY=()
    {
        read -r line
        case $line in
        files) compopt -o default ;;
        folders) compopt -o dirnames ;;
        words) while read -r line; do COMPREPLY+=("${line%%$'\t'*}"); done ;;
        esac
    } < <("$1" completion words "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -F _sampan sampan
)sh";

constexpr std::string_view zsh_script = R"sh(#compdef sampan
_sampan() {
    local -a lines offers
    lines=(${(f)"$($words[1] completion words "${(@Q)words[2,CURRENT]}" 2>/dev/null)"})
    case $lines[1] in
    files) compset -P '--*='; _files ;;
    folders) compset -P '--*='; _files -/ ;;
    words)
        offers=(${${${lines[2,-1]//:/\\:}%$'\t'}/$'\t'/:})
        _describe sampan offers
        ;;
    esac
}
compdef _sampan sampan
(( ! $funcstack[(I)_sampan] )) || _sampan "$@"
)sh";

constexpr std::string_view fish_script = R"sh(function __sampan_complete
    set -l words (commandline -opc)
    set -l word (commandline -ct)
    set -l lines ($words[1] completion words $words[2..] "$word" 2>/dev/null)
    switch "$lines[1]"
        case files
            __fish_complete_path "$word"
        case folders
            __fish_complete_directories "$word"
        case words
            string join -- \n $lines[2..]
    end
end
complete --command sampan --no-files --arguments '(__sampan_complete)'
)sh";

// Follows a command line up to its last word, which is the one being typed.
class Completer {
public:
    explicit Completer(std::span<const std::string> words) : typed_(words.back()) {
        for (const std::string& word : words.first(words.size() - 1)) take(word);
    }

    std::string answer() {
        // Bash splits "--flag=value" into three words; other shells leave it whole.
        if (awaited_ != nullptr && typed_ == "=") typed_.clear();
        if (awaited_ == nullptr && is_flag(typed_) && typed_.find('=') != std::string::npos) {
            stem_ = typed_.substr(0, typed_.find('=') + 1);
            awaited_ = find_flag(std::string_view(stem_).substr(0, stem_.size() - 1));
        }
        if (awaited_ != nullptr) {
            offer_values(awaited_->value);
        } else if (is_flag(typed_)) {
            for (const Flag& flag : listed_flags(command_)) {
                offer(fmt::format("--{}", flag.name), flag.help);
            }
        } else if (command_ != nullptr) {
            offer_operand();
        } else if (!flags_have_ended_) {
            for (const Command* command : commands()) offer(command->name, command->summary);
        }
        return answer_;
    }

private:
    bool is_flag(std::string_view word) const {
        return !flags_have_ended_ && word.starts_with('-');
    }

    const Flag* find_flag(std::string_view word) const {
        for (const Flag& flag : command_ != nullptr ? command_->flags : global_flags()) {
            if (word == fmt::format("--{}", flag.name) || word == fmt::format("-{}", flag.letter)) {
                return &flag;
            }
        }
        return nullptr;
    }

    void take(std::string_view word) {
        if (awaited_ != nullptr) {
            if (word == "=") return;
            if (command_ == nullptr) call_.globals.flags.emplace_back(awaited_->name, word);
            awaited_ = nullptr;
        } else if (word == "--") {
            flags_have_ended_ = true;
        } else if (is_flag(word)) {
            const std::size_t equals = word.find('=');
            const Flag* flag = find_flag(word.substr(0, equals));
            if (flag == nullptr || flag->value.empty()) return;
            awaited_ = flag;
            if (equals != std::string_view::npos) take(word.substr(equals + 1));
        } else if (command_ == nullptr) {
            if (!flags_have_ended_) command_ = find_command(word);
            flags_have_ended_ = command_ == nullptr;
        } else {
            call_.operands.emplace_back(word);
            flags_have_ended_ |= command_->flags_end_at_operand;
        }
    }

    void offer_operand() {
        const auto names = split(command_->operands, ' ');
        if (call_.operands.size() >= names.size()) return;
        std::string name(names[call_.operands.size()]);
        std::erase_if(name, [](char letter) { return letter == '[' || letter == ']'; });
        // A command that takes a bundle makes a container, whose id must be a new one.
        if (name != "ID" || find_flag("--bundle") == nullptr) offer_values(name);
    }

    // `kind` is what the help calls the value.
    void offer_values(std::string_view kind) {
        if (kind == "ID") {
            for (const std::string& id : state::list_ids(host_of(call_).state_root)) offer(id);
        } else if (kind == "SIGNAL") {
            offer_signals();
        } else if (kind == "CAP") {
            for (const std::string_view name : spec::capability_names) offer(name);
        } else if (kind.starts_with("DIR") || kind.starts_with("BUNDLE")) {
            answer_ = "folders\n";
        } else if (kind.starts_with("FILE") || kind.starts_with("PATH") || kind == "SOCKET") {
            answer_ = "files\n";
        } else if (!kind.empty() && kind.front() >= 'a' && kind.front() <= 'z') {
            for (const std::string_view word : split(kind, '|')) offer(word);
        }
    }

    void offer_signals() {
        const auto offer_one = [&](std::string_view name, int number) {
            offer(fmt::format("{}{}", typed_.starts_with("SIG") ? "SIG" : "", name),
                  fmt::format("signal {}", number));
        };
        for (const auto& [name, number] : arch::signals) offer_one(name, number);
        offer_one("RTMIN", arch::signal_rtmin);
        offer_one("RTMAX", arch::signal_max);
    }

    void offer(std::string_view word, std::string_view description = "") {
        const std::string whole = fmt::format("{}{}", stem_, word);
        if (whole.starts_with(typed_)) answer_ += fmt::format("{}\t{}\n", whole, description);
    }

    std::string typed_;
    std::string stem_;  // "--flag=", if the typed word begins so
    const Command* command_ = nullptr;
    const Flag* awaited_ = nullptr;  // the flag whose value comes next
    bool flags_have_ended_ = false;
    Invocation call_;
    std::string answer_ = "words\n";
};

int run(const Invocation& call) {
    const std::string& shell = call.operands.front();
    const auto rest = std::span(call.operands).subspan(1);
    if (shell == "words" && !rest.empty()) {
        print(Completer(rest).answer());
        return 0;
    }
    for (const auto& [name, script] :
         {std::pair{"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}}) {
        if (shell != name || !rest.empty()) continue;
        print(script);
        return 0;
    }
    fail("completion: expected bash, zsh or fish, got \"{}\"", join(call.operands, " "));
}

}  // namespace

extern const Command completion_command{
    .name = "completion",
    .operands = "bash|zsh|fish",
    .summary = "Print a script that completes sampan's command lines in a shell",
    .example = "source <(sampan completion bash)",
    .most_operands = any_number,
    .flags_end_at_operand = true,
    .run = run,
};

}  // namespace sampan::cli
