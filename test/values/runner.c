//===- runner.c - Calls kernels for emulated.py ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// It runs under an emulator, and answers one request after another. Numbers are
// 64-bit words, and a text is its length and then its bytes. The one argument
// is how many bytes to leave between a buffer and the guard page after it.
//
// A request is a library, a symbol, whether buffers start at a guard page
// rather than end at one, and a count of words. Each word is a kind and a
// number: a value, the size of an input whose bytes follow, or the size of an
// output. The answer is a status, its message, and the bytes of each output.

#include "Kernels.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { Value, Input, Output };
enum { Filler = 0xA5 };

typedef struct {
  uint64_t kind, size, room;
  unsigned char *inside, *data;
} Buffer;

static void require(int condition, const char *problem) {
  if (!condition) {
    fprintf(stderr, "%s\n", problem);
    exit(EXIT_FAILURE);
  }
}

static void receive(void *to, size_t size) {
  if (fread(to, 1, size, stdin) != size)
    exit(EXIT_SUCCESS);
}

static uint64_t receiveWord(void) {
  uint64_t word = 0;
  receive(&word, sizeof(word));
  return word;
}

static char *receiveText(void) {
  uint64_t size = receiveWord();
  char *text = calloc(size + 1, 1);
  receive(text, size);
  return text;
}

static size_t slack;

static void place(Buffer *buffer, int atStart, size_t page) {
  buffer->room = (buffer->size + slack + page - 1) / page * page;
  unsigned char *pages = mmap(NULL, buffer->room + 2 * page, PROT_NONE,
                              MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(pages != MAP_FAILED, "mmap failed");
  buffer->inside = pages + page;
  buffer->data =
      buffer->inside + (atStart ? 0 : buffer->room - slack - buffer->size);
  mprotect(buffer->inside, buffer->room, PROT_READ | PROT_WRITE);
  memset(buffer->inside, Filler, buffer->room);
  if (buffer->kind == Input) {
    receive(buffer->data, buffer->size);
    mprotect(buffer->inside, buffer->room, PROT_READ);
  }
}

static void release(Buffer *buffer, size_t page) {
  if (buffer->kind == Output) {
    fwrite(buffer->data, 1, buffer->size, stdout);
    memset(buffer->data, Filler, buffer->size);
    for (uint64_t i = 0; i < buffer->room; ++i)
      require(buffer->inside[i] == Filler, "wrote outside a result");
  }
  munmap(buffer->inside - page, buffer->room + 2 * page);
}

static void serve(void (*entry)(const uint64_t *)) {
  size_t page = sysconf(_SC_PAGESIZE);
  int atStart = receiveWord() != 0;
  uint64_t count = receiveWord();
  Buffer *buffers = calloc(count, sizeof(Buffer));
  uint64_t *words = calloc(count + 1, sizeof(uint64_t));
  for (uint64_t i = 0; i < count; ++i) {
    buffers[i].kind = receiveWord();
    words[i] = buffers[i].size = receiveWord();
    if (buffers[i].kind != Value) {
      place(&buffers[i], atStart, page);
      words[i] = (uintptr_t)buffers[i].data;
    }
  }
  RowqFault fault = {0};
  words[count] = (uintptr_t)&fault;
  entry(words);

  char message[256];
  uint64_t head[] = {fault.status,
                     rowqFormatFault(message, sizeof(message), &fault)};
  fwrite(head, sizeof(head), 1, stdout);
  fputs(message, stdout);
  for (uint64_t i = 0; i < count; ++i)
    if (buffers[i].kind != Value)
      release(&buffers[i], page);
  fflush(stdout);
  free(words);
  free(buffers);
}

int main(int argc, char **argv) {
  require(argc == 2, "expected the slack");
  slack = strtoul(argv[1], NULL, 10);
  void *previous = NULL;
  for (;;) {
    char *path = receiveText(), *symbol = receiveText();
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, dlerror());
    if (previous)
      dlclose(previous);
    previous = library;
    void *entry = dlsym(library, symbol);
    require(entry != NULL, dlerror());
    serve((void (*)(const uint64_t *))entry);
    free(path);
    free(symbol);
  }
}
