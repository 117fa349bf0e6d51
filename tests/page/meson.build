script_tests += 'page'
