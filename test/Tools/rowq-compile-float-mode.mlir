// Compiled code computes in IEEE's default mode, and leaves its caller's as it was.

// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: rowq-compile %s --emit=obj -o kernels.o --header=decode.h
// RUN: %{cc} -I. %S/Inputs/float_mode.c kernels.o -o alone
// RUN: ./alone | FileCheck %s

// RUN: rowq-compile %s --emit=shared --cc=%{cc} --openmp -o libkernels.so
// RUN: %{cc} -I. %S/Inputs/float_mode.c -L. -lkernels -Wl,-rpath,%t -o team
// RUN: env OMP_NUM_THREADS=2 ./team | FileCheck %s

// A worker may have another mode than the caller, so it looks for itself.
// RUN: rowq-compile %s --emit=asm --openmp --target=cpu:aarch64 -o - | FileCheck %s --check-prefix=WORKER
// WORKER:      rowq_run_decode..omp_par:
// WORKER:      mrs {{.*}}, FPCR
// WORKER:      msr FPCR, xzr
// WORKER:      bl rowq_run_decode..omp_par
// WORKER:      msr FPCR

// RUN: %if qemu-aarch64 %{ rowq-compile %s --emit=obj --target=cpu:aarch64 -o arm.o && \
// RUN:   clang --target=aarch64-linux-gnu -fuse-ld=lld -static -I. %S/Inputs/float_mode.c arm.o -o arm && \
// RUN:   qemu-aarch64 ./arm | FileCheck %s %}

// CHECK:      kernel: status 0, exact
// CHECK-NEXT: caller: flushes

func.func @decode(%codes: tensor<?xi16>, %scale: tensor<f32>) -> tensor<?xf32> {
  %x = rowq.dequantize <i16> %codes, %scale : (tensor<?xi16>, tensor<f32>) -> tensor<?xf32>
  return %x : tensor<?xf32>
}
