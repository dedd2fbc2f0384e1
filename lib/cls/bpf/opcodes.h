// The parts of an opcode. Classic BPF and eBPF share most of them.
#pragma once

#include <cstdint>

namespace weir::bpf::op {

inline constexpr unsigned kLd = 0, kLdx = 1, kSt = 2, kStx = 3, kAlu = 4, kJmp = 5;
inline constexpr unsigned kRet = 6, kMisc = 7;     // classic
inline constexpr unsigned kJmp32 = 6, kAlu64 = 7;  // eBPF

inline constexpr unsigned kWord = 0x00, kHalf = 0x08, kByte = 0x10, kDouble = 0x18;
inline constexpr unsigned kImm = 0x00, kAbs = 0x20, kInd = 0x40, kMem = 0x60, kLen = 0x80, kMsh = 0xa0,
                          kAtomic = 0xc0;

inline constexpr unsigned kAdd = 0x00, kSub = 0x10, kMul = 0x20, kDiv = 0x30, kOr = 0x40, kAnd = 0x50,
                          kLsh = 0x60, kRsh = 0x70, kNeg = 0x80, kMod = 0x90, kXor = 0xa0, kMov = 0xb0,
                          kArsh = 0xc0, kEnd = 0xd0;

inline constexpr unsigned kJa = 0x00, kJeq = 0x10, kJgt = 0x20, kJge = 0x30, kJset = 0x40, kJne = 0x50,
                          kJsgt = 0x60, kJsge = 0x70, kCall = 0x80, kExit = 0x90, kJlt = 0xa0, kJle = 0xb0,
                          kJslt = 0xc0, kJsle = 0xd0;

inline constexpr unsigned kFromRegister = 0x08;  // otherwise the operand is the constant

inline constexpr unsigned kRetA = kRet | 0x10, kTax = kMisc, kTxa = kMisc | 0x80;
inline constexpr unsigned kLoadWide = kLd | kImm | kDouble;  // takes two slots

constexpr unsigned class_of(unsigned code) { return code & 0x07; }
constexpr unsigned size_of(unsigned code) { return code & 0x18; }
constexpr unsigned mode_of(unsigned code) { return code & 0xe0; }
constexpr unsigned operation_of(unsigned code) { return code & 0xf0; }
constexpr bool from_register(unsigned code) { return (code & kFromRegister) != 0; }
constexpr unsigned bytes_of(unsigned code) {
  return size_of(code) == kDouble ? 8 : 4 >> (size_of(code) >> 3);
}

}  // namespace weir::bpf::op
