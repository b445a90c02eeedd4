//===- Plan.cpp - The steps of one function -------------------------------===//

#include "lib/runtime/Plan.h"

#include <algorithm>

namespace mil::runtime {

int64_t evaluate(Opcode opcode, int64_t b, int64_t c, int64_t d) {
  auto left = static_cast<uint64_t>(b), right = static_cast<uint64_t>(c);
  auto quotient = [&] {
    return c == 0 ? 0 : c == -1 ? static_cast<int64_t>(-left) : b / c;
  };
  auto remainder = [&] { return c == 0 || c == -1 ? 0 : b % c; };
  switch (opcode) {
  case Opcode::Add:
    return static_cast<int64_t>(left + right);
  case Opcode::Sub:
    return static_cast<int64_t>(left - right);
  case Opcode::Mul:
    return static_cast<int64_t>(left * right);
  case Opcode::Div:
    return quotient();
  case Opcode::Rem:
    return remainder();
  case Opcode::FloorDiv:
    return quotient() - (remainder() != 0 && (b < 0) != (c < 0));
  case Opcode::CeilDiv:
    return quotient() + (remainder() != 0 && (b < 0) == (c < 0));
  case Opcode::Min:
    return std::min(b, c);
  case Opcode::Max:
    return std::max(b, c);
  case Opcode::And:
    return b & c;
  case Opcode::Or:
    return b | c;
  case Opcode::Xor:
    return b ^ c;
  case Opcode::Equal:
    return b == c;
  case Opcode::Less:
    return b < c;
  case Opcode::LessUnsigned:
    return left < right;
  case Opcode::Select:
    return b ? c : d;
  case Opcode::Wrap:
    return static_cast<int64_t>(left << (64 - c)) >> (64 - c);
  case Opcode::Scale:
    if (int64_t product = 0; !__builtin_mul_overflow(b, c, &product))
      return product;
    return (b < 0) == (c < 0) ? INT64_MAX : INT64_MIN;
  default:
    return b;
  }
}

} // namespace mil::runtime
