//===- stock.c - Watches the code that upstream.py builds -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// The linker sends that code's calls of malloc, free, puts and abort here. So
// its blocks are counted, and a failed assertion ends the call, not the
// process. PARAMETERS and ARGUMENTS have an item for each pointer that it
// takes.

#include <setjmp.h>
#include <stddef.h>

void *__real_malloc(size_t size);
void __real_free(void *block);
void _mlir_ciface_main(PARAMETERS);

long numBlocks;
static const char *message;
static jmp_buf onAbort;

void *__wrap_malloc(size_t size) {
  ++numBlocks;
  return __real_malloc(size);
}

void __wrap_free(void *block) {
  --numBlocks;
  __real_free(block);
}

int __wrap_puts(const char *text) {
  message = text;
  return 0;
}

void __wrap_abort(void) { longjmp(onAbort, 1); }

// Gives the message of the assertion that failed, or null.
const char *run(void **pointers) {
  numBlocks = 0;
  if (setjmp(onAbort))
    return message;
  _mlir_ciface_main(ARGUMENTS);
  return NULL;
}
