library_sources += files(
  'breakpoints.c', 'capture.c', 'choose.c', 'events.c', 'family.c', 'join.c', 'launch.c',
  'loop.c', 'maps.c', 'modules.c', 'names.c', 'options.c', 'procfs.c', 'record.c', 'session.c',
  'shelf.c', 'sites.c', 'snapshots.c', 'tracee.c', 'triggers.c',
)
subdir('guardian')
subdir('step')
subdir('pt')
subdir('doctor')
subdir('probe')
