// The library's only symbols. Each is a jump to its hook: a function of that name would clash with libc's own
// declaration, which differs between versions and may be a fortified inline one.
#if defined(__x86_64__)
#define SDP_JUMP "endbr64\n jmp "
#elif defined(__aarch64__)
#define SDP_JUMP "hint #34\n b "
#else
#error "libsdp-net.so is written for x86-64 and arm64"
#endif

#define SDP_EXPORT(name, body)                                                                          \
  asm(".pushsection .text\n.balign 16\n.globl " #name "\n.type " #name ", %function\n" #name ":\n" body \
      "\n.size " #name ", . - " #name "\n.popsection");

#define SDP_ESSENTIAL(name, ...) SDP_EXPORT(name, SDP_JUMP "sdp_" #name)
#include "hooks/calls.def"

// vfork(2) returns twice through its caller's frame, so the hook can leave none of its own. It asks which
// function to use, and jumps there.
#if defined(__x86_64__)
SDP_EXPORT(vfork, "endbr64\n push %rax\n call sdp_choose_vfork\n pop %rcx\n jmp *%rax")
#else
SDP_EXPORT(vfork,
           "hint #34\n stp x29, x30, [sp, #-16]!\n bl sdp_choose_vfork\n ldp x29, x30, [sp], #16\n mov x16, "
           "x0\n br x16")
#endif
