library_sources += files(
  'buffer.c',
  'error.c',
  'file.c',
  'map.c',
  'on_demand.c',
  'progress.c',
  'sort.c',
  'suggest.c',
  'table.c',
  'text.c',
  'units.c',
  'vec.c',
)
