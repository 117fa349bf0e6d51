library_sources += files('absence.c', 'catalog.c', 'clock.c', 'distortion.c', 'exports.c', 'frames.c',
  'reader.c', 'survey.c')
