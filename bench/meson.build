subdir('decode')
subdir('probe')
