library_sources += files(
  'away.c',
  'builder.c',
  'fibers.c',
  'flow_reader.c',
  'follow.c',
  'frames.c',
  'inlines.c',
  'order.c',
  'places.c', 'plain.c',
  'stubs.c',
  'transfers.c',
)
