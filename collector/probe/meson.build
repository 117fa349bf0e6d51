library_sources += files('resume.c')
