library_sources += files()
subdir('pt')
subdir('probe')
subdir('stack')
