// Chooses the instruction set, once for the process.
#include <cstdlib>
#include <xsimd/xsimd.hpp>

#include "fishercore/execution.hpp"
#include "kernels/table.hpp"
#include "runtime/checks.hpp"

namespace fishercore {
namespace kernels {

extern const Table sse2, avx2, avx512, neon;

namespace {

std::vector<const Table*> runnable_tables() {
#if XSIMD_WITH_SSE2
  const auto processor = xsimd::available_architectures();
  std::vector<const Table*> tables{&sse2};
  // Every processor with both AVX2 and FMA has F16C too.
  if (processor.fma3_avx2) tables.push_back(&avx2);
  if (processor.avx512bw && processor.avx512dq && processor.avx512cd) tables.push_back(&avx512);
  return tables;
#else
  return {&neon};
#endif
}

const Table& choose_table() {
  const std::vector<const Table*> tables = runnable_tables();
  const char* wanted = std::getenv("FISHERCORE_ISA");
  if (!wanted || !*wanted) return *tables.back();
  std::string choices;
  for (const Table* table : tables) {
    if (std::string(wanted) == table->name) return *table;
    choices += (choices.empty() ? "" : ", ") + std::string(table->name);
  }
  refuse("FISHERCORE_ISA=", wanted, " is not supported on this processor; choose from ", choices);
}

}  // namespace

const Table& active() {
  static const Table& table = choose_table();
  return table;
}

}  // namespace kernels

std::vector<std::string> available_isas() {
  std::vector<std::string> names;
  for (const kernels::Table* table : kernels::runnable_tables()) names.emplace_back(table->name);
  return names;
}

std::string active_isa() { return kernels::active().name; }

}  // namespace fishercore
