#include "weir/cls/bpf/object_file.h"

#include <fmt/core.h>
#include <gelf.h>

#include <algorithm>
#include <memory>

#include "weir/base/error.h"
#include "weir/base/text.h"
#include "weir/cls/bpf/ebpf_check.h"
#include "weir/cls/bpf/machine.h"
#include "weir/cls/bpf/map.h"

namespace weir::bpf {
namespace {

[[noreturn]] void fail_damaged(std::string_view what) {
  throw InputError(fmt::format("is damaged: {}", what));
}

// The sections and symbols of a file. Nothing in it is trusted.
class ElfImage {
 public:
  struct Section {
    std::string_view name;
    GElf_Shdr header;
    ByteView bytes;

    template <class T>
    std::vector<T> array() const {
      if (bytes.size() % sizeof(T) != 0)
        fail_damaged("section " + quote_for_message(name) + " has an odd size");
      std::vector<T> items(bytes.size() / sizeof(T));
      if (!items.empty()) std::memcpy(static_cast<void*>(items.data()), bytes.data(), bytes.size());
      return items;
    }
  };
  struct NamedSymbol : Elf64_Sym {
    std::string_view name;
  };

  explicit ElfImage(ByteView file) : file_(file) {
    static const unsigned library_version = elf_version(EV_CURRENT);
    if (library_version != EV_NONE) elf_.reset(elf_memory(file_.data(), file_.size()));
    GElf_Ehdr header;
    if (!elf_ || gelf_getehdr(elf_.get(), &header) == nullptr || header.e_machine != EM_BPF ||
        header.e_type != ET_REL || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB) {
      throw InputError("is not an eBPF object; make one with `clang -target bpf -O2 -c`");
    }
    read_sections(header.e_shstrndx);
    for (const Section& section : sections) {
      if (section.header.sh_type != SHT_SYMTAB || !symbols.empty()) continue;
      for (const Elf64_Sym& symbol : section.array<Elf64_Sym>())
        symbols.push_back({symbol, text(section.header.sh_link, symbol.st_name)});
    }
  }

  // 0 if there is none.
  size_t index_of(std::string_view name) const {
    const auto found =
        std::find_if(sections.begin(), sections.end(), [&](const Section& s) { return s.name == name; });
    return found == sections.end() ? 0 : found - sections.begin();
  }

  std::vector<Section> sections = {{}};
  std::vector<NamedSymbol> symbols;

 private:
  void read_sections(size_t names) {
    for (Elf_Scn* at = elf_nextscn(elf_.get(), nullptr); at != nullptr; at = elf_nextscn(elf_.get(), at)) {
      Section& section = sections.emplace_back();
      if (gelf_getshdr(at, &section.header) == nullptr) fail_damaged(elf_errmsg(-1));
      const GElf_Shdr& header = section.header;
      if (header.sh_type == SHT_NOBITS) continue;
      if (header.sh_offset > file_.size() || header.sh_size > file_.size() - header.sh_offset)
        fail_damaged("a section lies past the end of the file");
      section.bytes = ByteView(file_).substr(header.sh_offset, header.sh_size);
    }
    if (sections.size() == 1) fail_damaged("its table of sections is missing or cut off");
    for (Section& section : sections) section.name = text(names, section.header.sh_name);
  }

  std::string_view text(size_t section, size_t offset) const {
    constexpr size_t kLongestName = 255;
    if (section >= sections.size() || offset >= sections[section].bytes.size())
      fail_damaged("a name is missing");
    const std::string_view rest = sections[section].bytes.substr(offset, kLongestName);
    return rest.substr(0, rest.find('\0'));
  }

  Bytes file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
};

class Linker {
 public:
  explicit Linker(ByteView file)
      : image_(file), programs_(image_.index_of("weir.programs")), maps_(image_.index_of("weir.maps")) {}

  ObjectFile link(std::string_view function_name) && {
    require_version();
    read_maps();
    const ElfImage::NamedSymbol& function = find_function(function_name);
    const std::vector<Instruction> all = image_.sections[programs_].array<Instruction>();
    const uint64_t first = function.st_value / sizeof(Instruction);
    const uint64_t count = function.st_size / sizeof(Instruction);
    if (first + count > all.size()) fail_damaged("the program lies outside its section");
    out_.code.assign(all.begin() + first, all.begin() + first + count);

    for (const ElfImage::Section& section : image_.sections) {
      if (section.header.sh_type != SHT_REL || section.header.sh_info != programs_) continue;
      for (const Elf64_Rel& relocation : section.array<Elf64_Rel>()) {
        const uint64_t pc = relocation.r_offset / sizeof(Instruction) - first;
        if (pc < count) relocate(pc, ELF64_R_SYM(relocation.r_info));
      }
      break;
    }
    check_ebpf(out_.code);
    return std::move(out_);
  }

 private:
  void require_version() const {
    const ByteView stamp = image_.sections[image_.index_of("weir.version")].bytes;
    if (stamp.size() < sizeof(uint32_t))
      throw InputError("was not written for weir; a program must include <weir/sdk/bpf.h>");
    if (const auto version = load_unaligned<uint32_t>(stamp.data()); version != WEIR_BPF_VERSION) {
      throw InputError(fmt::format(
          "was built for version {} of <weir/sdk/bpf.h>, but this weir has version {}; rebuild it", version,
          WEIR_BPF_VERSION));
    }
  }

  void read_maps() {
    for (const weir_map& shape : image_.sections[maps_].array<weir_map>()) out_.maps.push_back({"", shape});
    if (out_.maps.size() > kMaxMaps) throw InputError(fmt::format("has more than {} maps", kMaxMaps));
    for (const ElfImage::NamedSymbol& symbol : image_.symbols) {
      if (maps_ != 0 && symbol.st_shndx == maps_ && ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT)
        out_.maps[map_index(symbol.st_value)].name = symbol.name;
    }
    size_t bytes = 0;
    for (const MapDefinition& map : out_.maps) {
      if (map.name.empty() || !is_utf8(map.name)) fail_damaged("a map has no name");
      if (const char* fault = Map::fault_in(map.shape))
        throw InputError(fmt::format("has a map, {}, {}", quote_for_message(map.name), fault));
      bytes += Map::bytes_for(map.shape);
    }
    if (bytes > kMaxMapBytes)
      throw InputError(
          fmt::format("has maps of {} MiB; the limit is {} MiB", bytes >> 20, kMaxMapBytes >> 20));
  }

  size_t map_index(uint64_t offset) const {
    if (offset % sizeof(weir_map) != 0 || offset / sizeof(weir_map) >= out_.maps.size())
      fail_damaged("a map lies outside its section");
    return offset / sizeof(weir_map);
  }

  const ElfImage::NamedSymbol& find_function(std::string_view name) const {
    std::vector<std::string_view> names;
    const ElfImage::NamedSymbol* found = nullptr;
    for (const ElfImage::NamedSymbol& symbol : image_.symbols) {
      if (programs_ == 0 || symbol.st_shndx != programs_ || ELF64_ST_TYPE(symbol.st_info) != STT_FUNC)
        continue;
      if (!is_utf8(symbol.name)) fail_damaged("a program has no name");
      names.push_back(symbol.name);
      if (name.empty() || symbol.name == name) found = &symbol;
    }
    if (names.empty()) throw InputError("has no program; put WEIR_PROGRAM before a function");
    if (found == nullptr)
      throw InputError("has no program " + quote_for_message(name) + suggest(name, names));
    if (name.empty() && names.size() > 1)
      throw InputError("has several programs, so the rule needs `program`" + suggest("", names));
    return *found;
  }

  void relocate(size_t pc, size_t symbol_index) {
    if (symbol_index >= image_.symbols.size()) fail_damaged("a relocation has no symbol");
    const ElfImage::NamedSymbol& symbol = image_.symbols[symbol_index];
    if (symbol.st_shndx >= image_.sections.size()) fail_damaged("a symbol has no section");
    Instruction& at = out_.code[pc];
    if (at.code == (op::kJmp | op::kCall)) {
      if (symbol.st_shndx != SHN_UNDEF) return;  // one of its own, which check_ebpf refuses
      throw InputError(
          fmt::format("calls {}, but a program has no library; write that out, as a loop if need be",
                      quote_for_message(symbol.name)));
    }
    if (at.code != op::kLoadWide || pc + 1 == out_.code.size())
      fail_damaged("a relocation has no instruction");

    const uint64_t offset = symbol.st_value + at.constant;
    const ElfImage::Section& section = image_.sections[symbol.st_shndx];
    uint64_t address = 0;
    if (maps_ != 0 && symbol.st_shndx == maps_) {
      address = address_in(Region::MapNames, map_index(offset));
    } else if (section.name.starts_with(".rodata")) {
      address = address_in(Region::Constants, place_constants(symbol.st_shndx)) + offset;
    } else {
      throw InputError(fmt::format("uses {}, which is neither a map nor a constant; keep state in a map",
                                   quote_for_message(symbol.name.empty() ? section.name : symbol.name)));
    }
    at.constant = static_cast<int32_t>(address);
    out_.code[pc + 1].constant = static_cast<int32_t>(address >> 32);
  }

  size_t place_constants(size_t index) {
    for (const auto& [section, offset] : placed_) {
      if (section == index) return offset;
    }
    for (const ElfImage::Section& section : image_.sections) {
      if (section.header.sh_type == SHT_REL && section.header.sh_info == index)
        throw InputError("has a constant that holds pointers; use an array of arrays");
    }
    placed_.emplace_back(index, out_.constants.size());
    out_.constants += image_.sections[index].bytes;
    if (out_.constants.size() > kMaxObjectBytes) fail_damaged("its sections overlap");
    return placed_.back().second;
  }

  ElfImage image_;
  size_t programs_;  // sections, or 0
  size_t maps_;
  std::vector<std::pair<size_t, size_t>> placed_;
  ObjectFile out_;
};

}  // namespace

ObjectFile ObjectFile::read(ByteView file, std::string_view function) { return Linker(file).link(function); }

}  // namespace weir::bpf
