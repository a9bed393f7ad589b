// RUN: %{cc-rowq} %s -o %t && %t | FileCheck %s

#include "Inputs/Expect.h"

typedef struct Lookup {
  int8_t codes[4];
  float scale;
  int32_t indices[2];
  float sums[2];
  RowqTensor arguments[3];
  RowqTensor result;
  RowqCall call;
} Lookup;

/// Sets up a good call, for a test to break.
static Lookup *reset(void) {
  static Lookup s;
  s = (Lookup){{2, 4, -20, 40},
               0.5f,
               {0, 1},
               {0, 0},
               {{s.codes, RowqI8, 2, {2, 2}},
                {&s.scale, RowqF32, 0, {0}},
                {s.indices, RowqI32, 2, {1, 2}}},
               {s.sums, RowqF32, 2, {1, 2}},
               {.numArguments = 3,
                .arguments = s.arguments,
                .numResults = 1,
                .results = &s.result}};
  return &s;
}

static void runAndDestroy(const char *label, RowqExecutable *executable) {
  Lookup *s = reset();
  require(rowqExecutableInvoke(executable, &s->call));
  printf("%s: %g %g\n", label, s->sums[0], s->sums[1]);
  rowqExecutableDestroy(executable);
}

static void testSignature(const RowqExecutable *executable) {
  const RowqSignature *signature = rowqExecutableGetSignature(executable, 0);
  // CHECK: 1 function: lookup, then 1
  printf("%zu function: %s, then %d\n",
         rowqExecutableGetNumFunctions(executable), signature->name,
         rowqExecutableGetSignature(executable, 1) == NULL);
  // CHECK-NEXT: int8, rank 2, scalar 0
  // CHECK-NEXT: float32, rank 0, scalar 1
  // CHECK-NEXT: int32, rank 2, scalar 0
  for (size_t i = 0; i < signature->numArguments; ++i) {
    RowqTensorSpec spec = signature->arguments[i];
    printf("%s, rank %d, scalar %d\n", rowqElementTypeGetName(spec.type),
           spec.rank, spec.isScalar);
  }
  // CHECK-NEXT: no argument: value error: there is no argument 3 of function 0
  show("no argument", rowqExecutableCheckRowFormat(executable, 0, 3, ""));

  Lookup *s = reset();
  s->arguments[2].sizes[0] = 7;
  require(rowqExecutableInferResults(executable, &s->call));
  // CHECK-NEXT: declared -1, inferred 7
  printf("declared %d, inferred %d\n", (int)signature->results[0].sizes[0],
         (int)s->result.sizes[0]);
}

#define BREAK(change)                                                          \
  do {                                                                         \
    Lookup *s = reset();                                                       \
    s->change;                                                                 \
    show("bad", rowqExecutableInvoke(executable, &s->call));                   \
  } while (0)

static void testBadCalls(const RowqExecutable *executable) {
  // CHECK-NEXT: index error: index 2 at position 1 is out of range for 2 rows
  BREAK(indices[1] = 2);
  // CHECK-NEXT: value error: there is no function 1
  BREAK(call.function = 1);
  // CHECK-NEXT: type error: 'lookup' takes 3 arguments, got 2
  BREAK(call.numArguments = 2);
  // CHECK-NEXT: type error: argument 2 of 'lookup' is int64[1, 2]
  BREAK(arguments[2].type = RowqI64);
  // CHECK-NEXT: type error: argument 0 has the unknown element type 15
  BREAK(arguments[0].type = (RowqElementType)15);
  // CHECK-NEXT: value error: argument 0 of 'lookup' has rank 99
  BREAK(arguments[0].rank = 99);
  // CHECK-NEXT: value error: argument 0 of 'lookup' has the negative size -2
  BREAK(arguments[0].sizes[0] = -2);
  // CHECK-NEXT: value error: argument 0 of 'lookup' is too large
  BREAK(arguments[0].sizes[0] = INT64_MAX);
  // CHECK-NEXT: value error: argument 0 {{.*}} has no data
  BREAK(arguments[0].data = NULL);
  // CHECK-NEXT: value error: argument 2 {{.*}} not aligned to 4 bytes
  BREAK(arguments[2].data = (char *)s->indices + 1);
  // CHECK-NEXT: value error: result 0 {{.*}} float32[0, 2], expected
  BREAK(result.sizes[0] = 0);
  // CHECK-NEXT: value error: result 0 of 'lookup' overlaps argument 2
  BREAK(result.data = s->indices);
}

static void showProblem(const RowqExecutable *executable, const Lookup *s) {
  static const char *const roles[] = {"none", "argument", "result"};
  RowqError *error = rowqExecutableInvoke(executable, &s->call);
  const RowqTensorProblem *p = rowqErrorGetTensorProblem(error);
  if (p)
    printf("[%s|%zu|%s|%s|%zu]\n", roles[p->role], p->index, p->text,
           roles[p->otherRole], p->otherIndex);
  else
    printf("no tensor\n");
  rowqErrorDestroy(error);
}

static void testProblemsAsData(const RowqExecutable *executable) {
  Lookup *s = reset();
  s->indices[1] = 2;
  // CHECK-NEXT: no tensor
  showProblem(executable, s);
  s->result.data = s->indices;
  // CHECK-NEXT: [result|0|overlaps|argument|2]
  showProblem(executable, s);
  s->arguments[2].sizes[0] = -2;
  // CHECK-NEXT: [argument|2|has the negative size -2|none|0]
  showProblem(executable, s);
}

static void testPrograms(RowqModule *module) {
  RowqCompileOptions options = {NULL, false};
  RowqExecutable *executable = NULL;
  RowqBytes program;
  require(rowqModuleCompileToProgram(module, options, &program));
  require(rowqProgramLoad(program.data, program.size, &executable));
  // CHECK-NEXT: loaded: -9 22
  runAndDestroy("loaded", executable);
  program.data[program.size / 2] ^= 1;
  // CHECK-NEXT: damaged: value error:
  show("damaged", rowqProgramLoad(program.data, program.size, &executable));
  rowqBytesDestroy(program);
}

int main(void) {
  RowqModule *module = parseLookup(NULL);
  RowqExecutable *compiled = NULL, *interpreted = NULL;
  require(rowqModuleCompile(module, (RowqCompileOptions){0}, &compiled));
  require(rowqModuleCompile(module, (RowqCompileOptions){"interpreter", false},
                            &interpreted));
  testSignature(compiled);
  testBadCalls(compiled);
  testProblemsAsData(compiled);
  testPrograms(module);

  rowqModuleDestroy(module);
  // CHECK-NEXT: compiled: -9 22
  // CHECK-NEXT: interpreted: -9 22
  runAndDestroy("compiled", compiled);
  runAndDestroy("interpreted", interpreted);

  // CHECK-NEXT: threads: value error: expected 1 to {{[0-9]+}} threads, got 0
  show("threads", rowqSetNumThreads(0));
  RowqDevice *device = NULL;
  // CHECK-NEXT: device: {{.*}} error: {{.*}}tpu
  show("device", rowqDeviceGet("tpu", 0, &device));
}
