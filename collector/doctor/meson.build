library_sources += files('machine.c', 'obstacles.c')
