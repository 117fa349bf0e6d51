library_sources += files('budget.c', 'event.c', 'history.c', 'pmu.c', 'ring.c', 'source.c',
  'trial.c')
