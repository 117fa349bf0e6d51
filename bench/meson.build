subdir('decode')
subdir('probe')
subdir('skipped')
