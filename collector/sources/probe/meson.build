runtime_sources = files('runtime/futex.c', 'runtime/hooks.S', 'runtime/limit.c', 'runtime/watch.c')
runtime_layout = files('runtime/runtime.ld')
library_sources += custom_target('runtime', output: 'runtime_code.c', input: runtime_sources,
  command: [find_program('runtime/embed'), '@OUTPUT@', cc.cmd_array(), '@INPUT@',
    '-I', meson.project_source_root(), '-T', runtime_layout],
  depend_files: [runtime_layout, files('runtime/runtime.h', 'runtime/shared.h', '../../ptrace/stub_table.h',
    '../../../base/buckets.h', '../../../base/page.h', '../../../base/tsc.h',
    '../../../recording/format/probe.h')])
