library_sources += files(
  'callgrind.c',
  'chrome.c',
  'deflate.c',
  'export.c',
  'folded.c',
  'labels.c',
  'markers.c',
  'perfetto.c',
  'perfetto_packets.c',
  'pprof.c',
  'protobuf.c',
  'stacks.c',
)
