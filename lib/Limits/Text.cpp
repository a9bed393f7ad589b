//===- Text.cpp - Measures text before it is parsed -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//
//
// The parser recurses at each bracket and at each operator of an affine
// expression, and its diagnostics print aliases in full:
//
//   !b = tuple<!a, !a>
//   !c = tuple<!b, !b>    // each such line doubles the type
//
// One pass over the tokens bounds all three, with no knowledge of any dialect.
//
//===----------------------------------------------------------------------===//

#include "Excess.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;
using namespace mlir::rowq;
using llvm::Error;

/// How much longer than the whole text an alias may be once it is spelled out.
static constexpr int64_t kMaxAliasGrowth = int64_t{1} << 24;

static bool isSigil(char c) { return StringRef("#!%^@").contains(c); }

static bool isWordPart(char c) {
  return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.';
}

/// Takes spaces and comments off `rest`.
static void skipBlanks(StringRef &rest) {
  constexpr StringLiteral blanks = StringLiteral::withInnerNUL(" \t\r\n\0");
  for (rest = rest.ltrim(blanks); rest.starts_with("//");
       rest = rest.ltrim(blanks))
    rest = rest.substr(rest.find_first_of("\r\n"));
}

/// The length of the token that `rest` starts with.
static size_t measureToken(StringRef rest) {
  char first = rest.front();
  size_t end = 1;
  if (first == '"') {
    while (end < rest.size() && rest[end] != '"')
      end += rest[end] == '\\' ? 2 : 1;
    return std::min(end + 1, rest.size());
  }
  if (rest.starts_with("->") || rest.starts_with("<="))
    return 2;
  if (!isSigil(first) && !isWordPart(first))
    return 1;
  if (rest.starts_with("0x") && rest.size() > 2 && llvm::isHexDigit(rest[2]))
    return 2 + rest.drop_front(2).take_while(llvm::isHexDigit).size();
  // A number ends before a letter, as in `2floordiv`.
  if (llvm::isDigit(first))
    return rest.take_while(llvm::isDigit).size();
  bool takesDashes = isSigil(first) && first != '@';
  while (end < rest.size() &&
         (isWordPart(rest[end]) || (takesDashes && rest[end] == '-')))
    ++end;
  return end;
}

namespace {
class Scanner {
public:
  explicit Scanner(StringRef text) : text(text), rest(text) {}

  Error scan();

private:
  struct Bracket {
    char opener = 0;
    /// The operators so far of the expression in and around this bracket.
    int64_t operators = 0;
    int64_t operatorsOutside = 0;
  };
  /// What an alias comes to when those in it are spelled out.
  struct Alias {
    int64_t depth = 0;
    int64_t bytes = 0;
  };

  void trackDefinition(StringRef token);
  Error open(char opener);
  void close(char closer);
  Error visit(StringRef token);
  Error reach(int64_t depth);
  int64_t getDepth() const { return llvm::range_size(brackets) - 1; }

  StringRef text, rest;
  SmallVector<Bracket> brackets = {Bracket()};
  int64_t braces = 0;
  llvm::StringMap<Alias> aliases;
  /// The alias whose definition is being read, if any.
  Alias *defined = nullptr;
  bool isAfterValue = false;
};
} // namespace

/// Outside brackets, a definition starts at `#name =`, and ends where one value
/// follows another with nothing to join them.
void Scanner::trackDefinition(StringRef token) {
  char first = token.front();
  bool isValue = first == '"' || isSigil(first) || isWordPart(first);
  if (isValue && isAfterValue)
    defined = nullptr;
  if ((first == '#' || first == '!') && rest.starts_with("="))
    defined = &(aliases[token] = Alias());
  isAfterValue = isValue || StringRef("([{<").contains(first);
}

Error Scanner::reach(int64_t depth) {
  if (defined)
    defined->depth = std::max(defined->depth, depth);
  // Regions take up to two brackets each, as in `({`.
  return depth > kMaxAttributeDepth + 2 * braces ? makeAttributeExcess()
                                                 : Error::success();
}

Error Scanner::open(char opener) {
  int64_t operators = brackets.back().operators;
  brackets.push_back({opener, operators, operators});
  // Dictionaries have braces too, so the exact count is left to `checkNesting`.
  braces += opener == '{' ? 1 : 0;
  return braces > 2 * kMaxRegionDepth ? makeRegionExcess() : reach(getDepth());
}

void Scanner::close(char closer) {
  // The `>` of a comparison closes nothing, and a lone `<` ends with the
  // bracket around it.
  if (closer != '>')
    while (brackets.back().opener == '<')
      brackets.pop_back();
  else if (brackets.back().opener != '<')
    return;
  if (getDepth() > 0)
    braces -= brackets.pop_back_val().opener == '{' ? 1 : 0;
}

Error Scanner::visit(StringRef token) {
  char first = token.front();
  Bracket &inner = brackets.back();
  if (token == "(" || token == "[" || token == "{" || token == "<")
    return open(first);
  if (first == ')' || first == ']' || first == '}' || first == '>') {
    close(first);
  } else if (first == ',' || first == ':' || first == '=') {
    inner.operators = inner.operatorsOutside;
  } else if (token == "+" || token == "-" || token == "*" || token == "mod" ||
             token == "floordiv" || token == "ceildiv") {
    if (++inner.operators > kMaxAffineOperators)
      return makeExcess("the number of operators in an affine expression",
                        kMaxAffineOperators);
  } else if (llvm::isDigit(first)) {
    // Reading a number takes time that grows with the square of its length.
    if (static_cast<int64_t>(token.size()) > kMaxIntegerDigits)
      return makeExcess("the length of an integer", kMaxIntegerDigits);
  } else if (first == '#' || first == '!') {
    Alias used = aliases.lookup(token);
    if (defined)
      defined->bytes += used.bytes;
    if (defined &&
        defined->bytes - kMaxAliasGrowth > static_cast<int64_t>(text.size()))
      return makeExcess("the number of bytes that spelling out an alias adds",
                        kMaxAliasGrowth);
    return reach(getDepth() + used.depth);
  }
  return Error::success();
}

Error Scanner::scan() {
  for (skipBlanks(rest); !rest.empty();) {
    StringRef token = rest.take_front(measureToken(rest));
    rest = rest.drop_front(token.size());
    skipBlanks(rest);
    if (getDepth() == 0)
      trackDefinition(token);
    if (Error error = visit(token)) {
      size_t line = text.take_front(token.data() - text.data()).count('\n') + 1;
      return llvm::createStringError("on line " + Twine(line) + ", " +
                                     llvm::toString(std::move(error)));
    }
    if (defined)
      defined->bytes += static_cast<int64_t>(token.size());
  }
  return Error::success();
}

Error rowq::checkText(StringRef text) { return Scanner(text).scan(); }
