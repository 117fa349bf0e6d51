library_sources += files(
  'annotate.c',
  'checks.c',
  'disassembly.c',
  'failure.c',
  'listing.c',
  'runs.c',
  'selection.c',
  'sources.c',
  'whereabouts.c',
)
