executable('reduce', 'reduce.c', dependencies: core)
script_tests += 'summary'
