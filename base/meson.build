library_sources += files(
  'buffer.c',
  'error.c',
  'file.c',
  'map.c',
  'progress.c',
  'sort.c',
  'suggest.c',
  'table.c',
  'text.c',
  'units.c',
  'vec.c',
)
