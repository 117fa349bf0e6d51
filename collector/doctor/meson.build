library_sources += files('checkup.c', 'machine.c', 'obstacles.c', 'workload.c')
