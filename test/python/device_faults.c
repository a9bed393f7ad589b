// Prints whom the C API tells of a fault, on the driver that argv[1] names.

#include "../CAPI/Inputs/Expect.h"

#include <pthread.h>

static const char kSum[] =
    "func.func @sum(%table: tensor<2x2xf32>, %i: tensor<1x1xi32>)\n"
    "    -> tensor<1x2xf32> {\n"
    "  %0 = rowq.embedding_bag <sum> %table indices(%i)\n"
    "      : (tensor<2x2xf32>, tensor<1x1xi32>) -> tensor<1x2xf32>\n"
    "  return %0 : tensor<1x2xf32>\n"
    "}\n";

static RowqDevice *device;
static RowqExecutable *executable;

static void *upload(const void *data, int64_t bytes) {
  void *address = NULL;
  require(rowqDeviceAllocate(device, bytes, NULL, &address));
  require(rowqDeviceUpload(device, address, data, bytes, NULL));
  return address;
}

static RowqError *lookUp(int32_t index) {
  const float zeros[4] = {0};
  RowqTensor arguments[] = {{upload(zeros, 16), RowqF32, 2, {2, 2}},
                            {upload(&index, 4), RowqI32, 2, {1, 1}}};
  RowqTensor result = {upload(zeros, 8), RowqF32, 2, {1, 2}};
  RowqCall call = {.numArguments = 2,
                   .arguments = arguments,
                   .numResults = 1,
                   .results = &result};
  return rowqExecutableInvoke(executable, &call);
}

static void *callWell(void *unused) {
  show("other thread's call", lookUp(1));
  show("other thread's wait", rowqDeviceSynchronize(device, NULL));
  show("other thread's look", rowqDeviceTakeFault(device));
  return unused;
}

static void *callBadly(void *unused) {
  require(lookUp(99));
  return unused;
}

static void runOnAnotherThread(void *(*function)(void *)) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, function, NULL) ||
      pthread_join(thread, NULL))
    exit(1);
}

static void *kept;

/// As a static object's destructor might, with work still queued.
static void cleanUp(void) {
  show("wait at exit", rowqDeviceWait(device));
  show("release at exit", rowqDeviceDeallocate(device, kept, NULL));
  rowqExecutableDestroy(executable);
}

int main(int argc, char **argv) {
  RowqModule *module = NULL;
  require(rowqDeviceGet(argv[argc - 1], 0, &device));
  require(rowqModuleParse(NULL, kSum, strlen(kSum), &module));
  require(rowqModuleCompile(module, (RowqCompileOptions){argv[argc - 1], false},
                            &executable));

  require(lookUp(77));
  runOnAnotherThread(callWell);
  show("own wait", rowqDeviceSynchronize(device, NULL));
  show("second wait", rowqDeviceSynchronize(device, NULL));

  // An upload waits for the calls before it.
  require(lookUp(88));
  show("later call", lookUp(0));

  runOnAnotherThread(callBadly);
  show("call after a thread's end", lookUp(0));
  show("its finish", rowqDeviceFinishCall(device, NULL));
  show("look after a thread's end", rowqDeviceTakeFault(device));
  kept = upload(kSum, 1);
  require(lookUp(1));
  return atexit(cleanUp);
}
