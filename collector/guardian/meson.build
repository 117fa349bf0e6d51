library_sources += files('affinity.c', 'client.c', 'errands.c', 'memory.c', 'seize.c', 'serve.c', 'signals.c',
  'stepping.c', 'stops.c', 'ward.c')
