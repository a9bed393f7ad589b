// RUN: not rowq-opt %s --rowq-check-target=target=cuda:sm_90 2>&1 | FileCheck %s

module {}

// CHECK:      error: the target 'cuda:sm_90' is not a CPU; use --rowq-lower-to-gpu
