library_sources += files(
  'address_space/space.c',
  'dwarf/inlined.c',
  'dwarf/lines.c',
  'dwarf/origin.c',
  'dwarf/units.c',
  'elf/build_id.c',
  'elf/code.c',
  'elf/debug_file.c',
  'elf/eh_frame.c',
  'elf/elf_file.c',
  'elf/landing_pads.c',
  'elf/relocations.c',
  'elf/state.c',
  'image.c',
  'instruction.c',
  'symbols/candidates.c',
  'symbols/cold.c',
  'symbols/demangle.c',
  'symbols/guess.c',
  'symbols/ifunc.c',
  'symbols/match.c',
  'symbols/plt.c',
  'symbols/ranges.c',
  'symbols/symbols.c',
  'system_calls.c',
)

foreach bits : ['32', '64']
  library_sources += custom_target(output: 'syscall_names_@0@.h'.format(bits), capture: true,
    command: [find_program('syscall-names'), bits, cc.cmd_array()])
endforeach
