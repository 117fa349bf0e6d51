library_sources += files('packets.c', 'step.c')
