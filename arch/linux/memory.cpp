#include "arch/linux/memory.hpp"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <span>

namespace sampan {
namespace {

// The read-only segments come first, and lie together.
int unmap_code(dl_phdr_info* program, std::size_t, void*) {
    const auto page_mask = ~static_cast<ElfW(Addr)>(::getpagesize() - 1);
    const ElfW(Phdr)* first = nullptr;
    for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
        if (segment.p_type != PT_LOAD) continue;
        if (first == nullptr) first = &segment;
        if ((segment.p_flags & PF_W) == 0) continue;
        const ElfW(Addr) start = first->p_vaddr & page_mask, end = segment.p_vaddr & page_mask;
        ::madvise(reinterpret_cast<void*>(program->dlpi_addr + start), end - start, MADV_DONTNEED);
        break;
    }
    return 1;  // only the program itself
}

}  // namespace

void shed_memory() {
    ::malloc_trim(0);
    ::dl_iterate_phdr(unmap_code, nullptr);
}

}  // namespace sampan
