runtime_sources = files('runtime/futex.c', 'runtime/hooks.S', 'runtime/room.c', 'runtime/watch.c')
runtime_layout = files('runtime/runtime.ld')
library_sources += custom_target('runtime', output: 'runtime_code.c', input: runtime_sources,
  command: [find_program('runtime/embed'), '@OUTPUT@', cc.cmd_array(), '@INPUT@',
    '-I', meson.project_source_root(), '-T', runtime_layout],
  depend_files: [runtime_layout, files('runtime/runtime.h', 'shared.h', '../../recording/probe.h')])

library_sources += files('announce.c', 'arena.c', 'body.c', 'calibrate.c', 'choice.c', 'code.c',
  'callers.c', 'install.c', 'layout.c', 'linking.c', 'open.c', 'plan.c', 'plans.c', 'references.c', 'resume.c',
  'ring.c', 'source.c', 'store.c', 'stubs.c', 'surroundings.c', 'switches.c')
