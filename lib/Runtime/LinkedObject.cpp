//===- LinkedObject.cpp - An object file in this process ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "LinkedObject.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h"
#include "llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h"
#include "llvm/Object/ObjectFile.h"

using namespace llvm;
using mlir::rowq::LinkedObject;

Expected<std::unique_ptr<LinkedObject>>
LinkedObject::link(StringRef object, function_ref<void *(StringRef)> resolve) {
  auto control = orc::SelfExecutorProcessControl::Create();
  if (!control)
    return control.takeError();
  std::unique_ptr<LinkedObject> linked(new LinkedObject);
  linked->session =
      std::make_unique<orc::ExecutionSession>(std::move(*control));
  linked->linker = std::make_unique<orc::ObjectLinkingLayer>(*linked->session);
  linked->library = &linked->session->createBareJITDylib("rowq");

  std::unique_ptr<MemoryBuffer> buffer = MemoryBuffer::getMemBufferCopy(object);
  auto file = object::ObjectFile::createObjectFile(*buffer);
  if (!file)
    return file.takeError();
  orc::SymbolMap imports;
  for (object::SymbolRef symbol : (*file)->symbols()) {
    if (!(cantFail(symbol.getFlags()) & object::SymbolRef::SF_Undefined))
      continue;
    StringRef name = cantFail(symbol.getName());
    if (void *address = resolve(name))
      imports[linked->session->intern(name)] = {
          orc::ExecutorAddr::fromPtr(address), JITSymbolFlags::Exported};
  }
  if (Error error = linked->library->define(orc::absoluteSymbols(imports)))
    return error;
  if (Error error = linked->linker->add(*linked->library, std::move(buffer)))
    return error;
  return linked;
}

LinkedObject::~LinkedObject() { consumeError(session->endSession()); }

Expected<void *> LinkedObject::lookup(StringRef symbol) {
  Expected<orc::ExecutorSymbolDef> found = session->lookup({library}, symbol);
  // The error holds on to names, which must not outlive the session.
  if (!found)
    return createStringError(toString(found.takeError()));
  return found->getAddress().toPtr<void *>();
}
