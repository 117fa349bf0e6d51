script_tests += 'project'
