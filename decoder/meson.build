library_sources += files('choice.c', 'filter.c', 'functions.c', 'span.c', 'timeline.c')
subdir('pt')
subdir('probe')
subdir('stack')
