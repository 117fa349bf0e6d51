script_tests += 'export'
executable('merge', 'merge.c', dependencies: core)
